"""Keeps `linear` and `matmul` whole through AOTAutograd, where no gradient is needed.

PyTorch would flatten them to views and copies around `mm` and `bmm`, which hides the axes' roles.
"""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.autograd import forward_ad

from braze.backend.tensors import is_supported

_library = torch.library.Library("braze", "FRAGMENT")


def define_op(schema: str, function: Callable[..., torch.Tensor]) -> Any:
    name = _library.define(schema)
    _library.impl(name, function, "CompositeExplicitAutograd")
    torch.library.register_fake(f"braze::{name}", function, lib=_library)
    return getattr(torch.ops.braze, name).default


MATMUL = define_op("matmul(Tensor a, Tensor b) -> Tensor", torch.matmul)
LINEAR = define_op("linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor", torch.nn.functional.linear)


def may_stay_whole(*operands: Any) -> bool:
    """False if autograd, autocast, a transform or a tensor subclass has something to say about the op."""
    tensors = [operand for operand in operands if operand is not None]
    return (
        all(type(tensor) is FunctionalTensor and is_supported(tensor) for tensor in tensors)
        and not (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors))
        and not torch.is_autocast_enabled(tensors[0].device.type)
        and forward_ad._current_level < 0
    )


def _matmul(a: Any, b: Any) -> Any:
    return MATMUL(a, b) if may_stay_whole(a, b) else a @ b


def _linear(*operands: Any) -> Any:
    return (LINEAR if may_stay_whole(*operands) else torch.nn.functional.linear)(*operands)


def keep_matmuls_whole(module: fx.GraphModule) -> None:
    """Rewrites Dynamo's graph. The choice itself is made when AOTAutograd traces it, and the modes are in force."""
    targets = {"matmul": _matmul, torch.matmul: _matmul, operator.matmul: _matmul, torch.nn.functional.linear: _linear}
    for node in list(module.graph.nodes):
        if node.op in ("call_function", "call_method") and node.target in targets and not node.kwargs:
            with module.graph.inserting_before(node):
                whole = module.graph.call_function(targets[node.target], node.args)
            node.replace_all_uses_with(whole, propagate_meta=True)
            module.graph.erase_node(node)
    module.recompile()
