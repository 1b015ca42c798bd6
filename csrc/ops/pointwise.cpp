#include "braze/ops/pointwise.h"

#include "braze/base/containers.h"
#include "braze/base/format.h"
#include "braze/ops/arguments.h"
#include "braze/ops/index_maps.h"
#include "braze/ops/sources.h"

namespace braze {
namespace {

std::vector<TensorView*> alignedRanks(const std::vector<TensorView*>& values) {
  int64_t rank = 0;
  for (const TensorView* value : values) rank = std::max(rank, value->rank());
  return mapped(values, [&](TensorView* value) { return value->isScalar() ? value : withRank(value, rank); });
}

// Bool has no arithmetic of its own, so a few ops mean their logical twin on it.
std::optional<ElementwiseKind> logicalTwinOf(ElementwiseKind kind) {
  switch (kind) {
    case ElementwiseKind::bitwise_not:
      return ElementwiseKind::logical_not;
    case ElementwiseKind::bitwise_and:
      return ElementwiseKind::logical_and;
    case ElementwiseKind::bitwise_or:
      return ElementwiseKind::logical_or;
    case ElementwiseKind::bitwise_xor:
      return ElementwiseKind::logical_xor;
    default:
      return std::nullopt;
  }
}

// The powers that PyTorch, too, computes without pow().
TensorView* simplePower(TensorView* base, const TensorView* exponent) {
  const auto* known = exponent->definedBy<ConstantOp>();
  if (known == nullptr || known->from_sizes) return nullptr;
  const auto power = known->value.as<double>();
  if (power == 2) return mul(base, base);
  if (power == 3) return mul(mul(base, base), base);
  if (!isFloating(base->dtype())) return nullptr;
  if (power == 0.5) return sqrt(base);
  if (power == -0.5) return rsqrt(base);
  if (power == -1) return reciprocal(base);
  return power == -2 ? reciprocal(mul(base, base)) : nullptr;
}

TensorView* cast(DataType dtype, TensorView* tensor, bool optional) {
  BRAZE_CHECK(tensor != nullptr, "cast: the operand is null; expected a tensor");
  if (const auto* known = tensor->definedBy<ConstantOp>(); known != nullptr && tensor->dtype() != dtype) {
    return tensor->fusion()->add(ConstantOp{known->value.castTo(dtype), known->from_sizes}, {}, dtype);
  }
  // A written cast rounds, even if the value has the type already by an optional one.
  if (const auto* earlier = tensor->definedBy<CastOp>();
      earlier != nullptr && earlier->optional && !optional && tensor->dtype() == dtype) {
    return tensor->fusion()->add(CastOp{}, {tensor->definition()->input(0)}, dtype);
  }
  return tensor->dtype() == dtype ? tensor : tensor->fusion()->add(CastOp{optional}, {tensor}, dtype);
}

// For an op of several steps, whose first would otherwise wrap or round in a narrower type than the result's.
TensorView* promoted(const Operand& operand, const std::vector<Operand>& all) {
  return valueOf(fusionOf(all), operand, computeType(promotedType(all)));
}

}  // namespace

TensorView* elementwise(ElementwiseKind kind, const std::vector<Operand>& operands) {
  const ElementwiseInfo& info = infoOf(kind);
  BRAZE_CHECK(std::ssize(operands) == info.arity, "{}: {} operands were given; expected {}", info.name, operands.size(),
              info.arity);
  Fusion& fusion = fusionOf(operands);
  DataType common = info.rule == TypeRule::Logical ? DataType::Bool : promotedType(operands);
  BRAZE_CHECK(info.rule != TypeRule::Integer || !isFloating(common),
              "{}: the operands are {}; expected integers or Bool", info.name, common);
  if (const auto twin = logicalTwinOf(kind); twin && common == DataType::Bool) return elementwise(*twin, operands);
  if (info.rule == TypeRule::Floating && !isFloating(common)) {
    const bool scalars =
        allOf(operands, [](const Operand& operand) { return operand.tensor == nullptr || operand.tensor->isScalar(); });
    common = scalars ? DataType::Double : DataType::Float;
  }
  const DataType working =
      common == DataType::Bool && info.rule != TypeRule::Logical ? DataType::Int32 : computeType(common);
  const auto inputs = alignedRanks(mapped(operands, [&](const Operand& operand) {
    // A comparison sees its operands in their common type, so a half tensor can equal 0.1.
    const bool rounds = info.rule == TypeRule::Predicate && operand.dtype() != common;
    return valueOf(fusion, rounds ? valueOf(fusion, operand, common) : operand, working);
  }));
  if (info.rule == TypeRule::Predicate) return fusion.add(ElementwiseOp{kind}, inputs, DataType::Bool);
  TensorView* result = kind == ElementwiseKind::pow ? simplePower(inputs[0], inputs[1]) : nullptr;
  if (result == nullptr) result = fusion.add(ElementwiseOp{kind}, inputs, working);
  return common == DataType::Bool ? castOp(common, result) : result;
}

TensorView* where(const Operand& condition, const Operand& if_true, const Operand& if_false) {
  BRAZE_CHECK(condition.dtype() == DataType::Bool, "where: the condition is {}; expected Bool", condition.dtype());
  Fusion& fusion = fusionOf({condition, if_true, if_false});
  const DataType dtype = promotedType({if_true, if_false});
  return fusion.add(WhereOp{},
                    alignedRanks({valueOf(fusion, condition, DataType::Bool), valueOf(fusion, if_true, dtype),
                                  valueOf(fusion, if_false, dtype)}),
                    dtype);
}

TensorView* threshold(const Operand& operand, const Operand& limit, const Operand& value) {
  const FusionGuard guard(&fusionOf({operand, limit, value}));
  return where(le(operand, limit), value, operand);
}

TensorView* addcmul(const Operand& base, const Operand& a, const Operand& b, const Operand& factor) {
  const std::vector<Operand> all{base, a, b, factor};
  return add(base, mul(mul(promoted(a, all), promoted(b, all)), factor));
}

TensorView* lerp(const Operand& start, const Operand& end, const Operand& weight) {
  const std::vector<Operand> all{start, end, weight};
  TensorView* share = promoted(weight, all);
  TensorView* span = sub(promoted(end, all), promoted(start, all));
  // From the nearer end, since the span may have lost the smaller one's digits.
  return where(lt(abs(share), 0.5), add(start, mul(span, share)), sub(end, mul(span, sub(1, share))));
}

TensorView* triu(TensorView* tensor, int64_t diagonal) {
  BRAZE_CHECK(checkedTensor("triu", tensor)->rank() >= 2, "triu: the operand is {}; expected at least two axes",
              tensor);
  const FusionGuard guard(tensor->fusion());
  TensorView* rows = unsqueeze(iota(size(tensor, -2)), 1);
  return where(ge(sub(iota(size(tensor, -1)), rows), diagonal), tensor, false);
}

TensorView* castOp(DataType dtype, TensorView* tensor) { return cast(dtype, tensor, false); }

TensorView* optionalCast(DataType dtype, TensorView* tensor) {
  if (tensor != nullptr && tensor->dtype() == dtype) return tensor;
  return cast(dtype, tensor, is16BitFloat(dtype) && tensor != nullptr && tensor->dtype() == DataType::Float);
}

TensorView* pinnedCast(DataType dtype, TensorView* tensor) {
  TensorView* typed = optionalCast(dtype, tensor);
  if (!is16BitFloat(dtype) || typed->definedBy<ConstantOp>() != nullptr) return typed;
  const auto* earlier = typed->definedBy<CastOp>();
  TensorView* unrounded = earlier != nullptr ? typed->definition()->input(0) : castOp(DataType::Float, typed);
  return typed->fusion()->add(CastOp{.pinned = true}, {unrounded}, dtype);
}

TensorView* set(TensorView* tensor) {
  BRAZE_CHECK(tensor != nullptr, "set: the operand is null; expected a tensor");
  return tensor->fusion()->add(SetOp{}, {tensor}, tensor->dtype());
}

TensorView* strideOrder(TensorView* tensor, const Axes& stride_order) {
  TensorView* copy = set(checkedTensor("stride_order", tensor));
  copy->setStrideOrder(stride_order);
  return copy;
}

}  // namespace braze
