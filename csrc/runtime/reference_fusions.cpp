#include "braze/runtime/reference_fusions.h"

#include <cmath>
#include <functional>
#include <limits>
#include <random>
#include <unordered_map>

#include "braze/base/containers.h"
#include "braze/ops/composites.h"
#include "braze/ops/index_maps.h"
#include "braze/ops/pointwise.h"
#include "braze/ops/reductions.h"
#include "braze/ops/sources.h"
#include "braze/runtime/rounding_error.h"

namespace braze {
namespace {

// Builds a new fusion op by op.
class Rewriter {
 public:
  Fusion& fusion() { return *fusion_; }

  TensorView* addInput(const TensorView* like, const Shape& shape) {
    TensorView* input = like->isScalar() ? fusion_->newScalar(like->dtype()) : fusion_->newTensor(shape, like->dtype());
    fusion_->addInput(input);
    return input;
  }
  TensorView*& operator[](const TensorView* original) { return copies_[original]; }
  std::vector<TensorView*> operandsOf(const Expr& expr) {
    return mapped(expr.inputs(), [&](const TensorView* input) { return copies_.at(input); });
  }
  std::unique_ptr<Fusion> finish() { return std::move(fusion_); }

 private:
  std::unique_ptr<Fusion> fusion_ = std::make_unique<Fusion>();
  FusionGuard guard_{fusion_.get()};
  std::unordered_map<const TensorView*, TensorView*> copies_;
};

Extents extentsOf(const Shape& shape) { return {shape.begin(), shape.end()}; }

TensorView* sumOfExp(TensorView* values, const Axes& axes) {
  const double largest =
      values->dtype() == DataType::Double ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  return sum(exp(sub(values, clamp(max(values, axes, true), -largest, largest))), axes);
}

TensorView* widened(TensorView* tensor) {
  return isFloating(tensor->dtype()) ? castOp(DataType::Double, tensor) : tensor;
}

// Other roundings may give another index or divisor. That must show as a difference, and be no fault.
std::vector<TensorView*> madeSafe(const Expr& expr, std::vector<TensorView*> operands) {
  if (const auto* gather = expr.as<GatherOp>()) {
    const int64_t size = expr.input(0)->shape()[gather->axis];
    operands[1] = clamp(castOp(DataType::Int, operands[1]), gather->wraps ? -size : 0, size - 1);
  }
  const auto* op = expr.as<ElementwiseOp>();
  if (op != nullptr && infoOf(op->kind).has(kDivides) && !isFloating(expr.output()->dtype()))
    operands[1] = where(eq(operands[1], 0), constant(*operands[1]->fusion(), 1, operands[1]->dtype()), operands[1]);
  return operands;
}

TensorView* addExactly(const Expr& expr, const std::vector<TensorView*>& operands, Fusion& fusion) {
  const DataType dtype = expr.output()->dtype();
  if (const auto* cast = expr.as<CastOp>()) return cast->optional ? operands[0] : widened(castOp(dtype, operands[0]));
  const bool keeps_type = !isFloating(dtype) || expr.is<RandomOp>();
  return widened(fusion.add(expr.op(), operands, keeps_type ? dtype : DataType::Double, expr.extents()));
}

// Its signs come from indices alone, so they are computed where they are read, and take no kernel and no memory.
class Noise {
 public:
  explicit Noise(Val* seed) : seed_(seed) {}

  // Errors may also all go one way, so in odd runs they do where that is `allowed`.
  TensorView* signsLike(const TensorView* tensor, double size, bool allows_one_way) {
    constexpr auto kOddFactor = static_cast<int64_t>(0x9E3779B97F4A7C15);
    TensorView* bits = add(mul(seed_, static_cast<int64_t>(salts_() | 1)), static_cast<int64_t>(salts_()));
    if (tensor->rank() > 0) {
      Val* step = allows_one_way ? bitwise_and(add(seed_, 1), 1) : constant(*seed_->fusion(), 1, DataType::Int);
      bits = add(bits, mul(reshape(iota(tensor->numel()), extentsOf(tensor->shape())), step));
    }
    for (int round = 0; round < 2; ++round) bits = mul(bitwise_xor(bits, bitwise_right_shift(bits, 29)), kOddFactor);
    Fusion& fusion = *seed_->fusion();
    return where(lt(bits, 0), constant(fusion, size, DataType::Double), constant(fusion, -size, DataType::Double));
  }

  TensorView* scaled(TensorView* tensor, double relative, bool allows_one_way) {
    return mul(tensor, add(signsLike(tensor, relative, allows_one_way), 1));
  }

