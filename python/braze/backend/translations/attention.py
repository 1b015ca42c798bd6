"""`scaled_dot_product_attention` in plain ops, which the streaming scheduler runs as one kernel."""

import math

from torch.fx.experimental.symbolic_shapes import statically_known_true

from braze._core import DataType, TensorView
from braze.backend.translations.registry import Site, require, translates
from braze.backend.whole_attention import ATTENTION


@translates(ATTENTION, sums=True)
def attention(
    site: Site,
    query: TensorView,
    key: TensorView,
    value: TensorView,
    mask: TensorView | None,
    is_causal: bool,
    scale: float | None,
    grouped: bool,
) -> TensorView:
    ops, (queries_given, keys_given, values_given) = site.ops, site.arguments[:3]
    grouped = grouped and not statically_known_true(queries_given.shape[1] == keys_given.shape[1])
    require(not grouped or statically_known_true(keys_given.shape[1] == values_given.shape[1]))
    _, heads, queries, _ = site.shape
    size, keys = ops.size(query, -1), ops.size(key, -2)
    # The queries of a group of heads are more rows for the same keys.
    groups = [ops.size(key, 1), ops.div(ops.size(query, 1), ops.maximum(ops.size(key, 1), 1)), queries]
    if grouped:
        query = ops.reshape(query, [ops.size(query, 0), *groups, size])
        key, value = ops.unsqueeze(key, 2), ops.unsqueeze(value, 2)
    # Unlike a matmul's, these scores are float32 even if they come to be stored.
    scores = ops.fused_multiply_sum(ops.unsqueeze(query, -2), ops.unsqueeze(key, -3), [-1])
    if grouped:
        scores = ops.reshape(scores, [ops.size(scores, 0), heads, queries, keys])
    # Empty heads have scores of 0, which an infinite scale would make NaN.
    scores = ops.mul(scores, ops.rsqrt(ops.cast(ops.maximum(size, 1), DataType.Double)) if scale is None else scale)
    if is_causal:
        rows, columns = ops.iota(queries, device=site.device), ops.iota(keys, device=site.device)
        scores = ops.where(ops.ge(ops.unsqueeze(rows, 1), columns), scores, -math.inf)
    if mask is not None:
        scores = ops.where(mask, scores, -math.inf) if mask.dtype() == DataType.Bool else ops.add(scores, mask)
    # A row can be all -inf without a mask. The kernel tests for that once a row, on its maximum.
    weights = ops.cast(ops.safe_softmax(scores, -1), value.dtype())
    if not grouped:
        return ops.matmul(weights, value)
    return ops.reshape(ops.matmul(ops.reshape(weights, [ops.size(weights, 0), *groups, keys]), value), site.shape)
