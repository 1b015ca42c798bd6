"""Ops that make a tensor from nothing."""

from collections.abc import Sequence
from typing import Any

import torch

from braze._core import DataType, TensorView
from braze.backend import seeds
from braze.backend.randomness import CHECKED_PROBABILITIES
from braze.backend.translations.registry import Extent, Operand, Site, require, translates, with_axes

aten, prims = torch.ops.aten, torch.ops.prims


@translates(aten.full.default, aten.full_like.default, aten.fill.Scalar, aten.fill.Tensor, unread=1)
@translates(aten.new_full.default, unread=2)
@translates(aten.scalar_tensor.default)
def full(site: Site, value: Operand, pin_memory: bool | None = None, **_options: Any) -> TensorView:
    require(not pin_memory and not isinstance(value, complex))
    return site.ops.full(site.shape, value, site.dtype, site.device)


# An empty tensor is nearly always overwritten, and then its zeros are never computed.
@translates(aten.zeros.default, aten.zeros_like.default, aten.zero.default, unread=1)
@translates(aten.empty.memory_format, aten.empty_like.default, unread=1)
@translates(aten.new_zeros.default, aten.new_empty.default, aten.empty_permuted.default, unread=2)
def zeros(site: Site, **options: Any) -> TensorView:
    return full(site, 0, **options)


@translates(aten.ones.default, aten.ones_like.default, unread=1)
@translates(aten.new_ones.default, unread=2)
def ones(site: Site, **options: Any) -> TensorView:
    return full(site, 1, **options)


@translates(aten.arange.start, aten.arange.start_step)
def arange(
    site: Site, start: Operand, stop: object, step: Operand = 1, pin_memory: bool | None = None, **_options: Any
) -> TensorView:
    require(not pin_memory)
    if not site.result.is_floating_point():
        require(not isinstance(start, float) and not isinstance(step, float))
    return site.ops.iota(site.shape[0], start, step, site.dtype, site.device)


@translates(aten.arange.default, unread=1)
def arange_from_zero(site: Site, **options: Any) -> TensorView:
    return arange(site, 0, None, **options)


@translates(CHECKED_PROBABILITIES)
def checked_probabilities(site: Site, p: TensorView) -> TensorView:
    """A kernel can report only a bad index, so a bad value reads past the end of a table that holds one 0."""
    ops = site.ops
    table = with_axes(ops, ops.iota(1, device=site.device), before=p.ndim)
    index = ops.unsqueeze(ops.cast(ops.ne(ops.clamp(p, 0, 1), p), DataType.Int32), -1)
    zeros = ops.take_along_axis(table, index, -1, False, "bernoulli_probability_outside_0_to_1")
    return ops.add(p, ops.squeeze(zeros, [-1]))


@translates(seeds.RANDOM)
def random(
    site: Site, shape: Sequence[Extent], seed: TensorView, stream: int, normal: bool, dtype: torch.dtype
) -> TensorView:
    draw = site.ops.normal if normal else site.ops.uniform
    return draw(0, 1, shape, rng_seed=seed, dtype=site.dtype, stream=stream, device=site.device)
