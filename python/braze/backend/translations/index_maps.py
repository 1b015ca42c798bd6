"""Ops that copy elements to other places."""

from collections.abc import Sequence

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from braze._core import DataType, TensorView
from braze.backend.translations.registry import Extent, Operand, Site, is_exactly, require, translates, with_axes

aten = torch.ops.aten


@translates(aten.cat.default)
def cat(site: Site, tensors: Sequence[TensorView], axis: int = 0) -> TensorView:
    # PyTorch passes over empty 1-D tensors, whatever the others' rank. Their types still count.
    parts = [x for x in tensors if x.ndim == site.result.ndim]
    return site.ops.cat([x if x.dtype() == site.dtype else site.ops.cast(x, site.dtype) for x in parts], axis)


@translates(aten.constant_pad_nd.default)
def pad(site: Site, x: TensorView, widths: Sequence[Extent], value: Operand = 0) -> TensorView:
    return site.ops.pad(x, widths, value)


@translates(aten.flip.default)
def flip(site: Site, x: TensorView, axes: Sequence[int]) -> TensorView:
    return site.ops.flip(x, axes) if x.ndim else x


@translates(aten.repeat.default)
def repeat(site: Site, x: TensorView, counts: Sequence[Extent]) -> TensorView:
    x = with_axes(site.ops, x, before=len(counts) - x.ndim)
    spread = site.ops.broadcast(x, [True, False] * x.ndim)
    return site.ops.reshape(site.ops.expand(spread, [size for count in counts for size in (count, -1)]), site.shape)


@translates(aten.roll.default)
def roll(site: Site, x: TensorView, shifts: Sequence[Extent], axes: Sequence[int] = ()) -> TensorView:
    ops = site.ops
    if not axes:
        return ops.reshape(roll(site, ops.reshape(x, [-1]), shifts, [0]), site.shape)
    for shift, axis in zip(shifts, axes, strict=True):
        cut = ops.remainder(-shift, ops.maximum(ops.size(x, axis), 1))
        x = ops.cat([ops.slice_axis(x, axis, cut), ops.slice_axis(x, axis, 0, cut)], axis)
    return x


@translates(aten.slice_scatter.default)
def slice_scatter(
    site: Site,
    base: TensorView,
    source: TensorView,
    axis: int = 0,
    start: Extent | None = None,
    stop: Extent | None = None,
    step: Extent = 1,
) -> TensorView:
    ops, start = site.ops, 0 if start is None else start
    source, length = ops.cast(source, site.dtype), site.extent(site.arguments[1].shape[axis])
    if is_exactly(step, 1):
        rest = ops.slice_axis(ops.slice_axis(base, axis, start), axis, length)
        return ops.cat([ops.slice_axis(base, axis, 0, start), source, rest], axis)
    require(isinstance(start, int) and start >= 0)
    offsets = ops.iota(ops.size(base, axis), -start, device=site.device)
    offsets = with_axes(ops, offsets, after=base.ndim - 1 - axis % base.ndim)
    if is_exactly(length, 0):
        return base
    if isinstance(length, TensorView):
        # An empty source gets one element to read, which no offset chooses.
        empty = ops.eq(length, 0)
        source = ops.pad(source, [0, 0] * (base.ndim - 1 - axis % base.ndim) + [0, ops.cast(empty, DataType.Int)])
        offsets = ops.where(empty, -1, offsets)
    positions = ops.clamp(ops.div(offsets, step), 0, ops.size(source, axis) - 1)
    values = ops.take_along_axis(source, with_axes(ops, positions, before=axis % base.ndim), axis)
    return ops.where(ops.eq(ops.mul(positions, step), offsets), values, base)


@translates(aten.select_scatter.default)
def select_scatter(site: Site, base: TensorView, source: TensorView, axis: int, index: Extent) -> TensorView:
    ops, length = site.ops, site.ops.size(base, axis)
    positions = with_axes(ops, ops.iota(length, device=site.device), after=base.ndim - 1 - axis % base.ndim)
    chosen = ops.eq(positions, ops.remainder(index, length))
    return ops.where(chosen, ops.unsqueeze(ops.cast(source, site.dtype), axis), base)


@translates(aten.gather.default)
def gather(site: Site, x: TensorView, axis: int, index: TensorView, *, sparse_grad: bool = False) -> TensorView:
    return site.ops.gather(x, index, axis)


