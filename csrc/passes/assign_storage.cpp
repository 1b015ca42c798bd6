#include <unordered_map>
#include <unordered_set>

#include "braze/analysis/placement.h"
#include "braze/analysis/values.h"
#include "braze/base/containers.h"
#include "braze/passes/passes.h"

namespace braze {
namespace {

// The most ops that a scalar, or a tensor made from indices alone, may take for each reader to compute it again.
constexpr int kMaxRecomputedOps = 64;
// Each reshape that strides cannot express doubles the size of an index.
constexpr int kMaxNestedReshapes = 6;

// The order in memory of the operand that says most about it, as in PyTorch.
Axes inheritedOrder(const Expr& expr) {
  const TensorView* output = expr.output();
  if (const auto* reduction = expr.as<ReductionOp>()) {
    const Axes kept = otherAxes(expr.input(0)->rank(), reduction->axes);
    return memoryOrder(output->shape(), pick(expr.input(0)->storage.strides, kept));
  }
  Axes order = allAxes(output->rank());
  int64_t most = 1;
  for (const TensorView* input : expr.inputs()) {
    if (expr.isMatmul() || expr.is<GatherOp, ReshapeOp>() || input->rank() != output->rank()) continue;
    const Strides& strides = input->storage.strides;
    const int64_t telling = std::ssize(
        filter(allAxes(input->rank()), [&](int64_t axis) { return input->shape()[axis] > 1 && strides[axis] != 0; }));
    if (telling > most) order = memoryOrder(input->shape(), strides);
    most = std::max(most, telling);
  }
  return order;
}

void assignOne(TensorView* tensor) {
  const Expr& expr = *tensor->definition();
  tensor->storage.inlined = tensor->isScalar() || expr.isView() || expr.is<FullOp, IotaOp>() || isWideningCast(tensor);
  // An inlined tensor has strides too, for its readers to inherit.
  const std::optional<Layout> viewed =
      expr.isView() ? layoutAfter(expr, {expr.input(0)->storage.strides}) : std::nullopt;
  tensor->storage.strides = viewed ? viewed->strides
                                   : denseStrides(tensor->shape(), tensor->hasAllocation() ? tensor->allocationOrder()
                                                                                           : inheritedOrder(expr));
}

// Gives memory of its own to a tensor that was inlined.
void store(TensorView* tensor) {
  tensor->storage.inlined = false;
  tensor->storage.strides = contiguousStrides(tensor->shape());
}

// A stored scalar is computed once, on the host, and kernels get it as they get a scalar input.
void storeCostlyScalars(const Fusion& fusion) {
  std::vector<int> ops(fusion.tensorCount());
  for (const Expr* expr : fusion.exprs()) {
    TensorView* scalar = expr->output();
    if (!scalar->isScalar() || expr->inputs().empty()) continue;
    int count = 1;
    for (const TensorView* input : expr->inputs()) count += ops[input->id()];
    if (count > kMaxRecomputedOps) {
      store(scalar);
    } else {
      ops[scalar->id()] = count;
    }
  }
}

void storeDeepReshapes(const Fusion& fusion) {
  std::vector<int> depths(fusion.tensorCount());
  for (const Expr* expr : fusion.exprs()) {
    TensorView* tensor = expr->output();
    int& depth = depths[tensor->id()];
    for (const TensorView* input : expr->inputs()) depth = std::max(depth, depths[input->id()]);
    if (expr->isMatmul()) depth = 0;
    if (!expr->is<ReshapeOp>() || layoutAfter(*expr, {expr->input(0)->storage.strides}) ||
        ++depth <= kMaxNestedReshapes)
      continue;
    store(tensor);
    depth = 0;
  }
}

// A GPU kernel takes a CPU value as an argument, and so cannot index the larger tensor that it is an element of.
void storeHostElements(const Fusion& fusion) {
  for (const Expr* expr : fusion.exprs()) {
    if (!expr->output()->storage.device.isCuda()) continue;
    for (TensorView* input : expr->inputs()) {
      if (input->storage.device.isCuda() || input->numel() != 1) continue;
      if (const auto placement = placementOf(input); placement && placement->base->numel() > 1) store(input);
    }
  }
}

// An output's copy is not needed where what it copies has memory that no other output claims, laid out as asked.
void dropOutputCopies(Fusion& fusion) {
  std::unordered_set<const TensorView*> claimed;
  std::unordered_map<const TensorView*, TensorView*> dropped;
  for (const auto& [tensor, updated] : fusion.outputs()) {
    if (updated != nullptr) claimed.insert(tensor);
  }
  for (const Expr* expr : fusion.exprs()) {
    TensorView* copy = expr->output();
    if (!expr->is<SetOp>() || claimed.contains(copy) || copy->numel() == 0) continue;
    TensorView* source = expr->input(0);
    const std::optional<Placement> placement = placementOf(source);
    if (!placement || placement->base->isFusionInput() || placement->base->numel() != copy->numel() ||
        source->storage.device != copy->storage.device)
      continue;
    if (!sameLayout(copy->shape(), placement->strides, copy->storage.strides) ||
        !claimed.insert(placement->base).second)
      continue;
    fusion.replaceUses(copy, source);
    dropped[copy] = source;
  }
  for (size_t i = 0; i < fusion.outputs().size(); ++i) {
    if (const auto found = dropped.find(fusion.outputs()[i].tensor); found != dropped.end())
      fusion.replaceOutput(i, found->second);
  }
}

// A generated kernel can as well write a GPU matmul's operand with aligned rows, which saves a padded copy.
void padOperands(const Fusion& fusion) {
  std::unordered_map<TensorView*, std::vector<TensorView*>> operands;
  for (const Expr* expr : fusion.exprs()) {
    for (size_t side = 0; expr->isMatmul() && expr->output()->storage.device.isCuda() && side < 2; ++side)
      operands[baseOf(expr->input(side))].push_back(expr->input(side));
  }
  for (const Fusion::Output& output : fusion.outputs()) operands.erase(baseOf(output.tensor));
  for (const auto& [base, views] : operands) {
    if (base->isFusionInput() || base->definition()->isMatmul() || !is16BitFloat(base->dtype()) || base->rank() < 2)
      continue;
    const Strides dense = base->storage.strides;
    const int64_t inner = memoryOrder(base->shape(), dense).back();
    const int64_t row = base->shape()[inner];
    if (row % 8 == 0 || row < 8) continue;
    base->storage.strides = withPaddedPitch(dense, otherAxes(base->rank(), {inner}), row, base->dtype());
    // A reshape may need the rows to be dense.
    if (!allOf(views, [](TensorView* view) { return placementOf(view).has_value(); })) base->storage.strides = dense;
  }
}

}  // namespace

void assignStorage(Fusion& fusion) {
  // For a tensor that reads no other tensor's memory, the ops that it takes.
  constexpr int kReadsMemory = kMaxRecomputedOps + 1;
  std::vector<int> ops(fusion.tensorCount(), kReadsMemory);
  for (const Expr* expr : fusion.exprs()) {
    TensorView* tensor = expr->output();
    assignOne(tensor);
    if (!expr->isView() && !expr->is<FullOp, IotaOp, ElementwiseOp, WhereOp, CastOp>()) continue;
    int count = expr->isView() ? 0 : 1;
    for (const TensorView* input : expr->inputs()) count += input->isScalar() ? 0 : ops[input->id()];
    ops[tensor->id()] = std::min(count, kReadsMemory);
    tensor->storage.inlined |= count < kReadsMemory;
  }
  storeCostlyScalars(fusion);
  storeDeepReshapes(fusion);
  storeHostElements(fusion);
  for (const Expr* expr : fusion.exprs()) {
    // On a GPU a main loop reads its operands straight from memory.
    for (size_t operand = 0; expr->isMatmul() && expr->output()->storage.device.isCuda() && operand < 2; ++operand) {
      if (!placementOf(expr->input(operand))) store(expr->input(operand));
    }
  }
  dropOutputCopies(fusion);
  for (const auto& [tensor, updated] : fusion.outputs()) {
    if (updated != nullptr) tensor->storage = updated->storage;
    if (!placementOf(tensor)) store(tensor);
  }
  padOperands(fusion);
  fusion.forgetDeadUses();
}

void assignStorage(const std::vector<TensorView*>& boundary, const std::vector<TensorView*>& roots) {
  for (const Expr* expr : exprsBetween(boundary, roots)) assignOne(expr->output());
}

}  // namespace braze
