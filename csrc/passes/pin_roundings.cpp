#include "braze/base/containers.h"
#include "braze/passes/passes.h"

namespace braze {
namespace {

// Whether a maximum is only the shift inside a softmax, which no one sees. A test for equality marks its own operands.
bool onlyShifts(const TensorView* maximum) {
  return allOf(maximum->uses(),
               [](const Expr* use) {
                 if (use->isView()) return onlyShifts(use->output());
                 return use->is(ElementwiseKind::sub) || use->is(ElementwiseKind::eq);
               }) &&
         !maximum->isFusionOutput();
}

bool isDiscontinuous(const Expr& expr) {
  if (const auto* cast = expr.as<CastOp>())
    return cast->pinned || (isFloating(expr.input(0)->dtype()) && !isFloating(expr.output()->dtype()));
  if (expr.is(ReductionKind::Max)) return !onlyShifts(expr.output());
  if (const auto* op = expr.as<ElementwiseOp>()) return infoOf(op->kind).has(kSteps);
  return expr.is(ReductionKind::Min) || expr.is(ReductionKind::ArgMax) || expr.is(ReductionKind::ArgMin);
}

}  // namespace

void pinRoundings(Fusion& fusion) {
  std::vector<bool> reaches(fusion.tensorCount());
  const std::vector<Expr*> exprs = fusion.exprs();
  for (auto each = exprs.rbegin(); each != exprs.rend(); ++each) {
    const Expr& expr = **each;
    TensorView* tensor = expr.output();
    // The whole chain that a backward pass may compute again, which ends at a sum.
    if (!isDiscontinuous(expr) && (!reaches[tensor->id()] || expr.accumulates())) continue;
    for (const TensorView* input : expr.inputs()) reaches[input->id()] = true;
    if (const auto* cast = expr.as<CastOp>(); cast != nullptr && !cast->pinned && is16BitFloat(tensor->dtype()))
      fusion.redefine(tensor, fusion.add(CastOp{.pinned = true}, {expr.input(0)}, tensor->dtype()));
  }
}

}  // namespace braze
