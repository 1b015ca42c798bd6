"""Questions about the fake tensors that a traced graph carries."""

from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx.experimental.symbolic_shapes import guard_or_false, statically_known_true
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_leaves

from braze._core import LARGE_INPUT_BYTES
from braze.data_types import DATA_TYPES

_TYPES = {getattr(torch, name) for name in DATA_TYPES}


def value_of(node: fx.Node) -> Any:
    return node.meta.get("val")


def tensors_in(value: Any) -> list[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        return [value]
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def device_name_of(tensor: torch.Tensor) -> str:
    return str(tensor.device)


def is_supported(tensor: torch.Tensor) -> bool:
    """Whether braze can read or write such a tensor."""
    return (
        tensor.dtype in _TYPES
        and tensor.layout == torch.strided
        and (tensor.device.type == "cpu" or (tensor.device.type == "cuda" and torch.version.hip is None))
        and not (tensor.is_nested or tensor.is_neg() or tensor._is_zerotensor())
    )


def storages_of(node: fx.Node) -> set[StorageWeakRef]:
    tensors = [t for t in tensors_in(value_of(node)) if isinstance(t, FakeTensor) and t.layout == torch.strided]
    return {StorageWeakRef(tensor.untyped_storage()) for tensor in tensors}


def _guess(size: int | torch.SymInt) -> int:
    """The size in the call that is being compiled, without a guard on it. One that depends on data counts as large."""
    if isinstance(size, int):
        return size
    expression = size.node.expr.xreplace(size.node.shape_env.backed_var_to_val)
    return int(expression.xreplace(dict.fromkeys(expression.free_symbols, 4096)))


def is_large(value: object) -> bool:
    """Whether it is a tensor that a fusion lets go of after its last use."""
    return isinstance(value, torch.Tensor) and _guess(value.numel()) * value.dtype.itemsize >= LARGE_INPUT_BYTES


def memory_order(tensor: torch.Tensor) -> list[int]:
    """The axes, innermost first. An axis of size 1 lies just inside the one whose stride it shares."""
    sizes, strides = tensor.shape, tensor.stride()
    return sorted(range(tensor.ndim), key=lambda axis: (_guess(strides[axis]), _guess(sizes[axis]) > 1, -axis))


def stride_order_of(tensor: torch.Tensor) -> list[int]:
    """Each axis's rank in memory, with 0 innermost."""
    order = memory_order(tensor)
    return [order.index(axis) for axis in range(tensor.ndim)]


def has_distinct_addresses(tensor: torch.Tensor) -> bool:
    """Whether the strides show that no two elements share memory, as a fusion needs of an input that it updates."""
    reach: int | torch.SymInt = 0
    for axis in memory_order(tensor):
        if not guard_or_false(tensor.shape[axis] <= 1):
            if not guard_or_false(tensor.stride(axis) > reach):
                return False
            reach = reach + (tensor.shape[axis] - 1) * tensor.stride(axis)
    return True


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether a fusion's output in this tensor's memory order has the tensor's very layout."""
    stride: int | torch.SymInt = 1
    for axis in memory_order(tensor):
        size = tensor.shape[axis]
        if not (statically_known_true(size == 1) or statically_known_true(tensor.stride(axis) == stride)):
            return False
        stride = stride * size
    return statically_known_true(tensor.storage_offset() == 0)
