"""`scaled_dot_product_attention` in plain ops, where the streaming scheduler is faster than PyTorch's kernel.

Only the output is offered, so a call whose logsumexp is kept for a backward pass stays with PyTorch.
"""

import math

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from braze._core import DataType, TensorView
from braze.backend.translations.composites import safe_softmax_of
from braze.backend.translations.registry import Site, require, translates

aten = torch.ops.aten

_FLASH = aten._scaled_dot_product_flash_attention.default
_EFFICIENT = aten._scaled_dot_product_efficient_attention.default
_CUDNN = aten._scaled_dot_product_cudnn_attention.default
_CPU = aten._scaled_dot_product_flash_attention_for_cpu.default
ATTENTION_OPS = frozenset({_FLASH, _EFFICIENT, _CUDNN, _CPU})

_LARGEST_HEAD = 256


def _streams_well(query: torch.Tensor, value: torch.Tensor) -> bool:
    if not all(statically_known_true(x.shape[-1] <= _LARGEST_HEAD) for x in (query, value)) or query.ndim != 4:
        return False
    if query.is_cpu:
        return query.dtype == torch.float32
    return query.dtype.itemsize == 2 and torch.cuda.get_device_capability(query.device) == (9, 0)


def _attend(
    site: Site,
    operands: tuple[TensorView, TensorView, TensorView],
    mask: TensorView | None,
    dropout: float,
    is_causal: bool,
    scale: float | None,
) -> list[TensorView | None]:
    ops, (query, key, value), (given_query, given_key, given_value) = site.ops, operands, site.arguments[:3]
    require(dropout == 0 and _streams_well(given_query, given_value))
    batch, heads, queries, size = query.shape()
    # The queries of a group of heads are more rows for the same keys.
    groups = [batch, ops.size(key, 1), -1, queries]
    grouped = not statically_known_true(given_query.shape[1] == given_key.shape[1])
    if grouped:
        query, key, value = ops.reshape(query, [*groups, size]), ops.unsqueeze(key, 2), ops.unsqueeze(value, 2)
    # Unlike a matmul's, these scores are float32 even if they come to be stored.
    scores = ops.fused_multiply_sum(ops.unsqueeze(query, -2), ops.unsqueeze(key, -3), [-1])
    keys = ops.size(key, -2)
    if grouped:
        scores = ops.reshape(scores, [batch, heads, queries, keys])
    scores = ops.mul(scores, ops.rsqrt(ops.cast(size, DataType.Double)) if scale is None else scale)
    if is_causal:
        rows, columns = (
            ops.iota(queries, device=str(given_query.device)),
            ops.iota(keys, device=str(given_query.device)),
        )
        scores = ops.where(ops.ge(ops.unsqueeze(rows, 1), columns), scores, -math.inf)
    weights = ops.softmax(scores, -1) if mask is None else safe_softmax_of(ops, ops.add(scores, mask), -1)
    weights = ops.cast(weights, value.dtype())
    mixed = ops.matmul(ops.reshape(weights, [*groups, keys]) if grouped else weights, value)
    if grouped:
        mixed = ops.reshape(mixed, [batch, heads, queries, ops.size(value, -1)])
    return [mixed, *[None] * (len(site.result) - 1)]


@translates(_FLASH, _CPU)
def flash_attention(
    site: Site,
    query: TensorView,
    key: TensorView,
    value: TensorView,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    attn_mask: TensorView | None = None,
    scale: float | None = None,
) -> list[TensorView | None]:
    # On a GPU this op's causal mask ends at the last key, and the others' starts at the first.
    queries, keys = site.arguments[0], site.arguments[1]
    require(queries.is_cpu or not is_causal or statically_known_true(queries.shape[-2] == keys.shape[-2]))
    return _attend(site, (query, key, value), attn_mask, dropout_p, is_causal, scale)


@translates(_EFFICIENT)
def efficient_attention(
    site: Site,
    query: TensorView,
    key: TensorView,
    value: TensorView,
    attn_bias: TensorView | None,
    compute_log_sumexp: bool,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> list[TensorView | None]:
    return _attend(site, (query, key, value), attn_bias, dropout_p, is_causal, scale)


@translates(_CUDNN)
def cudnn_attention(
    site: Site,
    query: TensorView,
    key: TensorView,
    value: TensorView,
    attn_bias: TensorView | None,
    compute_log_sumexp: bool,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: float | None = None,
) -> list[TensorView | None]:
    # Without a mask, cuDNN is level or a little ahead.
    require(attn_bias is not None)
    return _attend(site, (query, key, value), attn_bias, dropout_p, is_causal, scale)
