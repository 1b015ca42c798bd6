#include <cmath>
#include <map>

#include "braze/base/containers.h"

#include "braze/ops/pointwise.h"
#include "braze/ops/reductions.h"

#include "braze/passes/passes.h"

namespace braze {
namespace {

// What lies between a tensor and the nearest matmul before it.
enum class Origin : uint8_t { Other, Product, ReducedProduct };

// Moves one gather up through the pointwise ops that need a reduction's result.
class Picker {
 public:
  Picker(const Expr& gather, const std::vector<Origin>& origins)
      : gather_(gather), op_(*gather.as<GatherOp>()), origins_(origins), fusion_(*gather.output()->fusion()) {}

  // The gathered elements, or null if they cannot be had in this way.
  TensorView* pick(TensorView* tensor) {
    constexpr size_t kMostOps = 32;
    if (tensor->isScalar() || tensor->shape()[op_.axis] == 1) return tensor;
    if (!picked_.try_emplace(tensor).second || picked_.size() > kMostOps) return picked_[tensor];
    const Expr* expr = tensor->definition();
    if (origins_[tensor->id()] == Origin::Other) return picked_[tensor] = gathered(tensor);
    if (origins_[tensor->id()] == Origin::Product) return picked_[tensor] = reduced(tensor);
    if (expr->is<ExpandOp>()) return picked_[tensor] = pick(expr->input(0));
    if (!expr->isPointwise()) return nullptr;
    const auto inputs = mapped(expr->inputs(), [&](TensorView* input) { return pick(input); });
    return picked_[tensor] = contains(inputs, nullptr) ? nullptr : fusion_.add(expr->op(), inputs, tensor->dtype());
  }

 private:
  TensorView* gathered(TensorView* tensor) { return fusion_.add(op_, {tensor, gather_.input(1)}, tensor->dtype()); }

  TensorView* reduced(TensorView* tensor) {
    if (!isFloating(tensor->dtype()) || tensor->shape() != gather_.input(0)->shape()) return nullptr;
    TensorView* positions =
        fusion_.add(IotaOp{tensor->storage.device}, {}, DataType::Int32, {tensor->shape()[op_.axis]});
    positions->storage.device = tensor->storage.device;
    positions = fusion_.add(BroadcastOp{otherAxes(tensor->rank(), {op_.axis})}, {positions}, DataType::Int32);
    // Gathering the positions checks and wraps the index.
    TensorView* kept =
        where(eq(positions, gathered(positions)), castOp(computeType(tensor->dtype()), tensor), -INFINITY);
    return optionalCast(tensor->dtype(), max(kept, {op_.axis}, true));
  }

  const Expr& gather_;
  const GatherOp& op_;
  const std::vector<Origin>& origins_;
  Fusion& fusion_;
  std::map<TensorView*, TensorView*> picked_;
};

}  // namespace

void pickFromProducts(Fusion& fusion, const Target& target) {
  if (!target.options.has(EnableOption::FuseMatmul)) return;
  std::vector<Origin> origins(fusion.tensorCount());
  for (const Expr* expr : fusion.exprs()) {
    TensorView* tensor = expr->output();
    Origin& origin = origins[tensor->id()];
    for (const TensorView* input : expr->inputs()) origin = std::max(origin, origins[input->id()]);
    if (expr->is<ReductionOp>() && origin != Origin::Other) origin = Origin::ReducedProduct;
    if (expr->isMatmul()) origin = Origin::Product;
    const auto* gather = expr->as<GatherOp>();
    if (gather == nullptr) continue;
    origin = Origin::Other;
    const TensorView* data = expr->input(0);
    const int64_t length = data->shape()[gather->axis];
    if (origins[data->id()] != Origin::ReducedProduct || tensor->numel() * length != data->numel() ||
        tensor->shape()[gather->axis] != 1 || length == 1 || length > INT32_MAX)
      continue;

    TensorView* picked = Picker(*expr, origins).pick(expr->input(0));
    if (picked != nullptr && picked->shape() == tensor->shape()) fusion.redefine(tensor, picked);
    origins.resize(fusion.tensorCount());
  }
}

}  // namespace braze
