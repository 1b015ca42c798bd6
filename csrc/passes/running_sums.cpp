#include "braze/passes/running_sums.h"

#include "braze/base/containers.h"
#include "braze/ops/index_maps.h"
#include "braze/ops/pointwise.h"
#include "braze/ops/reductions.h"
#include "braze/ops/sources.h"

namespace braze {
namespace {

constexpr int64_t kBlock = 16;

// Each element sums all those up to it, or only those before it.
TensorView* byTriangle(TensorView* tensor, int64_t axis, bool inclusive) {
  const auto positionsAlong = [&](int64_t own) {
    std::vector<bool> is_broadcast(tensor->rank() + 1, true);
    is_broadcast[own] = false;
    return broadcast(iota(tensor->shape()[axis], 0, 1, DataType::Int32), is_broadcast);
  };
  TensorView* counts = inclusive ? le(positionsAlong(axis), positionsAlong(axis + 1))
                                 : lt(positionsAlong(axis), positionsAlong(axis + 1));
  return sum(where(counts, unsqueeze(tensor, axis + 1), 0), {axis}, false, tensor->dtype());
}

TensorView* withAxisAs(TensorView* tensor, int64_t axis, int64_t count, const Shape& sizes) {
  Extents shape(tensor->shape().begin(), tensor->shape().begin() + axis);
  shape.insert(shape.end(), sizes.begin(), sizes.end());
  shape.insert(shape.end(), tensor->shape().begin() + axis + count, tensor->shape().end());
  return reshape(tensor, shape);
}

// Within short blocks by triangles, and across them by the running sums of their totals.
TensorView* byBlocks(TensorView* tensor, int64_t axis, bool inclusive) {
  // Less work than this is not worth the further kernels.
  constexpr int64_t kLittleWork = int64_t{1} << 18;
  const int64_t length = tensor->shape()[axis];
  if (length <= 2 * kBlock || tensor->numel() <= kLittleWork / length) return byTriangle(tensor, axis, inclusive);
  const int64_t count = ceilDiv(length, kBlock);
  Extents widths(2 * (tensor->rank() - axis), 0);
  widths.back() = count * kBlock - length;
  TensorView* blocks = withAxisAs(pad(tensor, widths), axis, 1, {count, kBlock});
  TensorView* before = byBlocks(sum(blocks, {axis + 1}, false, tensor->dtype()), axis, false);
  TensorView* sums = add(byTriangle(blocks, axis + 1, inclusive), unsqueeze(before, axis + 1));
  return sliceAxis(withAxisAs(sums, axis, 2, {count * kBlock}), axis, {0, length});
}

}  // namespace

TensorView* runningSums(TensorView* tensor, int64_t axis) {
  if (tensor->numel() == 0) return tensor;
  const FusionGuard guard(tensor->fusion());
  return byBlocks(tensor, axis, true);
}

}  // namespace braze
