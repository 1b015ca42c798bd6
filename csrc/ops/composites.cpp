#include "braze/ops/composites.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "braze/base/format.h"
#include "braze/ops/arguments.h"
#include "braze/ops/index_maps.h"
#include "braze/ops/pointwise.h"
#include "braze/ops/reductions.h"

namespace braze {
namespace {

Axes lastAxes(std::string_view op, TensorView* tensor, int64_t count) {
  const int64_t rank = checkedTensor(op, tensor)->rank();
  BRAZE_CHECK(0 < count && count <= rank, "{}: {} axes cannot be normalised in {}; expected 1 to {}", op, count, tensor,
              rank);
  return otherAxes(rank, allAxes(rank - count));
}

// An empty axis, which `max` would refuse, gives 0. The padding is dropped once the sizes are known to need none.
TensorView* maximumOrZero(TensorView* tensor, const Axes& axes) {
  Extents widths(2 * tensor->rank(), 0);
  bool may_be_empty = false;
  for (const int64_t axis : axes) {
    if (tensor->shape()[axis] > 0) continue;
    widths[2 * (tensor->rank() - 1 - axis)] = castOp(DataType::Int, eq(size(tensor, axis), 0));
    may_be_empty = true;
  }
  return max(may_be_empty ? pad(tensor, widths) : tensor, axes, true);
}

// Integers would wrap in a difference or a square.
TensorView* asFloats(TensorView* tensor) {
  return castOp(tensor->dtype() == DataType::Double ? DataType::Double : DataType::Float, tensor);
}

TensorView* maximumAlong(std::string_view op, TensorView* tensor, int64_t axis) {
  axis = wrapAxis(op, axis, checkedTensor(op, tensor)->rank());
  return maximumOrZero(asFloats(tensor), {axis});
}

// Where the windows along one axis lie. Both are [windows, 1].
struct Windows {
  TensorView* starts;
  TensorView* stops;
  Extent longest;
};

Windows slidingWindows(std::string_view op, TensorView* tensor, const PoolWindow& window, int side) {
  const int64_t length = window.size[side];
  const int64_t stride = window.stride[side];
  const int64_t padding = window.padding[side];
  BRAZE_CHECK(
      length > 0 && stride > 0 && 0 <= padding && padding <= length / 2,
      "{}: the size is {}, the stride {} and the padding {}; expected a positive size and stride, and padding of at "
      "most half the size",
      op, length, stride, padding);
  const int64_t known = tensor->shape()[tensor->rank() - 2 + side];
  BRAZE_CHECK(known == kSymbolic || known + 2 * padding >= length,
              "{}: the size is {} and the padding {}, but an axis of {} has only {}", op, length, padding, tensor,
              known);
  Val* count = add(floor_divide(add(size(tensor, side - 2), 2 * padding - length), stride), 1);
  TensorView* starts = unsqueeze(iota(count, -padding, stride), 1);
  return {starts, add(starts, length), length};
}

Windows adaptiveWindows(TensorView* tensor, const Extent& count, int side) {
  Val* length = size(tensor, side - 2);
  const Operand windows = count.isKnown() ? Operand(count.value) : Operand(count.scalar);
  TensorView* scaled = mul(unsqueeze(iota(count), 1), length);
  const auto ceiling = [&](TensorView* value) { return div(add(value, sub(windows, 1)), maximum(windows, 1)); };
  Val* longest = add(ceiling(length), ne(remainder(length, maximum(windows, 1)), 0));
  return {div(scaled, windows), ceiling(add(scaled, length)), longest};
}

// The windows' values as [..., rows, window height, columns, window width], and which of them exist.
struct Patches {
  TensorView* values;
  TensorView* inside;
};

Patches patchesOf(TensorView* tensor, const std::array<Windows, 2>& windows) {
  TensorView* inside[2];
  for (const int side : {0, 1}) {
    const int64_t axis = tensor->rank() - 2 + side;
    Val* length = size(tensor, axis);
    TensorView* positions = add(windows[side].starts, iota(windows[side].longest));
    inside[side] = logical_and(ge(positions, 0), lt(positions, minimum(windows[side].stops, length)));
    // [..., 1, length, ...] is indexed by [..., windows, longest, ...].
    TensorView* index = clamp(positions, 0, sub(length, 1));
    if (side == 0) index = unsqueeze(index, -1);
    tensor = takeAlongAxis(unsqueeze(tensor, axis), withRank(index, tensor->rank() + 1), axis + 1);
  }
  return {tensor, logical_and(broadcast(inside[0], {false, false, true, true}), inside[1])};
}

Fusion* checkedImage(std::string_view op, TensorView* tensor) {
  BRAZE_CHECK(checkedTensor(op, tensor)->rank() >= 2 && isFloating(tensor->dtype()),
              "{}: the operand is {}; expected floats with at least two axes", op, tensor);
  return tensor->fusion();
}

// A kernel is faster with such a window unrolled than reduced.
bool isSmall(const PoolWindow& window) { return window.size[0] <= 25 / window.size[1]; }

// Combines one view of the image for each position in a window.
template <typename Combine>
TensorView* unrolled(TensorView* tensor, const PoolWindow& window, double outside, Combine combine) {
  const auto [above, beside] = window.padding;
  if (above > 0 || beside > 0) tensor = pad(tensor, {beside, beside, above, above}, outside);
  const auto shifted = [&](TensorView* image, int side, int64_t position) {
    // The last position may take the last element, and each earlier one stops one short of the next.
    const int64_t spared = window.size[side] - 1 - position;
    return sliceAxis(image, side - 2, {position, spared > 0 ? -spared : INT64_MAX, window.stride[side]});
  };
  TensorView* result = nullptr;
  for (int64_t row = 0; row < window.size[0]; ++row) {
    TensorView* rows = shifted(tensor, 0, row);
    for (int64_t column = 0; column < window.size[1]; ++column)
      result = result == nullptr ? shifted(rows, 1, column) : combine(result, shifted(rows, 1, column));
  }
  return result;
}

TensorView* windowSums(const Patches& patches) { return sum(where(patches.inside, patches.values, 0), {-3, -1}); }

TensorView* areasOf(TensorView* tensor, const std::array<Windows, 2>& windows) {
  const auto lengths = [&](int side) {
    return sub(minimum(windows[side].stops, size(tensor, side - 2)), maximum(windows[side].starts, 0));
  };
  return mul(lengths(0), transpose(lengths(1)));
}

}  // namespace

TensorView* gelu(TensorView* tensor) {
  return mul(mul(tensor, 0.5), add(erf(mul(tensor, std::numbers::sqrt2 / 2)), 1.0));
}

TensorView* tanhGelu(TensorView* tensor) {
  tensor = asFloats(checkedTensor("tanh_gelu", tensor));
  const double scale = std::sqrt(2 / std::numbers::pi);
  TensorView* inner = mul(tensor, add(mul(mul(tensor, tensor), 0.044715 * scale), scale));
  return mul(tensor, add(mul(tanh(inner), 0.5), 0.5));
}

TensorView* clamp(TensorView* tensor, const Operand& low, const Operand& high) {
  return minimum(maximum(tensor, low), high);
}

TensorView* softmax(TensorView* tensor, int64_t axis) {
  TensorView* weights = exp(sub(tensor, maximumAlong("softmax", tensor, axis)));
  return mul(weights, reciprocal(sum(weights, {axis}, true)));
}

TensorView* safeSoftmax(TensorView* tensor, int64_t axis) {
  TensorView* masked = eq(maximumAlong("safe_softmax", tensor, axis), -std::numeric_limits<double>::infinity());
  return where(masked, 0, softmax(tensor, axis));
}

TensorView* logSoftmax(TensorView* tensor, int64_t axis) {
  TensorView* shifted = sub(tensor, maximumAlong("log_softmax", tensor, axis));
  return sub(shifted, log(sum(exp(shifted), {axis}, true)));
}

TensorView* logSumExp(TensorView* tensor, const Axes& axes, bool keep_dims) {
  const Axes wrapped = wrapAxes("logsumexp", axes, checkedTensor("logsumexp", tensor)->rank());
  const bool is_double = tensor->dtype() == DataType::Double;
  const double largest = is_double ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  TensorView* wide = asFloats(tensor);
  // An infinite shift would turn the row into NaN.
  TensorView* shift = clamp(maximumOrZero(wide, wrapped), -largest, largest);
  TensorView* result = add(log(sum(exp(sub(wide, shift)), axes, true)), shift);
  return keep_dims ? result : squeeze(result, axes);
}

TensorView* layerNorm(TensorView* tensor, int64_t rank, TensorView* weight, TensorView* bias, const Operand& epsilon) {
  const VarMean statistics = varMean(tensor, lastAxes("layer_norm", tensor, rank), 0, true);
  TensorView* result = mul(sub(tensor, statistics.mean), rsqrt(add(statistics.var, epsilon)));
  if (weight != nullptr) result = mul(result, weight);
  return bias != nullptr ? add(result, bias) : result;
}

TensorView* rmsNorm(TensorView* tensor, int64_t rank, TensorView* weight, const Operand& epsilon) {
  const Axes axes = lastAxes("rms_norm", tensor, rank);
  TensorView* result = mul(tensor, rsqrt(add(mean(mul(tensor, tensor), axes, true), epsilon)));
  return weight != nullptr ? mul(result, weight) : result;
}

TensorView* dropout(TensorView* tensor, double probability, const RandomSource& source) {
  BRAZE_CHECK(0 <= probability && probability <= 1, "dropout: the probability is {}; expected 0 to 1", probability);
  TensorView* kept = ge(randLike(checkedTensor("dropout", tensor), source), probability);
  return mul(mul(tensor, kept), probability < 1 ? 1 / (1 - probability) : 0.0);
}

TensorView* avgPool2d(TensorView* tensor, const PoolWindow& window, bool count_padding) {
  const FusionGuard guard(checkedImage("avg_pool2d", tensor));
  const std::array windows{slidingWindows("avg_pool2d", tensor, window, 0),
                           slidingWindows("avg_pool2d", tensor, window, 1)};
  const auto plus = [](TensorView* a, TensorView* b) { return add(a, b); };
  return div(isSmall(window) ? unrolled(asFloats(tensor), window, 0, plus) : windowSums(patchesOf(tensor, windows)),
             count_padding ? Operand(window.size[0] * window.size[1]) : areasOf(tensor, windows));
}

TensorView* maxPool2d(TensorView* tensor, const PoolWindow& window) {
  const FusionGuard guard(checkedImage("max_pool2d", tensor));
  const std::array windows{slidingWindows("max_pool2d", tensor, window, 0),
                           slidingWindows("max_pool2d", tensor, window, 1)};
  if (isSmall(window))
    return unrolled(asFloats(tensor), window, -INFINITY, [](TensorView* a, TensorView* b) { return maximum(a, b); });
  // A position outside is clamped to one inside the same window, which cannot change the maximum.
  return max(patchesOf(asFloats(tensor), windows).values, {-3, -1});
}

TensorView* adaptiveAvgPool2d(TensorView* tensor, const Extent& height, const Extent& width) {
  const FusionGuard guard(checkedImage("adaptive_avg_pool2d", tensor));
  const std::array windows{adaptiveWindows(tensor, height, 0), adaptiveWindows(tensor, width, 1)};
  return div(windowSums(patchesOf(tensor, windows)), areasOf(tensor, windows));
}

}  // namespace braze
