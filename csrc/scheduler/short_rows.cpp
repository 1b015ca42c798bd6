#include "braze/scheduler/short_rows.h"

#include "braze/base/containers.h"
#include "braze/scheduler/cost.h"

namespace braze {

bool hasShortRows(const RowProblem& rows) {
  // A row is unrolled in full.
  constexpr double kMostWork = 3000;
  constexpr size_t kMostBuffers = 4;
  const int64_t lanes = rows.accesses.lanes();
  const std::vector<Access>& streams = rows.accesses.streams();
  const std::vector<int> order = rows.accesses.ordered(rows.space.variables);
  const Index dense = IndexSpace(rows.space.indices)
                          .offsetOf(mapped(order, Index::ofAtom), contiguousStrides(rows.space.shapeOf(order)));
  const bool rows_outermost =
      concatenated(rows.accesses.ordered(~rows.reduced), rows.accesses.ordered(rows.reduced)) == order;
  return rows.device.isCuda() && rows.inner && rows_outermost && rows.length % lanes != 0 &&
         !fitsHalfVectors(rows.length, lanes) && rows.length < 8 * lanes &&
         rows.rows >= kBlockThreads * rows.device.processors && rows.space.indirections.empty() &&
         streams.size() <= kMostBuffers &&
         workPerPoint(rows.space) * static_cast<double>(std::min<int64_t>(rows.length, 32)) < kMostWork &&
         allOf(streams, [&](const Access& access) {
           return access.offset.terms == dense.terms && rows.space.uses[access.use].conditions.empty();
         });
}

Schedule scheduleShortRows(LoopKernel kernel, const RowProblem& rows) {
  constexpr int64_t kMostPerThread = 32;
  const Accesses& accesses = rows.accesses;
  const int64_t lanes = accesses.lanes();
  const int64_t row_threads = powerOfTwoAbove(ceilDiv(rows.length, kMostPerThread));
  const int64_t tile_rows = kBlockThreads / row_threads * powerOfTwoBelow(3 * lanes / rows.length);
  const int64_t tile = tile_rows * rows.length;
  kernel.reduced = rows.reduced;

  LoopDomain& domain = kernel.domain;
  const LoopDomain::Axis along = accesses.flatten(domain, accesses.ordered(rows.reduced));
  const auto [step, step_thread] = domain.split(along, row_threads);
  const auto [block, tile_row] = domain.split(accesses.flatten(domain, accesses.ordered(~rows.reduced)), tile_rows);
  const auto [row_unrolled, row_thread] = domain.split(tile_row, kBlockThreads / row_threads);
  domain.parallelize(block, ParallelType::BIDx);
  domain.parallelize(row_unrolled, ParallelType::Unroll);
  domain.parallelize(step, ParallelType::Unroll);
  domain.parallelize(row_thread, ParallelType::TIDx);
  domain.parallelize(step_thread, ParallelType::TIDx);

  LoopKernel::Staging& staging = kernel.staging.emplace(LoopKernel::Staging{});
  const auto [same_block, element] =
      staging.domain.split(accesses.flatten(staging.domain, accesses.ordered(rows.space.variables)), tile);
  const auto [vector, lane] = staging.domain.split(element, lanes);
  const auto [round, thread] = staging.domain.split(vector, kBlockThreads);
  staging.domain.parallelize(same_block, ParallelType::BIDx);
  staging.domain.parallelize(round, ParallelType::Unroll);
  staging.domain.parallelize(thread, ParallelType::TIDx);
  staging.domain.parallelize(lane, ParallelType::Vectorize);
  // Idle threads may read up to a whole round past the tile.
  const int64_t slots = roundUp(tile + row_threads, kBlockThreads * lanes);
  staging.copying = {{{element, 1}}, slots};
  staging.working = {{{tile_row, rows.length}, {along, 1}}, slots};
  for (const Access& access : accesses.streams()) {
    if (!access.is_store) staging.loads.push_back(access.use);
  }
  const auto isStream = [&](int store) {
    return kernel.space.uses[kernel.space.stores[store].use].variables == kernel.space.variables;
  };
  staging.stores = filter(kernel.stores, isStream);
  return {format("inner {}, short rows staged in shared memory", kernel.domain), {std::move(kernel)}};
}

}  // namespace braze
