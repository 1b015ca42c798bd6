// Schedules one matmul, or several that share an operand, with the pointwise work before and after them.
#include <set>

#include "braze/base/containers.h"
#include "braze/ops/pointwise.h"
#include "braze/ops/reductions.h"
#include "braze/passes/passes.h"
#include "braze/scheduler/decision.h"
#include "braze/scheduler/matmul/operand_copies.h"
#include "braze/scheduler/matmul/ranking.h"
#include "braze/scheduler/matmul/translation.h"

namespace braze {
namespace {

constexpr size_t kMostProducts = 3;

Verdict acceptsSeveral(const Problem& problem) {
  const std::vector<Stage>& stages = problem.space().stages;
  if (!problem.target->options.has(EnableOption::FuseMultipleMatmuls))
    return refuse("it has several matmuls, and fuse_multiple_matmuls is off");
  if (stages.size() > kMostProducts) return refuse("it has more than {} matmuls", kMostProducts);
  const std::optional<int> shared = sharedOperandOf(stages);
  if (!shared) return refuse("its matmuls share no operand");
  const auto layoutOf = [&](const Stage& stage) {
    TensorView* operand = stage.pattern->operands[1 - *shared];
    const std::optional<Placement> placement = placementOf(operand);
    return std::tuple(stage.result, operand->shape(), operand->storage.strides, stage.expr->op().index(),
                      placement && contains(problem.segment.inputs, placement->base));
  };
  for (const Stage& stage : stages) {
    if (layoutOf(stage) != layoutOf(stages[0]))
      return refuse("the operands of {} are laid out unlike those of {}", stage.expr->output(),
                    stages[0].expr->output());
  }
  return accept();
}

// The library needs no compile, so it stays unless ours is clearly faster.
bool libraryKeepsUp(const Problem& problem) {
  constexpr double kClearGain = 0.9;
  constexpr double kLeastMicrosecondsSaved = 0.3;
  const double ours = bestMatmulParams(problem).estimated_microseconds;
  // The host takes this long to call cuBLASLt, about twice as long as to launch a kernel.
  constexpr double kMicrosecondsOfACall = 6;
  const double library = std::max(libraryMicrosecondsOf(problem), problem.device.isCuda() ? kMicrosecondsOfACall : 0);
  return ours + kLeastMicrosecondsSaved > kClearGain * library;
}

// Rewrites the segment's matmuls as MmaOps, makes the copies that the parameters ask for, and returns the segment that
// results.
Segment prepare(const Problem& problem, const MatmulParams& params, Schedule& schedule) {
  const std::optional<int> shared = sharedOperandOf(problem.space().stages);
  std::vector<TensorView*> inputs = problem.segment.inputs;
  Expr* first = nullptr;
  for (Expr* matmul : problem.segment.matmuls()) {
    Expr* expr = translateInPlace(*matmul);
    for (const int operand : {0, 1}) {
      if (first != nullptr && operand == shared) {
        expr->output()->fusion()->replaceInput(expr, operand, first->input(operand));
      } else if (params.padded[operand]) {
        copyOperand(*expr, MatmulAxes(matchMatmul(*expr).value()), operand, true, *problem.target, schedule);
        inputs.push_back(expr->input(operand));
      }
    }
    if (first == nullptr) first = expr;
  }
  return {std::move(inputs), problem.segment.outputs};
}

MatmulKernel kernelOf(const Problem& problem, const MatmulParams& params) {
  BRAZE_ASSERT(problem.hasSpace(), "a translated matmul has no loops: {}", std::get<std::string>(problem.analysis));
  const MatmulSizes sizes = matmulSizesOf(problem);
  MatmulKernel kernel{problem.space(), sizes.dtype};
  const Stage& first = kernel.space.stages[0];
  const MatmulAxes axes(*first.pattern);
  kernel.batch_variables = variablesOf(first, axes.batch);
  kernel.k_variables = kernel.space.variablesIn(first.reduced);
  kernel.params = params;
  for (const int operand : {0, 1}) {
    MatmulKernel::Side& side = (operand == 0) != params.swapped ? kernel.rows : kernel.columns;
    const MatmulSizes::Side& given = sizes.sides[operand];
    side.variables = variablesOf(first, axes.free[operand]);
    side.lanes = given.lanesFor(sizes.dtype);
    for (int64_t i = 0; i < given.operands; ++i)
      side.operands.push_back({kernel.space.stages[i].operands[operand], given.k_major});
  }
  return kernel;
}

void scheduleAsReduction(const Segment& segment, const Target& target, Schedule& schedule) {
  for (const Expr* mma : segment.matmuls()) {
    TensorView* product = mma->output();
    product->fusion()->redefine(product, sum(mul(mma->input(0), mma->input(1)), mma->as<MmaOp>()->axes));
    assignStorage(mma->inputs(), product->definition()->inputs());
  }
  append(schedule.steps, scheduleReduction(Problem({segment.inputs, segment.outputs}, target)).steps);
}

// The main loop writes each part's sums. The product becomes their sum, which a reduction runs with the epilogue.
void scheduleInParts(const Segment& segment, const MatmulParams& params, const Target& target, Schedule& schedule) {
  const Expr& mma = *segment.matmuls()[0];
  TensorView* product = mma.output();
  Fusion& fusion = *product->fusion();
  TensorView* part = fusion.add(mma.op(), mma.inputs(), product->dtype());
  part->storage = {product->storage.device, contiguousStrides(product->shape())};
  TensorView* parts = fusion.newTensor(concatenated({params.parts}, product->shape()), product->dtype());
  parts->storage = {product->storage.device, contiguousStrides(parts->shape())};

  MatmulKernel kernel = kernelOf(Problem({segment.inputs, {part}}, target), params);
  IterationSpace& space = kernel.space;
  space.extents[space.part_variable] = params.parts;
  kernel.batch_variables.push_back(space.part_variable);
  space.stores[0].tensor = parts;
  space.stores[0].offset = space.stores[0].offset + Index::ofAtom(space.part_variable) * product->numel();
  schedule.steps.emplace_back(std::move(kernel));

  fusion.redefine(product, fusion.add(ReductionOp{ReductionKind::Sum, {0}}, {parts}, product->dtype()));
  append(schedule.steps,
         scheduleReduction(Problem({concatenated(segment.inputs, {parts}), segment.outputs}, target)).steps);
}

// Whether a main loop can run a segment that has matmuls.
Verdict acceptsMainLoop(const Problem& problem) {
  if (!problem.segment.reductions().empty()) return refuse("it has a reduction");
  if (Verdict refusal = acceptsGenerated(problem)) return refusal;
  const IterationSpace& space = problem.space();
  for (const Stage& stage : space.stages) {
    if (stage.level > 0) return refuse("{} reads another matmul's result", stage.expr->output());
    for (const MatmulDimRole role : {MatmulDimRole::Batch, MatmulDimRole::M, MatmulDimRole::N, MatmulDimRole::K}) {
      if (problem.device.isCuda() && stage.pattern->extentOf(role) > INT32_MAX / 2)
        return refuse("an axis of {} is longer than 2^30", stage.expr->output());
    }
  }
  return space.stages.size() > 1 ? acceptsSeveral(problem) : accept();
}

// As in x + linear(x, w). A reduction's loops would run such a tensor's readers along K.
bool epilogueReadsAnOperand(const IterationSpace& space) {
  const auto alongK = [&](const Use& use) { return (use.variables & ~space.variables) != 0; };
  std::set<const TensorView*> summed;
  for (const Use& use : space.uses) {
    if (alongK(use)) summed.insert(use.tensor);
  }
  return anyOf(space.uses, [&](const Use& use) { return !alongK(use) && summed.contains(use.tensor); });
}

MatmulParams chooseParams(const Problem& problem) {
  const auto suits = [&](const MatmulParams& params) {
    return !std::holds_alternative<ReductionLoop>(params.loop) || !epilogueReadsAnOperand(problem.space());
  };
  if (!problem.target->decide) {
    if (const MatmulParams best = bestMatmulParams(problem); suits(best)) return best;
  }
  const std::vector<MatmulParams> ranked = filter(rankMatmulParams(problem), suits);
  const auto paddingOf = [](const MatmulParams& params) -> std::string {
    return params.padded[0] || params.padded[1] ? "padded" : "unpadded";
  };
  std::vector<std::string> paddings;
  for (const MatmulParams& params : ranked) addUnique(paddings, paddingOf(params));
  const std::string padding = choose(problem, {"pad"}, paddings);
  return choose(problem, {"tile"},
                filter(ranked, [&](const MatmulParams& params) { return paddingOf(params) == padding; }),
                paddings.size() > 1 ? padding : "");
}

}  // namespace

Verdict acceptsMatmul(const Problem& problem) {
  if (Verdict refusal = mayGenerateMatmuls(problem)) return refusal;
  if (Verdict refusal = acceptsMainLoop(problem)) return refusal;
  return !acceptsExprEval(problem) && libraryKeepsUp(problem)
             ? refuse("it has nothing to fuse, and the library is as fast")
             : accept();
}

SchedulerType chooseLibraryOrOurs(const Problem& problem, SchedulerType proposed) {
  if (!problem.target->decide || acceptsExprEval(problem) || acceptsMainLoop(problem)) return proposed;
  return choose(problem, {"library"}, eitherOf("library", "ours", proposed == SchedulerType::ExprEval)) == "library"
             ? SchedulerType::ExprEval
             : SchedulerType::Matmul;
}

Schedule scheduleMatmul(const Problem& problem) {
  const MatmulParams params = chooseParams(problem);
  Schedule schedule{toString(params)};
  const Segment segment = prepare(problem, params, schedule);
  if (std::holds_alternative<ReductionLoop>(params.loop)) {
    scheduleAsReduction(segment, *problem.target, schedule);
  } else if (params.parts > 1) {
    scheduleInParts(segment, params, *problem.target, schedule);
  } else {
    schedule.steps.emplace_back(kernelOf(Problem(segment, *problem.target), params));
  }
  return schedule;
}

}  // namespace braze
