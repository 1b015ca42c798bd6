#include "braze/lower/accuracy.h"

#include "braze/analysis/values.h"
#include "braze/base/containers.h"

namespace braze {
namespace {

using kir::Accuracy;

// What an op asks of its operands, given what is asked of its result.
Accuracy askedOfOperands(const Expr& expr, Accuracy asked) {
  const DataType dtype = expr.output()->dtype();
  if (!isFloating(dtype) || dtype == DataType::Double) return Accuracy::Full;
  if (const auto* cast = expr.as<CastOp>(); cast != nullptr && is16BitFloat(dtype)) {
    if (cast->pinned) return Accuracy::Full;
    if (!cast->optional) return Accuracy::Quick;
  }
  const auto* op = expr.as<ElementwiseOp>();
  return op != nullptr && infoOf(op->kind).has(kSteps) ? Accuracy::Full : asked;
}

bool computes(const IterationSpace& space, int use, ElementwiseKind kind) {
  return space.computationOf(use) != nullptr && space.computationOf(use)->is(kind);
}

bool skipsRoundingToBFloat16(const IterationSpace& space, int use) {
  const Expr* expr = space.computationOf(use);
  return expr != nullptr && expr->is<CastOp>() && expr->output()->dtype() == DataType::BFloat16 && !space.rounds(use);
}

// For a product with a constant or a quotient by one, the other operand's use and the factor. Otherwise the use and 1.
std::pair<int, double> withoutFactor(const IterationSpace& space, int use) {
  const Expr* expr = space.computationOf(use);
  for (int side = 0; expr != nullptr && side < 2; ++side) {
    if (!expr->is(ElementwiseKind::mul) && !(side == 0 && expr->isDivision())) break;
    if (const std::optional<double> constant = constantOf(expr->input(1 - side)))
      return {space.uses[use].operands[side].use, expr->isDivision() ? 1 / *constant : *constant};
  }
  return {use, 1};
}

}  // namespace

std::unordered_map<const TensorView*, Accuracy> findAccuracies(const IterationSpace& space) {
  std::vector<TensorView*> loaded;
  for (const Use& use : space.uses) {
    if (use.kind == Use::Kind::Load) loaded.push_back(use.tensor);
  }
  const auto outputs = mapped(space.stores, [&](const Store& store) { return space.uses[store.use].tensor; });
  std::unordered_map<const TensorView*, Accuracy> accuracies;
  const auto ask = [&](const TensorView* tensor, Accuracy asked) {
    Accuracy& accuracy = accuracies.try_emplace(tensor, Accuracy::Quick).first->second;
    accuracy = std::max(accuracy, asked);
  };
  for (const TensorView* output : outputs)
    ask(output, is16BitFloat(output->dtype()) ? Accuracy::Quick : Accuracy::Full);
  const std::vector<Expr*> exprs = exprsBetween(loaded, outputs);
  for (auto expr = exprs.rbegin(); expr != exprs.rend(); ++expr) {
    for (const TensorView* input : (*expr)->inputs())
      ask(input, askedOfOperands(**expr, accuracies.at((*expr)->output())));
  }
  for (int use = 0; use < std::ssize(space.uses); ++use) {
    if (!skipsRoundingToBFloat16(space, use)) continue;
    const TensorView* unrounded = space.computationOf(use)->input(0);
    if (unrounded->uses().size() == 1 && accuracies.at(unrounded) == Accuracy::Quick)
      accuracies[unrounded] = Accuracy::Coarse;
  }
  return accuracies;
}

std::optional<OnePlus> onePlusAt(const IterationSpace& space, int use) {
  for (int side = 0; side < 2 && computes(space, use, ElementwiseKind::add); ++side) {
    const int term = space.uses[use].operands[side].use;
    const auto [function, factor] = withoutFactor(space, term);
    if (constantOf(space.computationOf(use)->input(1 - side)) != factor) continue;
    for (const ElementwiseKind kind : {ElementwiseKind::erf, ElementwiseKind::tanh}) {
      if (computes(space, function, kind))
        return OnePlus{kind, factor, space.uses[function].operands[0].use, {term, function}};
    }
  }
  return std::nullopt;
}

std::optional<TanhOfUnrounded> tanhOfUnroundedAt(const IterationSpace& space, int use) {
  if (!computes(space, use, ElementwiseKind::tanh)) return std::nullopt;
  TanhOfUnrounded tanh{space.uses[use].operands[0].use, 1};
  for (bool skipped = false; !skipped;) {
    const Expr* expr = space.computationOf(tanh.value);
    const auto [unscaled, factor] = withoutFactor(space, tanh.value);
    skipped = skipsRoundingToBFloat16(space, tanh.value);
    const bool scales = unscaled != tanh.value;
    if (expr == nullptr || !(skipped || scales || passesOn(*expr) || isWideningCast(expr->output())))
      return std::nullopt;
    // With another reader the rounding's errors could cancel, as in tanh(x) - x, and the hardware's would not.
    if (expr->output()->uses().size() > 1) return std::nullopt;
    tanh.passed.push_back(tanh.value);
    tanh.factor *= factor;
    tanh.value = scales ? unscaled : space.uses[tanh.value].operands[0].use;
  }
  return std::isnormal(static_cast<float>(tanh.factor)) ? std::optional(tanh) : std::nullopt;
}

}  // namespace braze