@translates(aten.index_select.default)
def index_select(site: Site, x: TensorView, axis: int, index: TensorView) -> TensorView:
    return site.ops.index_select(x, index, axis)


def _take(site: Site, x: TensorView, axis: int, index: TensorView, wrap: bool, reported: str) -> TensorView:
    """Puts the index's axes in the place of `axis`."""
    ops, after = site.ops, x.ndim - 1 - axis
    if index.ndim == 0:
        return ops.squeeze(_take(site, x, axis, ops.unsqueeze(index, 0), wrap, reported), [axis])
    spread = ops.broadcast(x, [False] * axis + [True] * (index.ndim - 1) + [False] * (after + 1))
    return ops.take_along_axis(spread, with_axes(ops, index, axis, after), axis + index.ndim - 1, wrap, reported)


@translates(aten.embedding.default)
def embedding(site: Site, table: TensorView, index: TensorView, *_for_the_gradient: object) -> TensorView:
    return _take(site, table, 0, index, False, "embedding")


@translates(aten.index.Tensor, aten._unsafe_index.Tensor)
def index(site: Site, x: TensorView, indices: Sequence[TensorView | None]) -> TensorView:
    ops = site.ops
    by_axis = {axis: index for axis, index in enumerate(indices) if index is not None}
    # The other types are masks.
    require(by_axis and all(index.dtype() in (DataType.Int, DataType.Int32) for index in by_axis.values()))
    first = min(by_axis)
    if len(by_axis) == 1:
        return _take(site, x, first, by_axis[first], True, "index")
    flat: Operand = 0
    for axis, index in by_axis.items():
        # Reading 0, 1, 2, ... wraps the index and checks it against its own axis.
        length = ops.size(x, axis)
        flat = ops.add(
            ops.mul(flat, length), _take(site, ops.iota(length, device=site.device), 0, index, True, "index")
        )
    others = [axis for axis in range(x.ndim) if axis not in by_axis]
    # Indexed axes that are not neighbours go to the front.
    place = first if max(by_axis) - first + 1 == len(by_axis) else 0
    shape: list[Extent] = [ops.size(x, axis) for axis in others]
    x = ops.permute(x, [*others[:place], *by_axis, *others[place:]])
    count: Extent = 1
    for axis in range(place, place + len(by_axis)):
        count = ops.mul(count, ops.size(x, axis))
    assert isinstance(flat, TensorView)
    return _take(site, ops.reshape(x, [*shape[:place], count, *shape[place:]]), place, flat, False, "index")


def _put(
    site: Site, base: TensorView, axis: int, index: TensorView, source: TensorView, wrap: bool, reported: str
) -> TensorView:
    """For an index with one element. With more, each element of the result would have to search them."""
    ops = site.ops
    # A result with no elements would check no index.
    require(index.ndim == 1 and statically_known_true(site.result.numel() > 0))
    positions = ops.iota(ops.size(base, axis), device=site.device)
    chosen = ops.eq(positions, _take(site, positions, 0, index, wrap, reported))
    return ops.where(with_axes(ops, chosen, after=base.ndim - 1 - axis), source, base)


@translates(aten.index_copy.default)
def index_copy(site: Site, base: TensorView, axis: int, index: TensorView, source: TensorView) -> TensorView:
    given_base, _, given_index, given_source = site.arguments
    require(base.ndim == source.ndim > 0 and index.dtype() == DataType.Int and source.dtype() == base.dtype())
    axis %= base.ndim
    row = [1 if i == axis else size for i, size in enumerate(given_base.shape)]
    require(statically_known_true(sym_eq([given_index.numel(), *given_source.shape], [1, *row])))
    return _put(site, base, axis, index, source, False, "index_copy")


@translates(aten.index_put.default)
def index_put(
    site: Site, base: TensorView, indices: Sequence[TensorView | None], source: TensorView, accumulate: bool = False
) -> TensorView:
    by_axis = {axis: index for axis, index in enumerate(indices) if index is not None}
    require(len(by_axis) == 1 and source.ndim <= base.ndim and source.dtype() == base.dtype())
    ((axis, index),) = by_axis.items()
    require(index.dtype() in (DataType.Int, DataType.Int32))
    require(statically_known_true(site.arguments[1][axis].numel() == 1))
    source = site.ops.expand(source, [1 if i == axis else size for i, size in enumerate(site.shape)])
    return _put(site, base, axis, index, site.ops.add(base, source) if accumulate else source, True, "index_put")
