"""The ops that are rewritten in simpler ones while AOTAutograd traces.

An op is listed only if all its parts have translations: half of an op in PyTorch is slower than the whole.
"""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.fx.experimental.symbolic_shapes import guard_or_false, guard_or_true
from torch.utils._pytree import tree_map_only

from braze.backend.convolutions import convolution
from braze.backend.eager_checks import eager_accepts
from braze.backend.embeddings import embedding_backward
from braze.backend.foreach import FOREACH_DECOMPOSITIONS
from braze.backend.randomness import RANDOM_DECOMPOSITIONS
from braze.backend.tensors import is_supported, tensors_in

aten = torch.ops.aten

_FROM_PYTORCH = """
    _batch_norm_no_update _batch_norm_with_update_functional _fused_rms_norm_backward _log_softmax_backward_data
    _native_batch_norm_legit _native_batch_norm_legit_functional _native_batch_norm_legit_no_training _prelu_kernel
    _prelu_kernel_backward _softmax_backward_data _weight_norm_interface addcdiv addcmul addr aminmax
    batch_norm_backward binary_cross_entropy_backward binary_cross_entropy_with_logits celu count_nonzero
    cudnn_batch_norm cudnn_batch_norm_backward deg2rad elu elu_backward gelu_backward glu glu_backward hardshrink
    hardsigmoid hardsigmoid_backward hardswish hardswish_backward hardtanh hardtanh_backward heaviside huber_loss
    huber_loss_backward isneginf isposinf leaky_relu leaky_relu_backward lerp linalg_vector_norm log_sigmoid_backward
    log_sigmoid_forward logaddexp logit logit_backward masked_fill mish mish_backward mse_loss mse_loss_backward
    nan_to_num nansum native_batch_norm native_batch_norm_backward native_dropout_backward
    native_group_norm_backward native_layer_norm_backward nll_loss2d_forward nll_loss_forward rad2deg
    select_backward sgn sigmoid_backward silu_backward slice_backward smooth_l1_loss smooth_l1_loss_backward softplus
    softplus_backward softshrink stack tanh_backward threshold_backward tril triu xlogy
"""
#: The devices on which each op compares a 16-bit tensor with its bounds in float32.
_FLOAT32_BOUNDS = {
    aten.hardtanh_backward.default: ("cpu", "cuda"),
    aten.threshold.default: ("cpu",),
    aten.threshold_backward.default: ("cpu",),
}
_SAVE_STATISTICS = (
    aten._native_batch_norm_legit_functional.default,
    aten._native_batch_norm_legit.no_stats,
    aten.native_group_norm.default,
    aten.native_layer_norm.default,
)
#: Every 16-bit float holds these exactly.
_SMALL_INTEGERS = range(-256, 257)


def _to_copy(x: Tensor, *, dtype: torch.dtype | None = None, **options: Any) -> Any:
    """Tells the casts that a decomposition makes from the program's own, which stay `_to_copy` and always round."""
    mode = get_proxy_mode()
    plain = options.get("device") in (None, x.device) and options.get("memory_format") in (
        None,
        torch.preserve_format,
    )
    if mode is None or mode.decomp_layers == 1 or dtype is None or not plain:
        return NotImplemented
    return torch.ops.prims.convert_element_type(x, dtype)


def _log_softmax(x: Tensor, axis: int, half_to_float: bool) -> Any:
    """In ops that a backward pass may recompute, since the result is the largest tensor of a language model."""
    if (
        not x.is_floating_point()
        or x.ndim == 0
        or not guard_or_true(x.numel() > 0)
        or not guard_or_false(x.shape[axis] > 0)
    ):
        return NotImplemented
    wide = x.to(torch.promote_types(x.dtype, torch.float32)).contiguous()
    shifted = wide - wide.amax(axis, True)
    result = shifted - shifted.exp().sum(axis, True).log()
    return result if half_to_float else result.to(x.dtype)


def _nll_loss_backward(
    gradient: Tensor, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int, total: Tensor
) -> Tensor:
    """PyTorch's decomposition scatters, where a comparison does."""
    axis = min(x.ndim - 1, 1)
    along_classes = [-1 if i == axis else 1 for i in range(x.ndim)]
    if reduction == 0 and x.ndim > 1:
        gradient = gradient.unsqueeze(axis)
    elif reduction == 1:
        gradient = gradient / total
    if weight is not None:
        gradient = gradient * weight.view(along_classes)
    classes = torch.arange(x.shape[axis], device=x.device).view(along_classes)
    target = target.unsqueeze(axis) if x.ndim > 1 else target
    return torch.where((classes == target) & (target != ignored), -gradient, 0)


