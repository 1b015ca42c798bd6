"""Ops that work element by element."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from braze import _core
from braze._core import DataType, TensorView
from braze.backend.translations.registry import Operand, Site, functional_overloads, is_exactly, require, translates
from braze.data_types import data_type_of

aten, prims = torch.ops.aten, torch.ops.prims

_16_BITS = (DataType.Half, DataType.BFloat16)


def _compared(site: Site, operands: Sequence[Operand]) -> list[Operand]:
    """Integers meet a Python float in PyTorch's default type."""
    has_number = any(isinstance(x, float | torch.SymFloat) for x in site.arguments)
    if not has_number or any(isinstance(x, torch.Tensor) and x.is_floating_point() for x in site.arguments):
        return list(operands)
    default = data_type_of(torch.get_default_dtype())
    return [site.ops.cast(x, default) if isinstance(x, TensorView) else x for x in operands]


def _operands(site: Site, *operands: Any) -> list[Any]:
    """The core promotes as PyTorch does, but does not know that PyTorch's default type can be float64."""
    require(all(isinstance(x, TensorView | float | int) for x in operands))
    if site.result.dtype == torch.bool:
        return _compared(site, operands)
    if site.result.dtype != torch.float64:
        return list(operands)
    return [site.ops.cast(x, DataType.Double) if isinstance(x, TensorView) else x for x in operands]


def _elementwise(name: str, site: Site, *operands: Operand) -> TensorView:
    return getattr(site.ops, name)(*_operands(site, *operands))


def _register(aten_name: str, name: str, arity: int) -> None:
    overloads = [op for op in functional_overloads(aten_name) if len(op._schema.arguments) == arity]
    translates(*overloads)(functools.partial(_elementwise, name))


for _name, _arity in _core.elementwise_ops():
    _register(_name, _name, _arity)
# The core's own `div` truncates integers.
_register("div", "truediv", 2)
_register("__lshift__", "bitwise_left_shift", 2)
_register("__rshift__", "bitwise_right_shift", 2)


def _promoted(site: Site, x: TensorView) -> TensorView:
    """For an op of several steps, whose first would otherwise wrap in a narrower type than the result's."""
    if x.dtype() in (*_16_BITS, DataType.Float, DataType.Double):
        return x
    return site.ops.cast(x, DataType.Float if site.dtype in _16_BITS else site.dtype)


def scaled(site: Site, x: Operand, factor: Operand) -> Operand:
    if is_exactly(factor, 1):
        return x
    if isinstance(x, TensorView):
        return site.ops.mul(_promoted(site, x), factor)
    return site.ops.mul(float(x) if site.result.is_floating_point() else x, factor)


@translates(aten.add.Tensor, aten.add.Scalar)
def add(site: Site, a: Operand, b: Operand, alpha: Operand = 1) -> TensorView:
    a, b, _ = _operands(site, a, b, alpha)
    return site.ops.add(a, scaled(site, b, alpha))


@translates(aten.sub.Tensor, aten.sub.Scalar)
def sub(site: Site, a: Operand, b: Operand, alpha: Operand = 1) -> TensorView:
    a, b, _ = _operands(site, a, b, alpha)
    return site.ops.sub(a, scaled(site, b, alpha))


@translates(aten.rsub.Tensor, aten.rsub.Scalar)
def rsub(site: Site, a: Operand, b: Operand, alpha: Operand = 1) -> TensorView:
    return sub(site, b, a, alpha)


@translates(aten.div.Tensor_mode, aten.div.Scalar_mode)
def div(site: Site, a: Operand, b: Operand, *, rounding_mode: str | None) -> TensorView:
    if rounding_mode == "trunc":
        return site.ops.trunc(_elementwise("div", site, a, b))
    return _elementwise("floor_divide" if rounding_mode == "floor" else "truediv", site, a, b)


def _bounded(name: str, site: Site, x: TensorView, bound: Operand) -> TensorView:
    # Of two zeros the CPU's kernels pick the second, and eager's keep the value's own sign.
    return _elementwise(name, site, *((bound, x) if site.result.is_cpu else (x, bound)))


translates(aten.clamp_min.default, aten.clamp_min.Tensor)(functools.partial(_bounded, "maximum"))
translates(aten.clamp_max.default, aten.clamp_max.Tensor)(functools.partial(_bounded, "minimum"))


@translates(aten.clamp.default, aten.clamp.Tensor)
def clamp(site: Site, x: TensorView, min: Operand | None = None, max: Operand | None = None) -> TensorView:
    if min is not None:
        x = _bounded("maximum", site, _promoted(site, x), min)
    return x if max is None else _bounded("minimum", site, x, max)


@translates(aten.where.self)
def where(site: Site, condition: TensorView, a: TensorView, b: TensorView) -> TensorView:
    return site.ops.where(site.ops.cast(condition, DataType.Bool), a, b)


@translates(aten._to_copy.default)
def written_cast(site: Site, x: TensorView, pin_memory: bool | None = None, **_options: Any) -> TensorView:
    require(not pin_memory)
    return x if x.dtype() == site.dtype else site.ops.cast(x, site.dtype)


@translates(prims.convert_element_type.default, aten.clone.default, aten.lift_fresh_copy.default)
def same_values(site: Site, x: TensorView, *_dtype: torch.dtype, **_options: Any) -> TensorView:
    return x


@translates(aten.copy.default, aten.copy_.default, unread=1)
def copy(site: Site, source: TensorView, non_blocking: bool = False) -> TensorView:
    require(source.ndim <= site.result.ndim)
    return site.ops.expand(written_cast(site, source), site.shape)
