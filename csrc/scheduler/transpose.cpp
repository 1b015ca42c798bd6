// Schedules pointwise segments whose inputs and outputs disagree on the inner axis. A block takes a tile: it
// copies the disagreeing inputs to shared memory along their own inner axis, and then works along the outputs'.
#include "braze/base/containers.h"
#include "braze/scheduler/loops.h"

namespace braze {
namespace {

constexpr int64_t kTile = 64;
// Four tiles of floats, which fit on every GPU.
constexpr int64_t kMostStagedBytesPerPoint = 16;

// In elements. A CPU's tile stays in the second-level cache, and is worth a thread.
constexpr int64_t kLongestCpuRun = 1024;
constexpr int64_t kLeastCpuTile = 32768;

struct TileAxes {
  // The variables that are contiguous in the transposed inputs, those that are in the outputs, and the others.
  std::vector<int> rows;
  std::vector<int> columns;
  std::vector<int> batch;
  std::vector<int> uses;
};

// The least inner axis of an input that is worth a tile. Without one, each of its values would be a sweep of its own
// over the whole input, which is cheap only while that stays in a GPU's cache.
int64_t shortestRowsOf(const Problem& problem, const Accesses& accesses) {
  constexpr int64_t kCachedPoints = int64_t{4} << 20;
  // A CPU picks the values of a shorter one out of whole vectors.
  if (!problem.device.isCuda()) return std::max<int64_t>(longestSpacedStep(accesses.lanes()), 4) + 1;
  return problem.space().extentOf(problem.space().variables) > kCachedPoints ? 3 : kTile / 4;
}

TileAxes tileAxesOf(const IterationSpace& space, const Accesses& accesses, const std::vector<Access>& transposed) {
  const int inner = accesses.innermostOf(transposed[0]);
  TileAxes axes;
  axes.rows = accesses.contiguousRun(transposed[0], {accesses.innermost()});
  axes.columns = accesses.contiguousRun(accesses.streams()[0], axes.rows);
  axes.batch = filter(accesses.ordered(space.variables), [&](int variable) {
    return !contains(axes.rows, variable) && !contains(axes.columns, variable);
  });
  int64_t bytes = 0;
  for (const Access& access : transposed) {
    if (accesses.innermostOf(access) != inner) continue;
    bytes += std::max<int64_t>(4, sizeOf(space.uses[access.use].tensor->dtype()));
    if (bytes <= kMostStagedBytesPerPoint) axes.uses.push_back(access.use);
  }
  return axes;
}

struct Tile {
  int64_t height;
  int64_t width;
  int64_t lanes;
};

Tile tileOnGpu(const Problem& problem, const Accesses& accesses, const TileAxes& axes) {
  // Small blocks keep memory in better order.
  constexpr int64_t kPoints = kTile * kTile / 2;
  constexpr int64_t kCachedBytes = int64_t{16} << 20;
  constexpr int64_t kTinyBytes = int64_t{256} << 10;
  const IterationSpace& space = problem.space();
  const Access& store = accesses.streams()[0];
  int64_t lanes = std::min<int64_t>(accesses.lanes(), store.bytes < kCachedBytes ? 4 : 8);
  // A misaligned vector is stored lane by lane, so a warp's lanes should be neighbours.
  if (store.bytes > kTinyBytes) lanes = accesses.alignedLanes(store, axes.columns, lanes);
  const int64_t height = space.extentOf(axes.columns) == kTile / 4
                             ? 2 * kTile
                             : std::clamp<int64_t>(powerOfTwoAbove(space.extentOf(axes.rows)), 8, kTile);
  return {height, kPoints / height, lanes};
}

// A CPU's prefetcher needs long runs.
Tile tileOnCpu(const Problem& problem, const Accesses& accesses, const TileAxes& axes) {
  const int64_t width = kLongestCpuRun / std::ssize(axes.uses);
  return {std::clamp(kLeastCpuTile / problem.space().extentOf(axes.columns), kTile, width), width, accesses.lanes()};
}

// Spreads a tile over a block, with vectors along `along`. A warp covers `vectors_per_warp` of them in each of its
// rows.
void spreadTile(LoopDomain& domain, LoopDomain::Axis across, LoopDomain::Axis along, int64_t lanes,
                int64_t vectors_per_warp) {
  const auto [vectors, lane] = domain.split(along, lanes);
  const auto [groups, near] = domain.split(vectors, std::min(vectors_per_warp, domain[vectors].extent));
  const auto [round, row] = domain.split(across, kBlockThreads / domain[vectors].extent);
  domain.parallelize(round, ParallelType::Unroll);
  domain.parallelize(groups, ParallelType::TIDx);
  domain.parallelize(row, ParallelType::TIDx);
  domain.parallelize(near, ParallelType::TIDx);
  domain.parallelize(lane, ParallelType::Vectorize);
}

void stageOnGpu(LoopKernel& kernel, LoopDomain::Axis row, LoopDomain::Axis column, int64_t lanes) {
  // The padding spreads a column over the banks, and keeps rows aligned for vectors.
  const int64_t pitch = kernel.domain[column].extent + lanes;
  const LoopKernel::Slots slots{{{row, pitch}, {column, 1}}, kernel.domain[row].extent * pitch};
  kernel.staging = {kernel.domain, slots, slots};
  // While copying, a warp takes few vectors from each of many rows, which spreads its stores over the banks.
  spreadTile(kernel.staging->domain, column, row, lanes, std::max<int64_t>(4, 16 / lanes));
  spreadTile(kernel.domain, row, column, lanes, kBlockThreads);
}

// The buffer is a list of squares, each followed by a spare vector. They are transposed in registers between the copy
// and the work.
void stageOnCpu(LoopKernel& kernel, LoopDomain::Axis row, LoopDomain::Axis column, int64_t lanes) {
  const LoopDomain::Halves rows = kernel.domain.split(row, lanes);
  const LoopDomain::Halves columns = kernel.domain.split(column, lanes);
  const int64_t square = lanes * (lanes + 1);
  const int64_t band = kernel.domain[columns.outer].extent * square;
  const auto walk = [&](LoopDomain& domain, LoopDomain::Halves across, LoopDomain::Halves along) {
    for (const LoopDomain::Axis axis : {across.outer, across.inner, along.outer})
      domain.parallelize(axis, ParallelType::Serial);
    domain.parallelize(along.inner, ParallelType::Vectorize);
    return LoopKernel::Slots{{{rows.outer, band}, {columns.outer, square}, {across.inner, lanes}, {along.inner, 1}},
                             domain[rows.outer].extent * band};
  };
  kernel.staging = {kernel.domain};
  kernel.staging->copying = walk(kernel.staging->domain, columns, rows);
  kernel.staging->working = walk(kernel.domain, rows, columns);
}

}  // namespace

Verdict acceptsTranspose(const Problem& problem) {
  if (!problem.segment.matmuls().empty() || !problem.segment.reductions().empty())
    return refuse("it has a matmul or a reduction");
  if (Verdict refusal = acceptsGenerated(problem)) return refusal;
  const IterationSpace& space = problem.space();
  const Accesses accesses(problem);
  const int64_t shortest_rows = shortestRowsOf(problem, accesses);
  const std::vector<Access> transposed = accesses.transposed(shortest_rows);
  if (transposed.empty()) return refuse("its tensors agree on the inner axis");
  if (anyOf(transposed, [](const Access& access) { return access.is_store; }))
    return refuse("its outputs disagree on the inner axis");
  if (!space.indirections.empty()) return refuse("it gathers");
  const TileAxes axes = tileAxesOf(space, accesses, transposed);
  if (space.extentOf(axes.rows) < shortest_rows || space.extentOf(axes.columns) < kTile / 4)
    return refuse("an inner axis is too short for a tile");
  return accept();
}

Schedule scheduleTranspose(const Problem& problem) {
  const Accesses accesses(problem);
  const TileAxes axes = tileAxesOf(problem.space(), accesses, accesses.transposed(shortestRowsOf(problem, accesses)));
  LoopKernel kernel = kernelFor(problem.space());
  LoopDomain& domain = kernel.domain;
  const bool on_gpu = problem.device.isCuda();
  const auto [height, width, lanes] = (on_gpu ? tileOnGpu : tileOnCpu)(problem, accesses, axes);
  const auto cut = [&, lanes = lanes](const std::vector<int>& variables, int64_t size) {
    const LoopDomain::Axis axis = accesses.flatten(domain, variables);
    const int64_t extent = domain[axis].extent;
    return on_gpu ? domain.split(axis, size) : domain.splitBySize(axis, evenTile(extent, size, lanes));
  };
  const auto [row_tile, tile_row] = cut(axes.rows, height);
  const auto [column_tile, tile_column] = cut(axes.columns, width);
  if (!axes.batch.empty()) domain.parallelize(accesses.flatten(domain, axes.batch), ParallelType::BIDx);
  domain.parallelize(row_tile, ParallelType::BIDx);
  domain.parallelize(column_tile, ParallelType::BIDx);
  (on_gpu ? stageOnGpu : stageOnCpu)(kernel, tile_row, tile_column, lanes);
  kernel.staging->loads = axes.uses;
  const std::string tile = on_gpu ? format("{} x {}", height, width) : format("squares of {}", lanes);
  return {format("tiles of {}, {}", tile, domain), {std::move(kernel)}};
}

}  // namespace braze