def _threshold(x: Tensor, bound: float, value: float) -> Tensor:
    """PyTorch's decomposition compares in float32 on every device."""
    return torch.where(x <= bound, value, x).to(x.dtype)


def _eye(rows: int, columns: int | None = None, *, dtype: torch.dtype | None = None, **options: Any) -> Any:
    """PyTorch's decomposition counts in the narrowest type that will do, and `arange` lacks some of those."""
    if options.get("pin_memory") or options.get("layout") not in (None, torch.strided):
        return NotImplemented
    down, across = (torch.arange(n, device=options.get("device")) for n in (rows, rows if columns is None else columns))
    return (down.unsqueeze(1) == across).to(dtype or torch.get_default_dtype())


def _deviation(op: Any, x: Tensor, *arguments: Any, **keywords: Any) -> Any:
    """On the CPU eager sums squares in float64, so a deviation is right even where its square is out of range."""
    if not x.is_cpu or x.dtype not in (torch.float32, torch.bfloat16):
        return NotImplemented
    return tree_map_only(Tensor, lambda result: result.to(x.dtype), op(x.double(), *arguments, **keywords))


def _with_float32_bounds(decomposition: Callable[..., Any], devices: Collection[str]) -> Callable[..., Any]:
    """`x <= 0.3` rounds the number to the tensor's 16 bits. On these devices, the op's own kernel does not."""

    def widened(x: Tensor, *arguments: Any, **keywords: Any) -> Any:
        bounds = [bound for bound in (*arguments, *keywords.values()) if not isinstance(bound, Tensor)]
        exact = all(isinstance(bound, int | float) and bound in _SMALL_INTEGERS for bound in bounds)
        if exact or x.dtype not in (torch.float16, torch.bfloat16) or x.device.type not in devices:
            return decomposition(x, *arguments, **keywords)
        return decomposition(*tree_map_only(Tensor, Tensor.float, (x, *arguments)), **keywords).to(x.dtype)

    return widened


def _with_float32_statistics(op: Any, decomposition: Callable[..., Any] | None) -> Callable[..., Any]:
    """On the CPU, tracing gives a norm's saved mean the input's 16 bits, even where eager keeps float32."""

    def widened(x: Tensor, *arguments: Any, **keywords: Any) -> Any:
        has_float32 = any(tensor.dtype == torch.float32 for tensor in tensors_in((arguments, keywords)))
        if not (x.is_cpu and x.dtype.itemsize == 2 and has_float32):
            return decomposition(x, *arguments, **keywords) if decomposition else NotImplemented
        result, *statistics = op(x.float(), *arguments, **keywords)
        return result.to(x.dtype), *statistics

    return widened


def _only_if_supported(op: Any, decomposition: Callable[..., Any]) -> Callable[..., Any]:
    def checked(*arguments: Any, **keywords: Any) -> Any:
        supported = all(map(is_supported, tensors_in((arguments, keywords)))) and eager_accepts(op, arguments, keywords)
        return decomposition(*arguments, **keywords) if supported else NotImplemented

    return checked


@functools.cache
def decompositions_for(fallback_random: bool) -> Mapping[Any, Callable[..., Any]]:
    table: dict[Any, Callable[..., Any]] = {
        **get_decompositions([getattr(aten, name) for name in _FROM_PYTORCH.split()]),
        **FOREACH_DECOMPOSITIONS,
        **({} if fallback_random else RANDOM_DECOMPOSITIONS),
        aten._log_softmax.default: _log_softmax,
        aten._to_copy.default: _to_copy,
        # Autograd detaches each result that it saves, and PyTorch's partitioner recomputes no `detach`.
        aten.detach.default: aten.alias.default,
        aten.convolution.default: convolution,
        aten.embedding_dense_backward.default: embedding_backward,
        aten.threshold.default: _threshold,
        aten.eye.default: _eye,
        aten.eye.m: _eye,
        **{op: functools.partial(_deviation, op) for op in (aten.std.correction, aten.std_mean.correction)},
        aten.nll_loss_backward.default: _nll_loss_backward,
        aten.nll_loss2d_backward.default: _nll_loss_backward,
    }
    table.update({op: _with_float32_bounds(table[op], devices) for op, devices in _FLOAT32_BOUNDS.items()})
    table.update({op: _with_float32_statistics(op, table.get(op)) for op in _SAVE_STATISTICS})
    return {op: _only_if_supported(op, decomposition) for op, decomposition in table.items()}
