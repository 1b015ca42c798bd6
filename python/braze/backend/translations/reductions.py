"""Reductions."""

import functools
from collections.abc import Sequence

import torch

from braze._core import DataType, TensorView
from braze.backend.translations.registry import Site, require, translates

aten = torch.ops.aten

Dims = Sequence[int] | int | None


def axes_of(x: TensorView, dims: Dims) -> list[int]:
    """As in PyTorch, an empty list means all axes, and a 0-D tensor may be reduced along axis 0."""
    if x.ndim == 0 or (not dims and dims != 0):
        return list(range(x.ndim))
    return [dims] if isinstance(dims, int) else list(dims or ())


def _accumulate(
    name: str, site: Site, x: TensorView, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> TensorView:
    # PyTorch casts the operand to a named type, and still accumulates in at least 32 bits.
    if site.dtype != x.dtype():
        x = site.ops.cast(x, site.dtype)
    return getattr(site.ops, name)(x, axes_of(x, dim), keepdim)


def _reduce(name: str, site: Site, x: TensorView, dim: Dims = None, keepdim: bool = False) -> TensorView:
    # On 16-bit floats the core's `max` would round, and then differ from the value that it picked.
    if x.dtype() in (DataType.Half, DataType.BFloat16):
        x = site.ops.cast(x, DataType.Float)
    return getattr(site.ops, name)(x, axes_of(x, dim), keepdim)


def _test(name: str, site: Site, x: TensorView, dim: Dims = None, keepdim: bool = False) -> TensorView:
    # Here alone, an empty list means no axis.
    return getattr(site.ops, name)(x, [] if dim == [] else axes_of(x, dim), keepdim)


def _with_position(name: str, site: Site, x: TensorView, dim: int, keepdim: bool = False) -> list[TensorView]:
    return [_reduce(op, site, x, dim, keepdim) for op in (name, f"arg{name}")]


for _function, _name, _ops in [
    (_accumulate, "sum", [aten.sum.default, aten.sum.dim_IntList]),
    (_accumulate, "prod", [aten.prod.default, aten.prod.dim_int]),
    (_accumulate, "mean", [aten.mean.default, aten.mean.dim]),
    (_reduce, "max", [aten.amax.default, aten.max.default]),
    (_reduce, "min", [aten.amin.default, aten.min.default]),
    (_reduce, "argmax", [aten.argmax.default]),
    (_reduce, "argmin", [aten.argmin.default]),
    (_reduce, "logsumexp", [aten.logsumexp.default]),
    (_test, "any", [aten.any.default, aten.any.dim, aten.any.dims]),
    (_test, "all", [aten.all.default, aten.all.dim, aten.all.dims]),
    (_with_position, "max", [aten.max.dim]),
    (_with_position, "min", [aten.min.dim]),
]:
    translates(*_ops, sums=_function is _accumulate or _name == "logsumexp")(functools.partial(_function, _name))


@translates(aten.cumsum.default, sums=True)
def cumsum(site: Site, x: TensorView, dim: int, *, dtype: torch.dtype | None = None) -> TensorView:
    x = site.ops.cast(x, site.dtype)
    return site.ops.cumsum(x, dim) if x.ndim else x


@translates(aten.var_mean.correction, sums=True)
def var_mean(
    site: Site, x: TensorView, dim: Dims = None, *, correction: float | None = None, keepdim: bool = False
) -> tuple[TensorView, TensorView]:
    require(not isinstance(correction, TensorView))
    return site.ops.var_mean(x, axes_of(x, dim), 1 if correction is None else correction, keepdim)


@translates(aten.var.correction, sums=True)
def var(site: Site, x: TensorView, dim: Dims = None, **options: bool) -> TensorView:
    return var_mean(site, x, dim, **options)[0]


@translates(aten.std_mean.correction, sums=True)
def std_mean(site: Site, x: TensorView, dim: Dims = None, **options: bool) -> tuple[TensorView, TensorView]:
    variance, mean = var_mean(site, x, dim, **options)
    return site.ops.sqrt(variance), mean


@translates(aten.std.correction, sums=True)
def std(site: Site, x: TensorView, dim: Dims = None, **options: bool) -> TensorView:
    return std_mean(site, x, dim, **options)[0]
