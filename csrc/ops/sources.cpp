#include "braze/ops/sources.h"

#include <numbers>

#include "braze/base/containers.h"
#include "braze/base/format.h"
#include "braze/ops/arguments.h"
#include "braze/ops/index_maps.h"
#include "braze/ops/pointwise.h"

namespace braze {
namespace {

bool isNumber(const Operand& operand, double value) {
  return operand.tensor == nullptr && operand.number.as<double>() == value;
}

void checkFloating(std::string_view op, DataType dtype) {
  BRAZE_CHECK(isFloating(dtype), "{}: the type is {}; expected a floating-point type", op, dtype);
}

// That of the tensor, or of the nearest one with a declared order that pointwise ops made it from.
Axes declaredOrderOf(const TensorView* tensor) {
  const auto isWhole = [rank = tensor->rank()](const TensorView* input) {
    return input->rank() == rank &&
           (input->definition() == nullptr || !input->definition()->is<BroadcastOp, ExpandOp>());
  };
  while (!tensor->hasAllocation()) {
    const Expr* expr = tensor->definition();
    if (expr == nullptr || !expr->is<ElementwiseOp, WhereOp, CastOp, SetOp>()) break;
    const auto whole = std::ranges::find_if(expr->inputs(), isWhole);
    if (whole == expr->inputs().end()) break;
    tensor = *whole;
  }
  return tensor->allocationOrder();
}

}  // namespace

TensorView* full(const Extents& shape, const Operand& value, DataType dtype, std::optional<Device> device) {
  BRAZE_CHECK(value.tensor == nullptr || value.tensor->rank() == 0, "full: the value is {}; expected a scalar",
              value.tensor);
  Fusion& fusion = fusionOf({value}, shape);
  TensorView* result = fusion.add(FullOp{device}, {valueOf(fusion, value, dtype)}, dtype, shape);
  if (device) result->storage.device = *device;
  return result;
}

TensorView* iota(const Extent& length, const Operand& start, const Operand& step, DataType dtype,
                 std::optional<Device> device) {
  TensorView* result = fusionOf({start, step}, {length}).add(IotaOp{device}, {}, DataType::Int, {length});
  if (isFloating(start.dtype()) || isFloating(step.dtype())) result = castOp(DataType::Double, result);
  if (!isNumber(step, 1)) result = mul(result, step);
  if (!isNumber(start, 0)) result = add(result, start);
  return castOp(dtype, result);
}

TensorView* rand(const Extents& shape, const RandomSource& source) {
  if (source.seed == nullptr) {
    Fusion& fusion = fusionOf({}, shape);
    return rand(shape, {fusion.seed(), fusion.newRandomStream(), source.device});
  }
  BRAZE_CHECK(source.seed->rank() == 0 && source.seed->dtype() == DataType::Int,
              "random: the seed is {}; expected one Int", source.seed);
  return source.seed->fusion()->add(RandomOp{source.stream, source.device}, {source.seed}, DataType::Float, shape);
}

TensorView* randLike(TensorView* tensor, const RandomSource& source) {
  const FusionGuard guard(checkedTensor("rand_like", tensor)->fusion());
  // A seed of the caller's own is there to give the same values again, perhaps beside a tensor in another order.
  const Axes order = source.seed != nullptr ? allAxes(tensor->rank()) : declaredOrderOf(tensor);
  TensorView* values = rand(pick(shapeOf(tensor), order), source);
  return std::ranges::is_sorted(order) ? values : permute(values, inversePermutation(order));
}

TensorView* uniform(const Extents& shape, const Operand& low, const Operand& high, DataType dtype,
                    const RandomSource& source) {
  checkFloating("uniform", dtype);
  const FusionGuard guard(source.seed != nullptr ? source.seed->fusion() : &fusionOf({low, high}, shape));
  TensorView* unit = castOp(computeType(dtype), rand(shape, source));
  if (isNumber(low, 0) && isNumber(high, 1) && !is16BitFloat(dtype)) return unit;
  TensorView* value = castOp(dtype, add(mul(unit, sub(high, low)), low));
  // Rounding can reach the open end.
  return where(eq(value, high), low, value);
}

TensorView* normal(const Extents& shape, const Operand& mean, const Operand& deviation, DataType dtype,
                   const RandomSource& source) {
  checkFloating("normal", dtype);
  const FusionGuard guard(source.seed != nullptr ? source.seed->fusion() : &fusionOf({mean, deviation}, shape));
  const auto draw = [&](uint32_t stream) {
    return castOp(computeType(dtype), rand(shape, {source.seed, stream, source.device}));
  };
  // The Box-Muller transform.
  TensorView* radius = sqrt(mul(log(sub(1.0, draw(source.stream))), -2.0));
  TensorView* unit = mul(radius, cos(mul(draw(source.stream + 1), 2 * std::numbers::pi)));
  return castOp(dtype, add(mul(unit, deviation), mean));
}

TensorView* bernoulli(TensorView* probability, const RandomSource& source) {
  return lt(randLike(checkedTensor("bernoulli", probability), source), probability);
}

}  // namespace braze
