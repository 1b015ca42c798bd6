#include "braze/scheduler/rows.h"

#include "braze/analysis/reduction_state.h"
#include "braze/base/containers.h"
#include "braze/scheduler/cost.h"

namespace braze {
namespace {

using Axis = LoopDomain::Axis;

bool reducesToOneValue(const IterationSpace& space) {
  return space.stages.size() == 1 && space.stages[0].expr->is<ReductionOp>() &&
         stateOf(*space.stages[0].expr).size() == 1;
}

RowParams chooseOnCpu(const RowProblem& problem, bool may_split) {
  // A kernel adds up a row in two levels. Past this a third, in parts, is needed for accuracy.
  constexpr int64_t kLongestChain = 4096;
  RowParams params{problem.inner, problem.lanes};
  const int64_t steps = problem.inner ? problem.vectors : problem.length;
  // Across rows, a task takes several cache lines of each, or the prefetcher could not follow.
  if (!problem.inner)
    params.row_unroll = std::min(powerOfTwoBelow(problem.vectors),
                                 unrollFor(problem.space, 1, problem.device.vector_bytes == 64 ? 8 : 4));
  // A short row is one chain of dependent instructions, so it stays in registers, side by side with others.
  const int64_t copies = mostCopiesOf(problem.space);
  const bool crosses =
      anyOf(problem.space.stages, [&](const Stage& stage) { return stage.reduced != problem.reduced; });
  if (problem.inner && steps <= copies && !crosses) {
    params.persistent = true;
    params.row_unroll = powerOfTwoBelow(std::min({int64_t{4}, 2 * copies / steps, problem.rows}));
  }
  // Along a row, a light step would take less time than its loop.
  if (problem.inner && steps >= 32 && reducesToOneValue(problem.space) && workPerPoint(problem.space) <= 8)
    params.unroll = 2;
  const int64_t row_tasks = ceilDiv(problem.inner ? problem.rows : problem.vectors, params.row_unroll);
  const int64_t worthwhile = steps * params.lanes * params.row_unroll / pointsPerTask(problem.accesses);
  if (may_split)
    params.parts = std::max(ceilDiv(steps, kLongestChain),
                            std::min(worthwhile, ceilDiv(2 * problem.device.processors, row_tasks)));
  return params;
}

// The power of two, from 4 up, that leaves the fewest idle in the last of its groups of `count`. The larger wins unless
// it is clearly worse.
int64_t snuggest(int64_t count, int64_t most) {
  int64_t best = std::min(most, powerOfTwoAbove(count));
  for (int64_t size = best / 2; size >= 4; size /= 2) {
    if (roundUp(count, size) * 9 < roundUp(count, best) * 8) best = size;
  }
  return best;
}

RowParams chooseOnGpu(const RowProblem& problem, bool may_split) {
  constexpr int64_t kBytesInFlight = 64;
  constexpr int64_t kWarp = 32;
  RowParams params{problem.inner, problem.lanes};
  const int64_t in_flight =
      unrollFor(problem.space, problem.lanes * problem.accesses.loadedBytesPerPoint(), kBytesInFlight);
  const int64_t wanted = threadsToFill(problem.device);
  const int64_t steps = problem.inner ? problem.vectors : problem.length;
  const int64_t row_tasks = problem.inner ? problem.rows : problem.vectors;
  // As few threads to a row as fill the GPU, since each has to be combined with the others in the end.
  const int64_t to_fill = powerOfTwoAbove(ceilDiv(wanted, row_tasks));
  if (problem.inner) {
    const int64_t coalesced = std::min(kWarp, powerOfTwoBelow(steps / std::min<int64_t>(in_flight, 2)));
    params.row_threads = std::min(
        {kBlockThreads, powerOfTwoAbove(steps), std::max({to_fill, coalesced, powerOfTwoBelow(steps / in_flight)})});
  } else {
    // A warp keeps whole cache lines to itself, unless there are not enough rows.
    const int64_t side_by_side =
        row_tasks * steps < 16 * wanted ? problem.least_side_by_side : snuggest(row_tasks, kWarp);
    params.row_threads = std::min({kBlockThreads / side_by_side, powerOfTwoAbove(steps), to_fill});
  }
  const int64_t per_thread = ceilDiv(steps, params.row_threads);
  params.unroll = std::min(in_flight, powerOfTwoAbove(per_thread));
  if (row_tasks * params.row_threads >= 8 * wanted) params.row_unroll = in_flight / params.unroll;
  // An idle step costs as much arithmetic as any.
  if (in_flight > 1 && per_thread <= 3 * in_flight) params.unroll = evenTile(per_thread, in_flight + 1, 1);
  // A second kernel costs as much as several steps.
  const int64_t blocks = ceilDiv(row_tasks * params.row_threads, kBlockThreads);
  if (may_split && per_thread >= 8 * params.unroll && 2 * blocks * kBlockThreads <= wanted) {
    // Along rows, several waves of short blocks sweep memory in order. Across rows the parts cost too much to combine,
    // so there is one wave, and all its blocks must run at once.
    const int64_t waves = problem.inner ? 4 : 1;
    params.parts = std::min(per_thread / (2 * params.unroll), waves * wanted / (blocks * kBlockThreads));
    if (workPerPoint(problem.space) * static_cast<double>(problem.space.stages.size()) < 24)
      params.resident_blocks = wanted / problem.device.processors / kBlockThreads;
  }
  return params;
}

// Whether a CPU's register is better filled lane by lane: from many short rows, which saves folding each, or from one
// long row where there are few.
bool isBetterGathered(const RowProblem& rows) {
  if (!rows.inner) return rows.rows <= rows.lanes / 8 && rows.length >= rows.lanes;
  const bool folds_slowly = anyOf(rows.space.stages, [](const Stage& stage) {
    return stage.expr->is<ReductionOp>() && stateOf(*stage.expr).size() > 1;
  });
  return rows.length <= rows.lanes / (folds_slowly ? 1 : 4) && rows.rows >= rows.lanes;
}

int64_t lanesOnGpu(const Problem& problem, const RowProblem& rows) {
  int64_t lanes = std::min(rows.lanes, powerOfTwoAbove(rows.inner ? rows.length : rows.rows));
  if (rows.inner) {
    // A row that one warp holds needs no barrier.
    if (isTiny(problem))
      lanes = std::min(lanes, powerOfTwoAbove(ceilDiv(rows.length, rows.length <= 32 * lanes ? 32 : kBlockThreads)));
    if (fitsHalfVectors(rows.length, lanes)) lanes /= 2;
    while (rows.length < 3 * lanes && rows.length % lanes != 0) lanes /= 2;
    return lanes;
  }
  // Vectors that straddle short runs go lane by lane, and with fewer lanes a warp's elements lie closer together.
  const int64_t run = rows.space.extentOf(rows.accesses.innerRun(rows.accesses.ordered(~rows.reduced)));
  if (run % lanes != 0 && run < 3 * lanes && run < rows.rows) lanes = std::max<int64_t>(lanes / 4, 1);
  // Across rows each lane has a state of its own, which takes registers and must be combined with other threads'.
  const int64_t points = rows.rows * rows.length;
  if (problem.alone && rows.rows < threadsToFill(rows.device) && points <= int64_t{1} << 23)
    return std::min<int64_t>(lanes, points <= int64_t{1} << 20 ? 1 : 2);
  return reducesToOneValue(rows.space) ? lanes : std::min<int64_t>(lanes, 4);
}

// Outer to inner: blocks, then a block's own rows, then the steps along a row.
void addLoops(LoopKernel& kernel, const DeviceInfo& device, const RowParams& params, Axis rows, Axis steps, Axis lane) {
  LoopDomain& domain = kernel.domain;
  const int64_t threads = device.isCuda() ? std::max(kBlockThreads, params.row_threads) : 1;
  const auto [row_groups, row_thread] = domain.split(rows, threads / params.row_threads);
  auto [row_block, row_unrolled] = domain.split(row_groups, params.row_unroll);
  std::optional<Axis> part;
  if (params.parts > 1) {
    // Whole warps' worth, so that every part starts on a cache line.
    const LoopDomain::Halves halves =
        domain.splitBySize(steps, roundUp(ceilDiv(domain[steps].extent, params.parts), device.isCuda() ? 32 : 1));
    part = kernel.part_axis = halves.outer;
    steps = halves.inner;
    if (params.clustered) kernel.cluster = static_cast<int>(domain[halves.outer].extent);
  }
  const auto [rounds, step_thread] = domain.split(steps, params.row_threads);
  const auto [step, step_unrolled] =
      params.persistent ? LoopDomain::Halves{-1, rounds} : domain.split(rounds, params.unroll);

  std::optional<Axis> row_turn;
  if (params.row_blocks > 0) {
    const LoopDomain::Halves halves =
        domain.splitBySize(row_block, ceilDiv(domain[row_block].extent, params.row_blocks));
    row_block = kernel.part_axis = halves.outer;
    row_turn = halves.inner;
  }
  // Blocks that run at the same time should read neighbouring memory.
  if (part && !params.inner) domain.parallelize(*part, ParallelType::BIDx);
  domain.parallelize(row_block, ParallelType::BIDx);
  if (part && params.inner) domain.parallelize(*part, ParallelType::BIDx);
  if (row_turn) domain.parallelize(*row_turn, ParallelType::Serial);
  domain.parallelize(row_unrolled, ParallelType::Unroll);
  if (!params.persistent) domain.parallelize(step, ParallelType::Serial);
  domain.parallelize(step_unrolled, ParallelType::Unroll);
  domain.parallelize(params.inner ? row_thread : step_thread, ParallelType::TIDx);
  domain.parallelize(params.inner ? step_thread : row_thread, ParallelType::TIDx);
  domain.parallelize(lane, ParallelType::Vectorize);
}

// On the CPU a task takes as many rows as are worth a thread.
RowParams withTasks(RowParams params, const RowProblem& problem, int64_t row_tasks, int64_t points_per_row_task) {
  if (!problem.device.isCuda() && params.row_blocks == 0 && params.parts == 1) {
    params.row_blocks =
        std::min(taskCountOf(problem.accesses, problem.device, row_tasks * points_per_row_task), row_tasks);
  }
  return params;
}

}  // namespace

RowProblem::RowProblem(const Problem& problem, VariableSet reduced)
    : space(problem.space()),
      device(problem.device),
      accesses(problem),
      reduced(reduced),
      rows(space.extentOf(space.variables & ~reduced)),
      length(space.extentOf(reduced)),
      lanes(accesses.lanes()) {
  inner = (reduced & variableBit(accesses.innermost())) != 0;
  if (device.isCuda()) {
    lanes = lanesOnGpu(problem, *this);
  } else if (inner && length <= lanes / 2 && !problem.segment.scans().empty()) {
    // A running sum takes as long over a few lanes as over all.
    lanes = 1;
  } else if (isBetterGathered(*this)) {
    inner = !inner;
  }
  // Across rows each lane carries a double.
  if (!device.isCuda() && !inner && !problem.segment.scans().empty()) lanes = std::min(lanes, device.vector_bytes / 8);
  if ((inner ? length : rows) == 1) lanes = 1;
  LoopDomain domain;
  vectors = domain[accesses.vectorize(domain, inner ? reduced : space.variables & ~reduced, lanes, inner).outer].extent;
  least_side_by_side = isTiny(problem) && length > kBlockThreads ? 1 : std::min<int64_t>(8, powerOfTwoAbove(vectors));
}

int64_t stateBytes(const RowProblem& problem) {
  // One state for each warp, or for each thread where a warp's threads have different rows.
  constexpr int64_t kMostWarps = 16;
  int64_t bytes = 0;
  for (const Stage& stage : problem.space.stages) {
    const bool along = problem.inner && stage.reduced == problem.reduced;
    bytes += laneBytesOf(stateOf(*stage.expr)) * (along ? 8 * kMostWarps : kBlockThreads * problem.lanes);
  }
  return bytes;
}

Verdict acceptsAxes(const Problem& problem, VariableSet reduced, bool allow_crossing) {
  const IterationSpace& space = problem.space();
  for (const Stage& stage : space.stages) {
    if (stage.reduced != reduced && !(allow_crossing && stage.kept == reduced)) {
      return refuse("{} and {} reduce different axes", stage.expr->output(), space.stages[0].expr->output());
    }
  }
  return accept();
}

Verdict acceptsStates(const RowProblem& problem) {
  const size_t count = problem.space.stages.size();
  if (problem.device.isCuda() && count > 1 && stateBytes(problem) > problem.device.shared_memory_per_block * 3 / 5)
    return refuse("its {} reductions need too much shared memory", count);
  return accept();
}

RowParams chooseRowParams(const RowProblem& problem, bool may_split) {
  return problem.device.isCuda() ? chooseOnGpu(problem, may_split) : chooseOnCpu(problem, may_split);
}

void applyRows(LoopKernel& kernel, const RowProblem& problem, const RowParams& params) {
  LoopDomain& domain = kernel.domain;
  const VariableSet kept = problem.space.variables & ~problem.reduced;
  kernel.reduced = problem.reduced;
  kernel.resident_blocks = static_cast<int>(params.resident_blocks);
  const auto [vectors, lane] = problem.accesses.vectorize(domain, params.inner ? problem.reduced : kept, params.lanes,
                                                          params.inner && params.skewed);
  const Axis other = problem.accesses.flatten(domain, problem.accesses.ordered(params.inner ? kept : problem.reduced));
  const Axis rows = params.inner ? other : vectors;
  const int64_t row_tasks = ceilDiv(domain[rows].extent, params.row_unroll);
  addLoops(kernel, problem.device, withTasks(params, problem, row_tasks, problem.rows * problem.length / row_tasks),
           rows, params.inner ? vectors : other, lane);
}

std::vector<Partials> addPartials(LoopKernel& kernel, const RowProblem& problem, const std::vector<int>& stages) {
  IterationSpace& space = kernel.space;
  const int64_t parts = space.extents[space.part_variable] = kernel.domain[kernel.part_axis].extent;
  const std::vector<int> order = problem.accesses.ordered(space.stages[stages[0]].kept);
  const int64_t results = space.extentOf(order);
  const Index position = space.indices.offsetOf(mapped(order, Index::ofAtom), contiguousStrides(space.shapeOf(order)));
  const int64_t pitch = roundUp(results, results < 16 ? 1 : 16);
  return mapped(stages, [&](int stage) {
    const TensorView* result = space.stages[stage].expr->output();
    Partials partials{stage, {}, position + Index::ofAtom(space.part_variable) * pitch};
    for (const StateField& field : stateOf(*space.stages[stage].expr)) {
      partials.fields.push_back(result->fusion()->newTensor({parts, pitch}, field.dtype));
      partials.fields.back()->storage = {result->storage.device, {pitch, 1}};
    }
    return partials;
  });
}

LoopKernel splitOffCombine(LoopKernel& kernel, const RowProblem& problem, const std::vector<int>& stages) {
  kernel.written = addPartials(kernel, problem, stages);
  const IterationSpace& space = kernel.space;
  const int64_t parts = space.extents[space.part_variable];
  const std::vector<int> order = problem.accesses.ordered(space.stages[stages[0]].kept);
  const int64_t results = space.extentOf(order);
  const StageSet unfinished = stageSetOf(stages);
  LoopKernel combine{space, {}, variableBit(space.part_variable), stages};
  const auto isLate = [&](int store) { return (space.uses[space.stores[store].use].stages & unfinished) != 0; };
  combine.stores = filter(kernel.stores, isLate);
  std::erase_if(kernel.stores, isLate);
  combine.combined = kernel.written;

  RowParams params{false, results < 16 ? 1 : problem.device.vector_bytes / 4};
  if (problem.device.isCuda()) {
    // While there are multiprocessors to spare, a whole block shares one vector of results.
    params.row_threads =
        std::min(kBlockThreads / (results <= problem.device.processors ? 1 : 4), powerOfTwoAbove(ceilDiv(parts, 4)));
    params.unroll = 4;
  }
  const auto [vectors, lane] = combine.domain.split(problem.accesses.flatten(combine.domain, order), params.lanes);
  const Axis steps = combine.domain.root(space.part_variable, parts);
  addLoops(combine, problem.device, withTasks(params, problem, combine.domain[vectors].extent, parts * params.lanes),
           vectors, steps, lane);
  return combine;
}

}  // namespace braze
