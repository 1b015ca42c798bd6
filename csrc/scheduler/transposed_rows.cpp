#include "braze/scheduler/transposed_rows.h"

#include "braze/base/containers.h"

namespace braze {
namespace {

// More would put a warp's copies into the same banks.
constexpr int64_t kMostLanes = 4;

struct RowTile {
  // The variables that are contiguous in the transposed inputs.
  std::vector<int> variables;
  std::vector<int> uses;
  int64_t rows = 0;
  // With padding, which spreads a column over the banks.
  int64_t pitch = 0;
  int64_t lanes = 0;
};

std::optional<RowTile> tileOf(const Problem& problem, const Accesses& accesses, VariableSet reduced) {
  // Small enough for several blocks to share a multiprocessor, so that one loads while another works.
  constexpr int64_t kTileBytes = int64_t{20} << 10;
  constexpr int64_t kSectorBytes = 32;
  constexpr int64_t kMostRows = 256;
  const IterationSpace& space = problem.space();
  const int64_t length = space.extentOf(reduced);
  const std::vector<Access> transposed = accesses.transposed();
  if (allOf(transposed, [&](const Access& access) { return accesses.isSmall(access); })) return std::nullopt;
  const int inner = accesses.innermostOf(transposed[0]);
  const auto suits = [&](const Access& access) { return !access.is_store && accesses.innermostOf(access) == inner; };
  if ((variableBit(accesses.innermost()) & reduced) == 0 || (variableBit(inner) & reduced) != 0 ||
      !allOf(transposed, suits) || !space.indirections.empty())
    return std::nullopt;

  RowTile tile{accesses.contiguousRun(transposed[0], space.variablesIn(reduced))};
  tile.lanes = accesses.alignedLanes(accesses.streams()[0], {accesses.innermost()}, kMostLanes);
  while (space.extents[accesses.innermost()] % tile.lanes != 0) tile.lanes /= 2;
  const int64_t padding = std::max<int64_t>(tile.lanes, 2);
  tile.pitch = roundUp(length, 2 * padding) + padding;
  int64_t row_bytes = 0;
  for (const Access& access : transposed) {
    tile.uses.push_back(access.use);
    row_bytes += tile.pitch * sizeOf(access.tensor->dtype());
  }
  const int64_t least = std::max<int64_t>(8, kSectorBytes / sizeOf(transposed[0].tensor->dtype()));
  const int64_t available = space.extentOf(tile.variables);
  const int64_t to_fill = space.extentOf(space.variables & ~reduced) / (2 * problem.device.processors);
  tile.rows = std::max(least, powerOfTwoBelow(std::min({kMostRows, kTileBytes / row_bytes, available, to_fill})));
  if (available < least || tile.rows * row_bytes > problem.device.shared_memory_per_block * 2 / 5) return std::nullopt;
  return tile;
}

// A warp takes few vectors from each of several columns, which spreads its stores over the banks.
void addCopyingLoops(LoopDomain& domain, LoopDomain::Axis row, LoopDomain::Axis column) {
  constexpr int64_t kInFlight = 8;
  const auto [vectors, lane] = domain.split(row, kMostLanes);
  const auto [groups, near] = domain.split(vectors, std::min<int64_t>(4, domain[vectors].extent));
  const auto [rounds, column_thread] = domain.split(column, kBlockThreads / domain[vectors].extent);
  const auto [round, unrolled] = domain.split(rounds, std::min(kInFlight, powerOfTwoAbove(domain[rounds].extent)));
  domain.parallelize(round, ParallelType::Serial);
  domain.parallelize(unrolled, ParallelType::Unroll);
  domain.parallelize(groups, ParallelType::TIDx);
  domain.parallelize(column_thread, ParallelType::TIDx);
  domain.parallelize(near, ParallelType::TIDx);
  domain.parallelize(lane, ParallelType::Vectorize);
}

// At most a warp shares a row, so no barrier is needed.
void addWorkingLoops(LoopDomain& domain, LoopDomain::Axis row, LoopDomain::Axis column, int64_t lanes) {
  const auto [vectors, lane] = domain.split(column, lanes);
  const int64_t row_threads =
      std::clamp<int64_t>(powerOfTwoBelow(domain[vectors].extent / 4), kBlockThreads / domain[row].extent, 32);
  const auto [step, step_thread] = domain.split(vectors, row_threads);
  const auto [turn, row_thread] = domain.split(row, kBlockThreads / row_threads);
  domain.parallelize(turn, ParallelType::Serial);
  domain.parallelize(step, domain[step].extent * lanes <= 32 ? ParallelType::Unroll : ParallelType::Serial);
  domain.parallelize(row_thread, ParallelType::TIDx);
  domain.parallelize(step_thread, ParallelType::TIDx);
  domain.parallelize(lane, ParallelType::Vectorize);
}

}  // namespace

bool hasTransposedRows(const Problem& problem, VariableSet reduced) {
  return problem.device.isCuda() && tileOf(problem, Accesses::ledByStores(problem), reduced);
}

Schedule scheduleTransposedRows(LoopKernel kernel, const Problem& problem, VariableSet reduced) {
  const Accesses accesses = Accesses::ledByStores(problem);
  const RowTile tile = tileOf(problem, accesses, reduced).value();
  kernel.reduced = reduced;
  LoopDomain& domain = kernel.domain;
  const LoopDomain::Axis column = accesses.flatten(domain, accesses.ordered(reduced));
  const auto [block, row] = domain.split(accesses.flatten(domain, tile.variables), tile.rows);
  const std::vector<int> batch = accesses.ordered(~reduced & ~variableSetOf(tile.variables));
  if (!batch.empty()) domain.parallelize(accesses.flatten(domain, batch), ParallelType::BIDx);
  domain.parallelize(block, ParallelType::BIDx);

  // Idle threads may read up to a whole step past the last row.
  const LoopKernel::Slots slots{{{row, tile.pitch}, {column, 1}}, tile.rows * tile.pitch + 32 * tile.lanes};
  kernel.staging = {domain, slots, slots, tile.uses};
  addCopyingLoops(kernel.staging->domain, row, column);
  addWorkingLoops(domain, row, column, tile.lanes);
  return {format("inner {}, {} rows transposed in shared memory", domain, tile.rows), {std::move(kernel)}};
}

}  // namespace braze