 private:
  Val* seed_;
  std::mt19937_64 salts_;  // NOLINT(cert-msc32-c, cert-msc51-cpp)
};

TensorView* addDisturbed(const Expr& expr, std::vector<TensorView*> operands, bool tf32, Noise& noise, Fusion& fusion) {
  const RoundingError error = roundingErrorOf(expr, tf32);
  for (TensorView*& operand : operands) {
    if (error.of_terms > 0) operand = noise.scaled(operand, error.of_terms, false);
  }
  TensorView* result = addExactly(expr, operands, fusion);
  if (error.isZero()) return result;
  result = noise.scaled(result, error.relative, true);
  // The other types underflow too seldom to be worth a kernel.
  return expr.output()->dtype() == DataType::Half ? add(result, noise.signsLike(result, error.absolute, true)) : result;
}

using AddOp = std::function<TensorView*(const Expr&, const std::vector<TensorView*>&)>;

std::unique_ptr<Fusion> finished(Rewriter& copies, const Fusion& standalone, const AddOp& add_op) {
  for (const Expr* expr : standalone.exprs())
    copies[expr->output()] = add_op(*expr, madeSafe(*expr, copies.operandsOf(*expr)));
  for (const Fusion::Output& output : standalone.outputs()) copies.fusion().addOutput(copies[output.tensor]);
  return copies.finish();
}

void addWideInputs(Rewriter& copies, const Fusion& standalone) {
  for (const TensorView* input : standalone.inputs()) copies[input] = widened(copies.addInput(input, input->shape()));
}

TensorView* areSame(TensorView* a, TensorView* b) { return logical_or(eq(a, b), logical_and(isnan(a), isnan(b))); }

}  // namespace

std::unique_ptr<Fusion> standaloneCopyOf(const Segment& segment) {
  Rewriter copies;
  for (const TensorView* input : segment.inputs) {
    const bool by_value = input->storage.device != segment.device() && input->rank() > 0;
    copies[input] = by_value ? reshape(copies.addInput(input, {}), extentsOf(input->shape()))
                             : copies.addInput(input, input->shape());
  }
  for (const Expr* expr : segment.exprs) {
    const std::vector<TensorView*> operands = copies.operandsOf(*expr);
    Op op = expr->op();
    // A pass may have left out the expansion of its data.
    if (auto* gather = std::get_if<GatherOp>(&op)) gather->repeats_data = true;
    TensorView* copy = copies[expr->output()] =
        expr->is(ReductionKind::SumExp) ? sumOfExp(operands[0], expr->as<ReductionOp>()->axes)
                                        : copies.fusion().add(op, operands, expr->output()->dtype(), expr->extents());
    copy->storage.device = segment.device();
  }
  for (const TensorView* output : segment.outputs) {
    Axes inner_first = memoryOrder(output->shape(), output->storage.strides);
    std::reverse(inner_first.begin(), inner_first.end());
    copies.fusion().addOutput(strideOrder(copies[output], inversePermutation(inner_first)));
  }
  return copies.finish();
}

std::unique_ptr<Fusion> roundedFormOf(const Fusion& standalone) {
  Rewriter copies;
  for (const TensorView* input : standalone.inputs()) copies[input] = copies.addInput(input, input->shape());
  return finished(copies, standalone, [&](const Expr& expr, const std::vector<TensorView*>& operands) {
    return copies.fusion().add(expr.op(), operands, expr.output()->dtype(), expr.extents());
  });
}

std::unique_ptr<Fusion> exactFormOf(const Fusion& standalone) {
  Rewriter copies;
  addWideInputs(copies, standalone);
  return finished(copies, standalone, [&](const Expr& expr, const std::vector<TensorView*>& operands) {
    return addExactly(expr, operands, copies.fusion());
  });
}

std::unique_ptr<Fusion> disturbedFormOf(const Fusion& standalone, bool tf32) {
  Rewriter copies;
  addWideInputs(copies, standalone);
  Val* seed = copies.fusion().newScalar(DataType::Int);
  copies.fusion().addInput(seed);
  Noise noise(seed);
  return finished(copies, standalone, [&](const Expr& expr, const std::vector<TensorView*>& operands) {
    return addDisturbed(expr, operands, tf32, noise, copies.fusion());
  });
}

std::unique_ptr<Fusion> zeroFusion() {
  auto fusion = std::make_unique<Fusion>();
  const FusionGuard guard(fusion.get());
  fusion->addOutput(full({}, 0, DataType::Double));
  return fusion;
}

std::unique_ptr<Fusion> comparisonOf(const Shape& shape, DataType dtype, DataType run_type) {
  constexpr double kMargin = 4;
  auto fusion = std::make_unique<Fusion>();
  const FusionGuard guard(fusion.get());
  const auto input = [&](DataType type) {
    TensorView* tensor = fusion->newTensor(shape, type);
    fusion->addInput(tensor);
    return castOp(DataType::Double, tensor);
  };
  TensorView* ours = input(dtype);
  TensorView* exact = input(isFloating(dtype) ? DataType::Double : dtype);
  TensorView* spread = input(DataType::Double);
  TensorView* run = input(run_type);
  // A run that overflows explains the same infinity, and no other value.
  TensorView* moved = abs(sub(run, exact));
  TensorView* matches = areSame(ours, isFloating(dtype) ? castOp(dtype, run) : run);
  spread = where(matches, INFINITY, maximum(spread, where(isfinite(moved), moved, 0)));
  TensorView* tolerance = mul(spread, kMargin);
  if (isFloating(dtype)) tolerance = add(tolerance, add(mul(abs(exact), 2 * roundoffOf(dtype)), 16 * tiniestOf(dtype)));
  TensorView* error = abs(sub(ours, exact));
  TensorView* doubtful = logical_not(logical_or(isinf(spread), logical_and(isfinite(error), le(error, tolerance))));

  const Axes all = allAxes(shape.size());
  TensorView* positions = reshape(iota(numelOf(shape)), extentsOf(shape));
  TensorView* first = min(where(doubtful, positions, numelOf(shape) - 1), all);
  const auto atFirst = [&](TensorView* values) { return indexSelect(reshape(values, {-1}), 0, reshape(first, {1})); };
  for (TensorView* output : {spread, sum(doubtful, all), first, atFirst(ours), atFirst(exact)})
    fusion->addOutput(output);
  return fusion;
}

}  // namespace braze
