"""Activations, normalisations and pooling, which the core writes in the forms that its schedulers know."""

from collections.abc import Sequence

import torch

from braze._core import TensorView
from braze.backend.translations.registry import Extent, Operand, Site, require, translates, with_axes

aten = torch.ops.aten


@translates(aten.gelu.default)
def gelu(site: Site, x: TensorView, *, approximate: str = "none") -> TensorView:
    return site.ops.tanh_gelu(x) if approximate == "tanh" else site.ops.gelu(x)


@translates(aten._softmax.default, sums=True)
def softmax(site: Site, x: TensorView, axis: int, half_to_float: bool) -> TensorView:
    return site.ops.softmax(x, axis)


@translates(aten._safe_softmax.default, sums=True)
def safe_softmax(site: Site, x: TensorView, axis: int, dtype: torch.dtype | None = None) -> TensorView:
    return site.ops.safe_softmax(x if dtype is None else site.ops.cast(x, site.dtype), axis)


@translates(aten.native_layer_norm.default, sums=True)
def layer_norm(
    site: Site, x: TensorView, shape: Sequence[Extent], weight: TensorView | None, bias: TensorView | None, eps: Operand
) -> list[TensorView]:
    ops = site.ops
    variance, mean = ops.var_mean(x, range(-len(shape), 0), 0, True)
    return [ops.layer_norm(x, len(shape), weight, bias, eps), mean, ops.rsqrt(ops.add(variance, eps))]


@translates(aten._fused_rms_norm.default, sums=True)
def rms_norm(
    site: Site, x: TensorView, shape: Sequence[Extent], weight: TensorView | None, eps: Operand | None
) -> list[TensorView]:
    ops = site.ops
    if eps is None:
        eps = torch.finfo(torch.promote_types(site.result[0].dtype, torch.float32)).eps
    mean_square = ops.mean(ops.mul(x, x), range(-len(shape), 0), True)
    return [ops.rms_norm(x, len(shape), weight, eps), ops.rsqrt(ops.add(mean_square, eps))]


@translates(aten.native_group_norm.default, sums=True)
def group_norm(
    site: Site,
    x: TensorView,
    weight: TensorView | None,
    bias: TensorView | None,
    batch: Extent,
    channels: Extent,
    area: Extent,
    groups: Extent,
    eps: Operand,
) -> list[TensorView]:
    ops = site.ops
    grouped = ops.reshape(x, [batch, groups, ops.div(channels, groups), area])
    result, mean, inverse_deviation = layer_norm(site, grouped, grouped.shape()[2:], None, None, eps)
    result = ops.reshape(result, x.shape())
    if weight is not None:
        result = ops.mul(result, with_axes(ops, weight, after=x.ndim - 2))
    if bias is not None:
        result = ops.add(result, with_axes(ops, bias, after=x.ndim - 2))
    return [result, ops.squeeze(mean, [2, 3]), ops.squeeze(inverse_deviation, [2, 3])]


def _window(size: Sequence[int], stride: Sequence[int], padding: Sequence[int]) -> list[list[int]]:
    """One number stands for both axes."""
    return [[values[0], values[-1]] for values in (size, stride or size, padding)]


@translates(aten.avg_pool2d.default, sums=True)
def avg_pool2d(
    site: Site,
    x: TensorView,
    size: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor: int | None = None,
) -> TensorView:
    require(not ceil_mode and divisor is None)
    size, stride, padding = _window(size, stride, padding)
    return site.ops.avg_pool2d(x, size, stride, padding, count_include_pad)


@translates(aten.max_pool2d_with_indices.default)
def max_pool2d(
    site: Site,
    x: TensorView,
    size: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    ceil_mode: bool = False,
) -> list[TensorView | None]:
    require(not ceil_mode and set(dilation) == {1})
    return [site.ops.max_pool2d(x, *_window(size, stride, padding)), None]


@translates(aten._adaptive_avg_pool2d.default, sums=True)
def adaptive_avg_pool2d(site: Site, x: TensorView, size: Sequence[Extent]) -> TensorView:
    return site.ops.adaptive_avg_pool2d(x, *size)
