#include "braze/runtime/rounding_error.h"

#include <cmath>

#include "braze/analysis/values.h"

namespace braze {
namespace {

double termsOf(const Expr& expr) {
  const auto* scan = expr.as<CumSumOp>();
  double terms = scan != nullptr ? static_cast<double>(expr.output()->shape()[scan->axis]) : 1;
  for (const IterDomain* axis : expr.output()->getLogicalDomain())
    terms *= axis->isReduction() ? static_cast<double>(axis->extent()) : 1;
  return terms;
}

bool isExact(ElementwiseKind kind) {
  using enum ElementwiseKind;
  return infoOf(kind).has(kSteps) || kind == abs || kind == neg || kind == relu || kind == maximum || kind == minimum;
}

// Each of n additions rounds a partial sum of about sqrt(n) terms, in a tree or in chains of some length.
void addSummation(const Expr& expr, bool tf32, RoundingError& error) {
  constexpr double kRootOfLongestChain = 32;
  // Tensor cores add this many products at a time, and then truncate.
  constexpr double kTensorCoreDepth = 16;
  const DataType dtype = expr.output()->dtype();
  error.terms = termsOf(expr);
  // These have no wider type to carry their result in, so they may be one chain.
  const bool is_chain = expr.is(ReductionKind::Prod) || (expr.is<CumSumOp>() && dtype == DataType::Double);
  double roundings = std::min(std::sqrt(error.terms), is_chain ? error.terms : kRootOfLongestChain);
  const bool is_gpu_matmul = expr.isMatmul() && expr.output()->storage.device.isCuda();
  const bool rounds_operands = is_gpu_matmul && tf32 && expr.input(0)->dtype() == DataType::Float;
  if (rounds_operands || (is_gpu_matmul && is16BitFloat(expr.input(0)->dtype())))
    roundings += error.terms / kTensorCoreDepth;
  const double growth = roundoffOf(computeType(dtype)) * roundings + (rounds_operands ? roundoffOf(DataType::Half) : 0);
  error.relative += growth;
  error.of_terms = expr.is(ReductionKind::Prod) ? 0 : growth;
}

}  // namespace

double roundoffOf(DataType dtype) {
  if (is16BitFloat(dtype)) return dtype == DataType::Half ? 0x1p-11 : 0x1p-8;
  return dtype == DataType::Float ? 0x1p-24 : 0x1p-53;
}

double tiniestOf(DataType dtype) {
  return dtype == DataType::Half ? 0x1p-24 : dtype == DataType::Double ? 0x1p-1022 : 0x1p-126;
}

RoundingError roundingErrorOf(const Expr& expr, bool tf32) {
  const DataType dtype = expr.output()->dtype();
  const auto* elementwise = expr.as<ElementwiseOp>();
  const bool sums = expr.accumulates() && !expr.is(ReductionKind::Max) && !expr.is(ReductionKind::Min);
  const bool rounds = sums || (expr.is<CastOp>() && !isWideningCast(expr.output())) ||
                      (elementwise != nullptr && !isExact(elementwise->kind));
  if (!isFloating(dtype) || !rounds) return {};
  RoundingError error{.relative = roundoffOf(dtype), .absolute = tiniestOf(dtype)};
  // Library functions are within a few units in the last place.
  if (elementwise != nullptr && infoOf(elementwise->kind).has(kCostly)) error.relative *= 3;
  // PyTorch's silu gives 0 once exp(-x) overflows, where the result is still some times the least normal number.
  if (expr.is(ElementwiseKind::silu)) error.absolute *= 9;
  if (sums) addSummation(expr, tf32, error);
  return error;
}

}  // namespace braze
