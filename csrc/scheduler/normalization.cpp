// Schedules segments that broadcast a reduction's result back along its row. The row is read from memory once: it stays
// in registers, or else in the shared memory of a block or a cluster, or else in the cache. The segment may also reduce
// across its rows, as a backward pass does.
#include "braze/base/containers.h"
#include "braze/scheduler/cost.h"
#include "braze/scheduler/short_rows.h"
#include "braze/scheduler/transposed_rows.h"

namespace braze {
namespace {

constexpr int64_t kMostRowThreads = 512;

// A power of two.
int64_t largestClusterOf(const DeviceInfo& device) {
  int64_t blocks = 1;
  while (device.runsClustersOf(2 * blocks)) blocks *= 2;
  return blocks;
}

// The axes of a reduction that is broadcast back, or else those that are innermost.
VariableSet rowAxesOf(const Problem& problem) {
  const IterationSpace& space = problem.space();
  for (size_t stage = 0; stage < space.stages.size(); ++stage) {
    const VariableSet reduced = space.stages[stage].reduced;
    if (anyOf(space.uses,
              [&](const Use& use) { return (use.stages >> stage & 1) != 0 && (use.variables & reduced) != 0; }))
      return reduced;
  }
  const Stage& first = space.stages[0];
  return (first.reduced & variableBit(Accesses(problem).innermost())) != 0 ? first.reduced : first.kept;
}

std::vector<int> stagesWhere(const IterationSpace& space, VariableSet reduced, bool along) {
  std::vector<int> stages;
  for (int stage = 0; stage < std::ssize(space.stages); ++stage) {
    if ((space.stages[stage].reduced == reduced) == along) stages.push_back(stage);
  }
  return stages;
}

// The uses that more than one pass over a row would compute, among those that `worth_keeping` picks.
template <typename Predicate>
std::vector<int> usesOfSeveralPasses(const RowProblem& rows, Predicate worth_keeping) {
  const IterationSpace& space = rows.space;
  std::map<int, std::vector<int>> roots;
  for (const Stage& stage : space.stages) roots[stage.level].push_back(stage.operands[0]);
  for (const Store& store : space.stores) {
    if ((space.uses[store.use].variables & rows.reduced) != 0)
      roots[space.passOf(space.uses[store.use])].push_back(store.use);
  }
  std::vector<int> candidates;
  std::vector<int> kept;
  for (const auto& [pass, needed] : roots) {
    const std::vector<bool> reached = space.reachedFrom(needed, candidates);
    for (int use = 0; use < std::ssize(reached); ++use) {
      if (!reached[use] || (space.uses[use].variables & rows.reduced) == 0 || !worth_keeping(use)) continue;
      addUnique(contains(candidates, use) ? kept : candidates, use);
    }
  }
  return kept;
}

std::vector<int> rereadStreams(const RowProblem& rows) {
  return usesOfSeveralPasses(rows, [&](int use) {
    return anyOf(rows.accesses.streams(), [&](const Access& access) { return !access.is_store && access.use == use; });
  });
}

int64_t bytesPerRow(const RowProblem& rows, const std::vector<int>& uses) {
  int64_t bytes = 0;
  for (const int use : uses) bytes += rows.vectors * rows.lanes * sizeOf(rows.space.uses[use].tensor->dtype());
  return bytes;
}

struct NormalizationParams {
  RowParams rows;
  std::vector<int> buffered;
};

std::optional<RowParams> inRegisters(const RowProblem& rows, int64_t crossing) {
  const IterationSpace& space = rows.space;
  const int64_t steps = rows.inner ? rows.vectors : rows.length;
  // Each element that a thread holds takes about a register for each tensor that is kept or summed across rows.
  const int64_t live = std::max<int64_t>(1, std::ssize(rereadStreams(rows)) + crossing);
  const int64_t words =
      anyOf(space.uses, [](const Use& use) { return use.variables != 0 && use.tensor->dtype() == DataType::Double; })
          ? 2
          : 1;
  const int64_t most = std::clamp<int64_t>((crossing > 0 ? 96 : 64) / (live * words * rows.lanes), 1,
                                           std::min<int64_t>(8, 32 / rows.lanes));
  RowParams params{rows.inner, rows.lanes};
  params.persistent = true;
  params.row_threads = powerOfTwoAbove(ceilDiv(steps, most));
  const int64_t limit = rows.inner ? kMostRowThreads : kBlockThreads / rows.least_side_by_side;
  if (params.row_threads > limit) return std::nullopt;
  // More threads to a row: for whole cache lines to a warp, for smaller blocks, which keep memory in better order, and
  // to fill the GPU.
  const int64_t tasks = rows.inner ? rows.rows : rows.vectors;
  const int64_t wanted = std::max({rows.inner ? std::min<int64_t>(32, powerOfTwoBelow(steps / 2)) : 1,
                                   powerOfTwoAbove(ceilDiv(threadsToFill(rows.device), tasks)),
                                   rows.inner && crossing == 0 ? powerOfTwoBelow(steps * rows.lanes / 16) : 1});
  params.row_threads = std::max(params.row_threads, std::min({wanted, powerOfTwoAbove(steps), kBlockThreads, limit}));
  if (crossing == 0 && tasks * params.row_threads >= 8 * threadsToFill(rows.device)) {
    params.row_unroll =
        unrollFor(space, ceilDiv(steps, params.row_threads) * rows.lanes * rows.accesses.loadedBytesPerPoint(), 32);
  }
  return params;
}

NormalizationParams chooseOnGpu(const RowProblem& rows, int64_t crossing) {
  // Small enough for several blocks to share a multiprocessor, so that one loads while another waits at a barrier.
  constexpr int64_t kBufferBytes = int64_t{36} << 10;
  if (std::optional<RowParams> params = inRegisters(rows, crossing)) {
    if (crossing > 0) {
      params->resident_blocks = std::max<int64_t>(1, 512 / std::max(kBlockThreads, params->row_threads));
      params->row_blocks = params->resident_blocks * rows.device.processors;
    }
    return {*params};
  }
  RowParams params = chooseRowParams(rows, false);
  if (!rows.inner) return {params};
  std::vector<int> buffered = rereadStreams(rows);
  const int64_t bytes = bytesPerRow(rows, buffered);
  params.row_threads = kBlockThreads;
  params.row_unroll = 1;
  if (rows.device.runsClustersOf(2)) {
    const int64_t to_fill =
        std::min(ceilDiv(2 * rows.device.processors, rows.rows), rows.vectors / (kBlockThreads * params.unroll));
    params.parts =
        std::min(largestClusterOf(rows.device),
                 powerOfTwoAbove(std::max(2 * bytes <= 3 * kBufferBytes ? 1 : ceilDiv(bytes, kBufferBytes), to_fill)));
    params.clustered = true;
  }
  if (bytes / params.parts > 2 * kBufferBytes || rows.rows * params.parts < rows.device.processors)
    params.row_threads = kMostRowThreads;

  // The unrolling that leaves the fewest steps idle.
  const int64_t steps = ceilDiv(ceilDiv(rows.vectors, params.parts), params.row_threads);
  params.unroll = evenTile(steps, params.unroll * 5 / 4, 1);
  if (bytes / params.parts > rows.device.shared_memory_per_block * 2 / 5) buffered.clear();
  return {params, buffered};
}

NormalizationParams chooseOnCpu(const RowProblem& rows) {
  const RowParams params = chooseRowParams(rows, false);
  if (params.persistent) return {params};
  // The row itself is still in the cache, so only what is costly to compute is kept.
  std::vector<int> buffered = usesOfSeveralPasses(rows, [&](int use) { return workOf(rows.space.uses[use]) > 4; });
  if (!rows.inner || bytesPerRow(rows, buffered) > rows.device.shared_memory_per_block) buffered.clear();
  return {params, buffered};
}

std::vector<int> streamsToPrefetch(const RowProblem& rows, const RowParams& params) {
  if (!rows.space.indirections.empty()) return {};
  const int64_t elements =
      ceilDiv(rows.vectors, params.row_threads) * std::max(kBlockThreads, params.row_threads) * rows.lanes;
  int64_t room = rows.device.shared_memory_per_block - stateBytes(rows);
  std::vector<int> uses;
  for (const Access& access : rows.accesses.streams()) {
    if (access.is_store) continue;
    room -= elements * sizeOf(rows.space.uses[access.use].tensor->dtype());
    if (room >= 0) uses.push_back(access.use);
  }
  return uses;
}

Verdict acceptsCrossing(const RowProblem& rows, const std::vector<int>& crossing) {
  const IterationSpace& space = rows.space;
  const StageSet across = stageSetOf(crossing);
  for (const Use& use : space.uses) {
    if ((use.stages & across) != 0 && ((use.stages & ~across) != 0 || (use.variables & ~rows.reduced) != 0)) {
      return refuse("{} needs a sum across rows that are not finished", use.tensor);
    }
  }
  if (!rows.inner) return refuse("it reduces across rows that are not innermost");
  if (rows.device.isCuda() ? !inRegisters(rows, std::ssize(crossing)) : rows.length > 65536)
    return refuse("its rows are too long to sum across");
  return accept();
}

}  // namespace

Verdict acceptsNormalization(const Problem& problem) {
  // Past this a row does not stay in any cache, and splitting it over the device is worth reading it twice.
  constexpr int64_t kLongestRow = int64_t{1} << 20;
  if (!problem.segment.matmuls().empty()) return refuse("it has a matmul");
  if (problem.segment.reductions().empty()) return refuse("it has no reduction");
  if (Verdict refusal = acceptsGenerated(problem)) return refusal;
  const VariableSet reduced = rowAxesOf(problem);
  if (reduced == 0) return refuse("its reductions run along different axes");
  if (Verdict refusal = acceptsAxes(problem, reduced, true)) return refusal;
  const RowProblem rows(problem, reduced);
  if (Verdict refusal = acceptsStates(rows)) return refusal;
  if (const std::vector<int> crossing = stagesWhere(problem.space(), reduced, false); !crossing.empty()) {
    if (Verdict refusal = acceptsCrossing(rows, crossing)) return refusal;
  } else if (hasTransposedRows(problem, reduced)) {
    return accept();
  }
  const int64_t parts = chooseRowParams(rows, true).parts;
  // Rows that a cluster keeps in its shared memory are read only once, which makes up for some idle multiprocessors.
  const bool kept = parts > 1 && rows.device.isCuda() && !chooseOnGpu(rows, 0).buffered.empty();
  const int64_t tolerated = kept && rows.device.runsClustersOf(2) ? 8 * largestClusterOf(rows.device)
                            : rows.inner && rows.device.isCuda()  ? 1
                                                                  : 4;
  if (rows.length > kLongestRow || (parts > tolerated && rows.length > (rows.inner ? 32768 : 512))) {
    return refuse("its {} rows of {} are too few and too long to finish in one kernel", rows.rows, rows.length);
  }
  return acceptsLayouts(problem, rows.accesses);
}

Schedule scheduleNormalization(const Problem& problem) {
  const RowProblem rows(problem, rowAxesOf(problem));
  LoopKernel kernel = kernelFor(problem.space());
  kernel.stages = stagesWhere(kernel.space, rows.reduced, true);
  kernel.crossing_stages = stagesWhere(kernel.space, rows.reduced, false);
  const bool crosses = !kernel.crossing_stages.empty();
  if (!crosses && hasTransposedRows(problem, rows.reduced))
    return scheduleTransposedRows(std::move(kernel), problem, rows.reduced);
  if (!crosses && hasShortRows(rows)) return scheduleShortRows(std::move(kernel), rows);
  NormalizationParams params =
      problem.device.isCuda() ? chooseOnGpu(rows, std::ssize(kernel.crossing_stages)) : chooseOnCpu(rows);
  if (crosses && !problem.device.isCuda())
    params.rows.row_blocks = std::clamp<int64_t>(rows.rows * rows.length / pointsPerTask(rows.accesses), 1,
                                                 std::max<int64_t>(2 * problem.device.processors, rows.rows / 4096));
  params.rows.skewed = !crosses;
  applyRows(kernel, rows, params.rows);
  kernel.buffered = params.buffered;
  if (crosses && problem.device.isCuda()) kernel.prefetched = streamsToPrefetch(rows, params.rows);
  const std::string_view place = params.rows.persistent    ? "registers"
                                 : params.buffered.empty() ? "the cache"
                                                           : "shared memory";
  Schedule schedule{format("{} {}, rows in {}", params.rows.inner ? "inner" : "outer", kernel.domain, place)};
  if (kernel.cluster > 1) schedule.parameters += format(", clusters of {}", kernel.cluster);
  if (!crosses) {
    schedule.steps = {std::move(kernel)};
    return schedule;
  }
  LoopKernel combine = splitOffCombine(kernel, rows, kernel.crossing_stages);
  schedule.steps = {std::move(kernel), std::move(combine)};
  return schedule;
}

}  // namespace braze
