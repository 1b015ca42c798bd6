#include "braze/runtime/trial_plan.h"

#include <unordered_map>

#include "braze/base/containers.h"

namespace braze {

Plan planTrial(const Segment& whole, const std::vector<Segment>& cut, const Target& target) {
  auto fusion = std::make_unique<Fusion>();
  std::unordered_map<const TensorView*, TensorView*> copies;
  const auto copiesOf = [&](const std::vector<TensorView*>& tensors) {
    return mapped(tensors, [&](const TensorView* tensor) { return copies.at(tensor); });
  };
  for (const TensorView* input : whole.inputs) {
    TensorView* copy = copies[input] =
        input->isScalar() ? fusion->newScalar(input->dtype()) : fusion->newTensor(input->shape(), input->dtype());
    copy->storage = input->storage;
    fusion->addInput(copy);
  }
  for (const Expr* expr : whole.exprs) {
    const TensorView* output = expr->output();
    TensorView* copy = copies[output] =
        fusion->add(expr->op(), copiesOf(expr->inputs()), output->dtype(), expr->extents());
    copy->storage = output->storage;
    // One that updates an input gets new memory here.
    copy->storage.misalignment = 0;
  }
  for (TensorView* output : copiesOf(whole.outputs)) fusion->addOutput(output);
  const auto segments =
      mapped(cut, [&](const Segment& segment) { return Segment(copiesOf(segment.inputs), copiesOf(segment.outputs)); });
  return planSegments(std::move(fusion), segments, target);
}

bool runsOnMadeUpInputs(const Segment& segment) {
  // Fixed values are those of a real call.
  enum class Values : uint8_t { Fixed, Zero, Unknown };
  std::unordered_map<const TensorView*, Values> known;
  for (const TensorView* input : segment.inputs)
    known[input] = isFloating(input->dtype()) ? Values::Unknown : Values::Zero;
  for (const Expr* expr : segment.exprs) {
    const auto* op = expr->as<ElementwiseOp>();
    if (expr->is<GatherOp>() && known.at(expr->input(1)) == Values::Unknown) return false;
    if (op != nullptr && infoOf(op->kind).has(kDivides) && !isFloating(expr->input(0)->dtype()) &&
        known.at(expr->inputs().back()) != Values::Fixed)
      return false;
    const bool fixed = allOf(expr->inputs(), [&](const TensorView* input) { return known.at(input) == Values::Fixed; });
    const bool passes_on = expr->isView() || expr->is<CastOp, SetOp, GatherOp>();
    const bool zero = passes_on && known.at(expr->input(0)) == Values::Zero;
    known[expr->output()] = fixed ? Values::Fixed : zero ? Values::Zero : Values::Unknown;
  }
  return true;
}

}  // namespace braze
