// Lists the Hopper matmuls whose tile, or cluster of tiles, holds whole rows.
#include "braze/scheduler/matmul/gpu_candidates.h"
#include "braze/scheduler/streaming/params.h"

namespace braze {

std::vector<StreamingParams> listRowEpilogues(const ChainSizes& sizes, const DeviceInfo& device,
                                              const GpuModel& model) {
  MatmulSizes matmul{{sizes.rows, sizes.keys}, sizes.batches, sizes.depth, sizes.dtype};
  matmul.output_aligned = sizes.keys.extent % 8 == 0;

  matmul.epilogue_bytes = std::max<int64_t>(0, (sizes.bytes - matmul.bytes()) / matmul.outputs());
  std::vector<StreamingParams> candidates;
  for (const int64_t columns : {16, 32, 64, 128, 192, 256}) {
    const int64_t blocks = ceilDiv(sizes.keys.extent, columns);
    if (blocks > 1 && (columns < 128 || !device.runsClustersOf(blocks))) continue;
    // Two barriers and two slots of 16 rows for each of the 8 warps.
    const int64_t exchange_bytes = blocks > 1 ? 16 * (8 + 16 * 4 * sizes.state_words) : 0;
    DeviceInfo usable = device;
    usable.processors = static_cast<int>(clusteredProcessors(device, blocks));
    usable.shared_memory_per_block -= exchange_bytes;
    for (const auto& [rows, ping_pong] : {std::pair{128, false}, {64, true}}) {
      matmul.epilogue_work = sizes.fold_work * (ping_pong ? model.stream_row_work : model.stream_row_work_shared);
      for (int64_t multicast = 1; multicast <= (blocks == 1 ? 2 : 1); ++multicast) {
        const std::optional<MatmulParams> found =
            hopperCandidateOf(matmul, {rows, columns, ping_pong, multicast}, usable, model);
        if (!found) continue;
        const auto& loop = std::get<HopperParams>(found->loop);
        const double exchanges =
            blocks > 1
                ? real(sizes.passes * ceilDiv(sizes.batches * ceilDiv(sizes.rows.extent, rows) * blocks, loop.blocks))
                : 0;
        candidates.push_back(
            {RowEpilogueParams{loop, blocks, sizes.state_words}, rows, columns, columns, 64,
             loop.shared_bytes + exchange_bytes, loop.blocks,
             found->estimated_microseconds + exchanges * model.stream_row_exchange / GpuModel::kCyclesPerMicrosecond});
      }
    }
    if (blocks == 1) break;
  }
  return candidates;
}

}  // namespace braze
