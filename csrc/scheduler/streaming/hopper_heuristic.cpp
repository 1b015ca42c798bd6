// Lists the shapes that the Hopper streaming loop can take, drops the illegal, and estimates the time of the rest.
#include <algorithm>
#include <cmath>

#include "braze/scheduler/matmul/gpu_candidates.h"
#include "braze/scheduler/streaming/params.h"

namespace braze {
namespace {

constexpr int64_t kMostKeptDepth = 256;

// As PanelledTile lays it out.
int64_t tileBytes(bool k_major, int64_t lines, int64_t depth) {
  return 2 * (k_major ? lines * roundUp(depth, 64) : depth * roundUp(lines, 64));
}

class Candidate {
 public:
  Candidate(const ChainSizes& sizes, const HopperStreamingParams& loop, int64_t chunk, int64_t columns,
            const DeviceInfo& device, const GpuModel& model)
      : sizes_(sizes), loop_(loop), params_{{}, 64 * loop.consumers, columns, chunk}, device_(device), model_(model) {
    params_.depth = keepsRows() ? roundUp(sizes.depth, 16) : 64;
    layOut();
  }

  bool isLegal() const {
    if (!device_.runsClustersOf(loop_.multicast * loop_.split)) return false;
    if (width() > 256 || registers() > mostRegisters() || loop_.key_stages < (keepsRows() ? 2 : 3)) return false;
    // A single wgmma must fit the registers that the kernel starts with.
    const bool starts_small = (loop_.consumers + 1) * loop_.resident_blocks > 3;
    if (params_.shared_bytes > mostBytes() || (starts_small && std::max(width(), columns()) > 192)) return false;
    if (params_.chunk >= 2 * roundUp(sizes_.keys.extent, 64)) return false;
    if (loop_.multicast > 1) return !sizes_.banded && sizes_.rows.extent > params_.tile_rows;
    return loop_.split == 1 || (sizes_.tilesOf(params_) * loop_.split <= 4 * slots() &&
                                loop_.split <= ceilDiv(sizes_.keys.extent, params_.chunk));
  }

  StreamingParams complete() const {
    StreamingParams params = params_;
    params.loop = loop_;
    params.blocks = loop_.split > 1 ? work() : std::min(work(), slots());
    params.estimated_microseconds = cycles() / GpuModel::kCyclesPerMicrosecond;
    return params;
  }

 private:
  // What the consumers are given once the producer has let go of its own.
  int64_t mostRegisters() const { return loop_.consumers == 3 ? 160 : loop_.resident_blocks > 1 ? 216 : 232; }
  // The system keeps 1 KiB for each block.
  int64_t mostBytes() const { return sharedBytesFor(device_, loop_.resident_blocks); }
  bool keepsRows() const { return sizes_.depth <= kMostKeptDepth; }
  int64_t width() const { return params_.chunk * sizes_.keys.operands; }
  int64_t columns() const { return sizes_.hasOuter() ? params_.tile_columns : 0; }
  int64_t rowBytes() const { return tileBytes(sizes_.rows.k_major, params_.tile_rows, params_.depth); }
  int64_t keyBytes() const {
    return tileBytes(sizes_.keys.k_major, width(), params_.depth) + (keepsRows() ? 0 : rowBytes());
  }
  int64_t valueBytes() const { return tileBytes(sizes_.values.k_major, columns(), params_.chunk); }

  int64_t registers() const {
    // Each load of a last, partial chunk has a mask too.
    const int64_t loaded = sizes_.loaded_words * params_.chunk / 64 * (sizes_.keys.extent % params_.chunk == 0 ? 1 : 3);

    return width() / 2 + (sizes_.hasOuter() ? params_.chunk / 4 + columns() / 2 : 0) + loaded + 4 * sizes_.state_words +
           28 + (sizes_.fold_work > 10 ? 12 : 0);
  }

  void layOut() {
    constexpr int64_t kMostStages = 6;
    // After a split the stores' latency is not hidden, and for few of them the direct way is shorter.
    loop_.stages_outputs = columns() > (loop_.split > 1 ? 64 : 32);
    const int64_t staging = loop_.stages_outputs ? loop_.consumers * kStagingBytes : 0;
    const auto used = [&] {
      return loop_.row_buffers * rowBytes() + loop_.key_stages * keyBytes() + loop_.value_stages * valueBytes() +
             staging;
    };
    const auto grow = [&](int64_t& count, int64_t bytes) {
      if (used() + bytes + kBarrierBytes <= mostBytes()) ++count;
    };
    loop_.row_buffers = keepsRows() ? 1 : 0;
    loop_.value_stages = sizes_.hasOuter() ? 2 : 0;
    for (int64_t stage = 1; stage <= kMostStages; ++stage) {
      grow(loop_.key_stages, keyBytes());
      if (stage == 2 && keepsRows() && loop_.split == 1) grow(loop_.row_buffers, rowBytes());
      if (stage > 2 && keepsRows() && sizes_.hasOuter()) grow(loop_.value_stages, valueBytes());
    }
    // The parts of a split meet in the rings' memory, and must leave the staging buffers alone.
    const int64_t joined = loop_.split > 1 ? params_.tile_rows * (columns() + sizes_.state_words + 2) * 4 : 0;
    loop_.barrier_start = used();
    params_.shared_bytes = joined > used() - staging ? INT32_MAX : used() + kBarrierBytes;
  }

  int64_t work() const {
    return sizes_.batches * roundUp(ceilDiv(sizes_.rows.extent, params_.tile_rows), loop_.multicast) *
           ceilDiv(sizes_.values.extent, params_.tile_columns) * loop_.split;
  }

  int64_t slots() const { return clusteredProcessors(device_, loop_.multicast * loop_.split) * loop_.resident_blocks; }

