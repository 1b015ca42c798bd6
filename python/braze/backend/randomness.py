"""Writes PyTorch's random ops in `rand` and `randn`, which `seeds` then makes pure.

A call with a bad type or parameter stays whole, so that PyTorch raises its own error.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_false

from braze.backend.tensors import memory_order
from braze.backend.whole_ops import define_op

aten = torch.ops.aten


def _checked_probabilities(p: Tensor) -> Tensor:
    torch._assert_async(((p >= 0) & (p <= 1)).all(), "bernoulli: a probability is out of range; expected 0 to 1")
    return p.clone()


CHECKED_PROBABILITIES = define_op("checked_probabilities(Tensor p) -> Tensor", _checked_probabilities)


def _in_order(*numbers: float) -> bool:
    """False if one is NaN."""
    return all(guard_or_false(a <= b) for a, b in itertools.pairwise(numbers))


def _laid_out_as(example: Tensor, values: Tensor, **options: Any) -> Tensor:
    return aten.copy(torch.empty_like(example, **options), values)


def _like(draw: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def decomposition(example: Tensor, **options: Any) -> Any:
        dtype, device = options.get("dtype") or example.dtype, options.get("device") or example.device
        if not dtype.is_floating_point:
            return NotImplemented
        return _laid_out_as(example, draw(example.shape, dtype=dtype, device=device), **options)

    return decomposition


def _unit(draw: Callable[..., Tensor], example: Tensor) -> Tensor:
    """In at least 32 bits. It is drawn in the order of the example's memory, where neighbours share a run of Philox."""
    dtype = torch.promote_types(example.dtype, torch.float32)
    order = memory_order(example)[::-1]
    values = draw([example.shape[axis] for axis in order], dtype=dtype, device=example.device)
    return values.permute([order.index(axis) for axis in range(example.ndim)])


def _dropout(x: Tensor, p: float, train: bool | None) -> Any:
    if train is False or not x.is_floating_point() or not _in_order(0, p, 1):
        return NotImplemented
    kept = _laid_out_as(x, _unit(torch.rand, x) >= p, dtype=torch.bool)
    return x * kept * (1 / (1 - p) if p < 1 else 0.0), kept


def _bernoulli(x: Tensor, p: float | None = None) -> Any:
    if not (x.is_floating_point() if p is None else _in_order(0, p, 1)):
        return NotImplemented
    return (_unit(torch.rand, x) < (CHECKED_PROBABILITIES(x) if p is None else p)).to(x.dtype).contiguous()


def _bernoulli_into(x: Tensor, p: Tensor) -> Any:
    if p.device != x.device or not p.is_floating_point():
        return NotImplemented
    return _laid_out_as(x, _unit(torch.rand, x) < CHECKED_PROBABILITIES(p))


def _uniform(x: Tensor, low: float = 0, high: float = 1) -> Any:
    if not x.is_floating_point():
        return NotImplemented
    largest = torch.finfo(x.dtype).max
    if not (_in_order(-largest, low, high, largest) and _in_order(high - low, largest)):
        return NotImplemented
    values = (_unit(torch.rand, x) * (high - low) + low).to(x.dtype)
    # Rounding can reach the open end.
    return _laid_out_as(x, torch.where(values == high, low, values))


def _normal_like(x: Tensor, mean: float = 0, std: float = 1) -> Any:
    if not (x.is_floating_point() and _in_order(0, std)):
        return NotImplemented
    return _laid_out_as(x, _unit(torch.randn, x) * std + mean)


def _without_generator(decomposition: Callable[..., Any]) -> Callable[..., Any]:
    """A generator of the user's stays with PyTorch."""

    def checked(*arguments: Any, generator: torch.Generator | None = None) -> Any:
        return decomposition(*arguments) if generator is None else NotImplemented

    return checked


def _normal(mean: float, std: float, size: Sequence[int], generator: Any = None, **options: Any) -> Any:
    floating = (options.get("dtype") or torch.get_default_dtype()).is_floating_point
    if generator is not None or not (floating and _in_order(0, std)):
        return NotImplemented
    return torch.randn(size, **options) * std + mean


#: These leave only `rand` and `randn`.
RANDOM_DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten.rand_like.default: _like(torch.rand),
    aten.randn_like.default: _like(torch.randn),
    aten.native_dropout.default: _dropout,
    aten.bernoulli.default: _without_generator(_bernoulli),
    aten.bernoulli.p: _without_generator(_bernoulli),
    aten.bernoulli.Tensor: _without_generator(_bernoulli_into),
    aten.uniform.default: _without_generator(_uniform),
    aten.normal_functional.default: _without_generator(_normal_like),
    aten.normal.float_float: _normal,
}
