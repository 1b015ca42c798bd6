// Schedules segments without reductions: one flat loop over vectors, or on a CPU one along each row, in the order of
// the largest output's memory.
#include <numeric>

#include "braze/base/containers.h"
#include "braze/scheduler/cost.h"
#include "braze/scheduler/rows.h"

namespace braze {
namespace {

// Of loading one lane by itself, on a CPU.
constexpr double kWorkOfALane = 5;

struct PointwiseParams {
  int64_t lanes = 1;
  // Vectors per GPU thread.
  int64_t unroll = 1;
};

// Whether all values are 16 bits wide, and move in whole vectors without any arithmetic.
bool onlyMovesHalves(const Problem& problem, const Accesses& accesses) {
  const IterationSpace& space = problem.space();
  const VariableSet run = variableSetOf(accesses.innerRun(accesses.ordered(space.variables)));
  const auto isMoved = [&](const Use& use) {
    const Expr* expr = use.tensor->definition();
    if ((use.variables & run) == 0)
      return isInteger(use.tensor->dtype()) || (expr != nullptr && expr->is<ConstantOp>());
    return is16BitFloat(use.tensor->dtype()) &&
           (use.kind == Use::Kind::Load || expr->isView() || expr->is<SetOp, PadOp, CatOp, GatherOp>());
  };
  return allOf(space.uses, isMoved) && accesses.countScattered() == 0 && space.extentOf(run) > accesses.lanes();
}

int64_t lanesOnGpu(const IterationSpace& space, const Accesses& accesses) {
  constexpr int64_t kSectorBytes = 32;
  const int64_t lanes = accesses.lanes();
  const int64_t half = std::max<int64_t>(lanes / 2, 1);
  const int64_t run = space.extentOf(accesses.innerRun(accesses.ordered(space.variables)));
  const auto isStridedBy = [&](int64_t bytes) {
    return anyOf(accesses.streams(), [&](const Access& access) {
      const int64_t step = access.offset.coefficientOf(accesses.innermost());
      return step > 1 && step * sizeOf(access.tensor->dtype()) >= bytes;
    });
  };
  // With fewer lanes, a warp's elements that go one by one lie closer together.
  if (!space.indirections.empty() && isStridedBy(kSectorBytes)) return 1;
  if (isStridedBy(0)) return half;
  if (run % lanes == 0) return lanes;
  // Rows that an index picks keep their own vectors, which should then be whole.
  if (!space.indirections.empty() && run < 12 * lanes) return run % 2 == 0 ? std::gcd(run, lanes) : half;
  return (run < 3 * lanes && lanes > 4) || fitsHalfVectors(run, lanes) ? half : lanes;
}

int64_t lanesOf(const Problem& problem, const Accesses& accesses) {
  if (problem.space().variables == 0 || isTiny(problem)) return 1;
  if (problem.device.isCuda()) return lanesOnGpu(problem.space(), accesses);
  return accesses.lanes() * (onlyMovesHalves(problem, accesses) ? 2 : 1);
}

PointwiseParams chooseParams(const Problem& problem, const Accesses& accesses) {
  // No more than hides the latency: the smaller the blocks, the more orderly the traffic to memory.
  constexpr int64_t kBytesInFlight = 16;
  const int64_t points = problem.space().extentOf(problem.space().variables);
  PointwiseParams params{lanesOf(problem, accesses)};
  if (problem.device.isCuda() && points / params.lanes >= 8 * threadsToFill(problem.device)) {
    params.unroll =
        std::min<int64_t>(4, unrollFor(problem.space(), params.lanes * accesses.loadedBytesPerPoint(), kBytesInFlight));
  }
  return params;
}

void apply(LoopKernel& kernel, const PointwiseParams& params, const Problem& problem, const Accesses& accesses) {
  LoopDomain& domain = kernel.domain;
  const auto [vectors, lane] = accesses.vectorize(domain, kernel.space.variables, params.lanes);
  if (problem.device.isCuda()) {
    const auto [rounds, thread] = domain.split(vectors, kBlockThreads);
    const auto [block, unrolled] = domain.split(rounds, params.unroll);
    domain.parallelize(block, ParallelType::BIDx);
    domain.parallelize(unrolled, ParallelType::Unroll);
    domain.parallelize(thread, ParallelType::TIDx);
  } else {
    const int64_t count = domain[vectors].extent;
    const auto [task, step] =
        domain.splitBySize(vectors, ceilDiv(count, taskCountOf(accesses, problem.device, count * params.lanes)));
    domain.parallelize(task, ParallelType::BIDx);
    domain.parallelize(step, ParallelType::Serial);
  }
  domain.parallelize(lane, ParallelType::Vectorize);
}

// Whether a CPU would spend longer putting lanes together than vectors save it.
bool suitsScalars(const Accesses& accesses) {
  return workPerPoint(accesses.space()) <= kWorkOfALane * static_cast<double>(accesses.countScattered());
}

// Whether one masked vector for each row beats vectors across the rows, whose loads go lane by lane.
bool suitsOneVector(const Problem& problem, int64_t length) {
  const IterationSpace& space = problem.space();
  const int64_t loads = std::ranges::count(space.uses, Use::Kind::Load, &Use::kind);
  const bool has_masked_moves = problem.device.vector_bytes == 64;
  // The idle lanes waste up to twice the row's work.
  return has_masked_moves && length > 2 &&
         2 * workPerPoint(space) <= kWorkOfALane * static_cast<double>(length * loads);
}

// Gives a CPU's inner variables a loop of their own, if they make rows that are worth one. What depends on the others
// alone, such as an index that picks the row, is then worked out once.
bool applyAsRows(LoopKernel& kernel, const Problem& problem, const Accesses& accesses) {
  const IterationSpace& space = problem.space();
  const VariableSet run = variableSetOf(accesses.innerRun(accesses.ordered(space.variables)));
  if (run == space.variables) return false;
  const int64_t length = space.extentOf(run);
  const bool scalars = suitsScalars(accesses);
  // Vectors across shorter rows go lane by lane, which costs more where a row is picked.
  const bool picked = !space.indirections.empty() && allOf(space.indirections, [&](const auto& entry) {
    return (space.uses[entry.second.use].variables & run) == 0;
  });
  if (length <= accesses.lanes() / (picked || scalars ? 4 : 2) && !suitsOneVector(problem, length)) return false;
  // With fewer than 8 lanes, 16-bit values have no masked moves.
  RowParams params{true,
                   scalars ? 1 : std::min(lanesOf(problem, accesses), std::max<int64_t>(powerOfTwoAbove(length), 8))};
  params.parts = ceilDiv(length, pointsPerTask(accesses));
  // Without a loop along the row, the masks of its edges are worked out once for all rows.
  params.persistent = ceilDiv(length, params.lanes) <= mostCopiesOf(space);
  applyRows(kernel, RowProblem(problem, run), params);
  return true;
}

}  // namespace

Verdict acceptsPointwise(const Problem& problem) {
  if (!problem.segment.matmuls().empty()) return refuse("it has a matmul");
  if (!problem.segment.reductions().empty()) return refuse("it has a reduction");
  if (Verdict refusal = acceptsGenerated(problem)) return refusal;
  const Accesses accesses(problem);
  // Only stores are a reason to cut: a load that no tile suits would be as strided in a segment of its own.
  for (const Access& access : accesses.transposed()) {
    if (access.is_store) return acceptsLayouts(problem, accesses);
  }
  return accept();
}

Schedule schedulePointwise(const Problem& problem) {
  const Accesses accesses(problem);
  LoopKernel kernel = kernelFor(problem.space());
  if (problem.device.isCuda() || !applyAsRows(kernel, problem, accesses))
    apply(kernel, chooseParams(problem, accesses), problem, accesses);
  return {toString(kernel.domain), {std::move(kernel)}};
}

}  // namespace braze