  // For one chunk of each of the blocks that are `together` on a multiprocessor.
  double chunkCycles(double together) const {
    const double elements = real(params_.tile_rows * params_.chunk);
    const int64_t steps = ceilDiv(sizes_.depth, params_.depth);
    const int64_t depth = steps * params_.depth;
    // Each 64 rows read all of the keys again from shared memory.
    const double inner = std::max(real(params_.tile_rows * width() * depth) / GpuModel::kProductsPerCycle,
                                  real(loop_.consumers * (64 + width()) * depth * 2) / GpuModel::kSharedBytesPerCycle);
    const double outer =
        sizes_.hasOuter() ? elements * std::max(real(columns()), model_.stream_narrowest) / GpuModel::kProductsPerCycle
                          : 0;
    const double rescaling = sizes_.softmax ? real(params_.tile_rows * columns()) * model_.stream_rescaling : 0;
    const double folding = model_.overlapped((elements * sizes_.fold_work + rescaling) / model_.stream_fold_rate,
                                             elements * sizes_.special_work / model_.stream_special_rate);
    const double unhidden = keepsRows() ? model_.stream_unhidden : model_.stream_unhidden_deep;
    const double busy = together * (std::max(inner + outer, folding) + unhidden * std::min(inner + outer, folding) +
                                    model_.stream_chunk + real(steps - 1) * model_.stream_step);
    // One consumer's own inner product and fold follow each other.
    const double alone = (inner + std::max(folding, outer)) / real(loop_.consumers) * model_.stream_alone +
                         model_.stream_latency + (sizes_.softmax ? model_.stream_softmax : 0);
    // Rows that straddle cache lines take more of them.
    const auto weighed = [&](const MatmulSizes::Side& side, int64_t bytes) {
      return real(bytes) * (side.on_cache_lines ? 1 : 1 + model_.stream_straddling);
    };
    const int64_t streamed_rows = keepsRows() ? 0 : rowBytes();
    const double loaded =
        real(steps) * (weighed(sizes_.keys, keyBytes() - streamed_rows) + weighed(sizes_.rows, streamed_rows)) +
        weighed(sizes_.values, valueBytes());
    const double fetched = loaded / real(loop_.multicast) + elements * real(sizes_.fold_bytes);
    const double fetching = std::max(fetched * real(std::min(work(), slots())) / model_.stream_l2_rate,
                                     together * loaded / model_.stream_block_rate);
    // The call that reports a bad index makes the assembler wait for each wgmma by itself.
    return model_.overlapped(model_.overlapped(busy, alone) * (sizes_.checks_indices ? 1.6 : 1), fetching) *
           (loop_.multicast > 1 && !keepsRows() ? 1 + model_.stream_lockstep : 1);
  }

  double cycles() const {
    const double together = real(std::min(loop_.resident_blocks, ceilDiv(work() * loop_.resident_blocks, slots())));
    const double sums = real(params_.tile_rows * columns());
    const double ending =
        model_.stream_tile + sums * (model_.tma_store + sizes_.epilogue_work) / model_.stream_store_rate +
        (loop_.row_buffers == 1 ? model_.stream_filling : 0) +
        real(loop_.row_buffers > 0 ? rowBytes() : 0) / model_.stream_row_rate +
        (loop_.split > 1
             ? model_.stream_split + real(loop_.split) * model_.stream_part + sums / model_.stream_split_rate
             : 0);
    const double edges = sizes_.banded                             ? real(ceilDiv(params_.tile_rows, params_.chunk))
                         : sizes_.keys.extent % params_.chunk != 0 ? 1
                                                                   : 0;
    const double masking = edges * real(params_.tile_rows * params_.chunk) *
                           (model_.stream_edge + real(sizes_.loaded_words) / 4) / model_.stream_fold_rate;
    const double chunks = sizes_.chunksOf(params_);
    const double tile =
        (loop_.split > 1 ? std::ceil(chunks / real(loop_.split)) : chunks) * chunkCycles(together) + masking + ending;
    // Under a mask the longest tile may be twice the mean, and many waves even out.
    const double waves = sizes_.banded
                             ? std::max(real(work()) / real(slots()) + 0.4, std::min(2.0, 1 / sizes_.band_share))
                             : real(ceilDiv(work(), slots()));
    const double copying = model_.copyingCycles(sizes_.misalignedBytes());
    return copying + model_.stream_launch + model_.overlapped(waves * tile, model_.movingCycles(sizes_.bytes)) +
           (loop_.multicast > 1 ? model_.multicast : 0);
  }

  const ChainSizes& sizes_;
  HopperStreamingParams loop_;
  StreamingParams params_;
  const DeviceInfo& device_;
  const GpuModel& model_;
};

}  // namespace

std::vector<StreamingParams> listHopperStreams(const ChainSizes& sizes, const DeviceInfo& device,
                                               const GpuModel& model) {
  std::vector<StreamingParams> candidates;
  for (const int64_t columns : {16, 32, 64, 128, 192, 256}) {
    if (columns < std::min<int64_t>(sizes.values.extent, 128)) continue;
    for (const auto& [consumers, resident] : {std::pair{2, 1}, {3, 1}, {1, 2}, {1, 1}}) {
      for (const int64_t chunk : {256, 192, 128, 64}) {
        for (const auto& [multicast, split] : {std::pair{1, 1}, {2, 1}, {1, 2}, {1, 3}, {1, 4}, {1, 6}, {1, 8}}) {
          const Candidate candidate(sizes, {consumers, resident, multicast, split}, chunk, columns, device, model);
          if (candidate.isLegal()) candidates.push_back(candidate.complete());
        }
      }
    }
    if (columns >= sizes.values.extent) break;
  }
  return candidates;
}

}  // namespace braze
