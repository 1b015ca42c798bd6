// Lists the shapes that the Hopper main loop can take, drops the illegal, and estimates the time of the rest.
#include <algorithm>
#include <tuple>

#include "braze/scheduler/matmul/gpu_candidates.h"

namespace braze {
namespace {

constexpr int64_t kStepK = 64;
constexpr int64_t kLineBytes = 2 * kStepK;
constexpr int64_t kShortBytes = int64_t{48} << 20;

class Candidate {
 public:
  Candidate(const MatmulSizes& sizes, bool swapped, HopperParams shape, const DeviceInfo& device, const GpuModel& model)
      : sizes_(sizes),
        rows_(sizes.rows(swapped)),
        columns_(sizes.columns(swapped)),
        swapped_(swapped),
        shape_(shape),
        device_(device),
        model_(model) {}

  int64_t tiles() const {
    const int64_t classes = shape_.skewed ? 8 : 1;
    return sizes_.batches * classes * roundUp(ceilDiv(rows_.extent, shape_.tile_rows * classes), shape_.multicast) *
           ceilDiv(columns_.extent, shape_.tile_columns);
  }

  bool isLegal() const {
    if (!device_.runsClustersOf(shape_.multicast * shape_.split_k)) return false;
    const int64_t slabs = shape_.tile_rows / (shape_.ping_pong ? 64 : 128) * rows_.operands;
    // With 192 registers of sums there is room for only a light epilogue.
    const bool light = sizes_.epilogue_bytes == 0 && sizes_.epilogue_work <= 16 && shape_.split_k == 1;
    if (slabs > 3 || width() > 256 || slabs * width() > (light ? 384 : 256) ||
        stagesIn(device_.shared_memory_per_block, 2) < 4)
      return false;
    if (shape_.tile_columns < 64 && (!columns_.k_major || columns_.operands > 1 || shape_.multicast > 1)) return false;
    // The columns are read as much earlier as the rows, which only their outer coordinate allows.
    if (shape_.skewed &&
        (!rows_.may_skew || columns_.k_major || shape_.split_k > 1 || rows_.extent < 4 * shape_.tile_rows))
      return false;
    if (shape_.multicast > 1) return rows_.extent > shape_.tile_rows;
    return shape_.split_k == 1 || (tiles() * shape_.split_k <= clusteredProcessors(device_, shape_.split_k) &&
                                   ceilDiv(sizes_.k, kStepK) >= 2 * shape_.split_k);
  }

  MatmulParams complete(int64_t parts, bool may_halve = true) const {
    HopperParams params = shape_;
    const int64_t work = tiles() * params.split_k * parts;
    const int64_t slots = device_.processors / params.multicast * params.multicast;
    params.consumers = params.ping_pong && work <= slots ? 1 : 2;
    const int64_t half = sharedBytesFor(device_, 2);
    // It takes deep rings to keep the memory busy, so only small tiles can spare half, and only a short kernel gains.
    if (params.consumers == 1 && stagesIn(half, 1) >= 8 && sizes_.bytes() < kShortBytes) params.resident_blocks = 2;
    params.stages = stagesIn(params.resident_blocks > 1 ? half : device_.shared_memory_per_block, params.consumers);
    params.shared_bytes = params.stages * stageBytes() + fixedBytes(params.consumers);
    params.blocks = std::min(work, slots);
    params.half_tail = may_halve && params.tile_columns == 256 && work > slots && work < 16 * slots &&
                       work % slots > 0 && 2 * (work % slots) <= slots;
    // The copy engine reads only aligned rows. Two copies share a launch.
    const bool pads[] = {!rows_.aligned && !params.skewed, !columns_.aligned};
    const int64_t copied = (pads[0] ? rows_.bytes : 0) + (pads[1] ? columns_.bytes : 0);
    const double copying = model_.copyingCycles(copied);
    return {swapped_,
            params,
            parts,
            {pads[swapped_ ? 1 : 0], pads[swapped_ ? 0 : 1]},
            (copying + cyclesOf(params, parts)) / GpuModel::kCyclesPerMicrosecond};
  }

 private:
  int64_t height() const { return shape_.tile_rows * rows_.operands; }
  int64_t width() const { return shape_.tile_columns * columns_.operands; }
  int64_t stageBytes() const { return (height() + width()) * kLineBytes; }
  int64_t fixedBytes(int64_t consumers) const {
    return kBarrierBytes + (shape_.tile_columns >= 64 ? consumers * kStagingBytes : 0);
  }
  int64_t stagesIn(int64_t bytes, int64_t consumers) const {
    return std::min<int64_t>(12, (bytes - fixedBytes(consumers)) / stageBytes());
  }

  double stepCycles(const HopperParams& params) const {
    double issuing = 0;
    double fetched = 0;
    for (const auto& [side, tile, sharers] :
         {std::tuple{&rows_, params.tile_rows, int64_t{1}}, {&columns_, params.tile_columns, params.multicast}}) {
      const double lines = real(tile * side->operands) / real(sharers);
      const double inside = std::min(1.0, real(side->extent) / real(tile));
      const bool in_place = side->aligned || (side == &rows_ && params.skewed);
      const double straddles = in_place && !side->on_cache_lines ? inside : 0;
      issuing += lines * (model_.line + straddles * model_.straddling_line + (1 - inside) * model_.outside_line);
      fetched += lines * kLineBytes * (inside + straddles * model_.straddling);
    }
    // Each 64 rows read all of the columns again from shared memory, and the copy engine writes it all once.
    const double shared =
        real(height() / 64 * (64 + width()) + (height() + width()) / 2) * kLineBytes / GpuModel::kSharedBytesPerCycle;
    const double multiplying =
        std::max({real(height() * width() * kStepK) / GpuModel::kProductsPerCycle, shared, model_.least_step});
    return model_.overlapped(multiplying,
                             std::max({issuing, fetched * real(params.blocks) / model_.l2_rate,
                                       model_.latency / real(stagesIn(device_.shared_memory_per_block, 2) - 1)}));
  }

  double epilogueCycles(int64_t parts) const {
    const bool staged = parts == 1 && swapped_ == sizes_.output_along_m && shape_.tile_columns >= 64 &&
                        sizes_.output_element_bytes == 2;
    const double storing = !staged ? model_.direct_store : sizes_.output_aligned ? model_.tma_store : model_.hand_store;
    const double work = storing + (parts == 1 ? sizes_.epilogue_work : 0);
    return model_.tile + real(shape_.tile_rows * shape_.tile_columns) * work /
                             (shape_.ping_pong ? model_.ping_pong_rate : model_.cooperative_rate);
  }

  double cyclesOf(const HopperParams& params, int64_t parts) const {
    const double main_loop = stepCycles(params) * real(ceilDiv(ceilDiv(sizes_.k, kStepK), params.split_k * parts));
    const double epilogue = epilogueCycles(parts);
    const double waves = real(ceilDiv(tiles() * params.split_k * parts, params.blocks)) - (params.half_tail ? 0.45 : 0);
    const double steady = params.ping_pong ? std::max(main_loop, (main_loop + epilogue) / 2) +
                                                 model_.interference * std::min(main_loop, epilogue)
                                           : main_loop + epilogue;
    const double joining =
        params.split_k > 1 ? model_.split + real(height() * width() * params.split_k) / model_.split_rate : 0;
    return model_.launch + model_.overlapped((waves - 1) * steady + main_loop, model_.movingCycles(sizes_.bytes())) +
           epilogue + joining + (params.multicast > 1 ? model_.multicast : 0) + model_.combiningCycles(sizes_, parts);
  }

  const MatmulSizes& sizes_;
  const MatmulSizes::Side& rows_;
  const MatmulSizes::Side& columns_;
  bool swapped_;
  HopperParams shape_;
  const DeviceInfo& device_;
  const GpuModel& model_;
};

}  // namespace

std::optional<MatmulParams> hopperCandidateOf(const MatmulSizes& sizes, const HopperParams& shape,
                                              const DeviceInfo& device, const GpuModel& model) {
  const Candidate candidate(sizes, false, shape, device, model);
  return candidate.isLegal() ? std::optional(candidate.complete(1, false)) : std::nullopt;
}

std::vector<MatmulParams> listHopperCandidates(const MatmulSizes& sizes, const DeviceInfo& device,
                                               const GpuModel& model) {
  if (sizes.sides[0].prologue_work > 0 || sizes.sides[1].prologue_work > 0) return {};
  std::vector<MatmulParams> candidates;
  for (const bool swapped : {false, true}) {
    for (const auto& [rows, ping_pong] : {std::pair{128, false}, {256, false}, {64, true}, {128, true}}) {
      for (const int64_t columns : {256, 192, 128, 64, 32, 16}) {
        for (const auto& [multicast, split_k] : {std::pair{1, 1}, {2, 1}, {1, 2}, {1, 3}, {1, 4}}) {
          const Candidate skewed(sizes, swapped, {rows, columns, ping_pong, multicast, split_k, false, true}, device,
                                 model);
          if (sizes.rows(swapped).may_skew && skewed.isLegal()) candidates.push_back(skewed.complete(1));
          const Candidate candidate(sizes, swapped, {rows, columns, ping_pong, multicast, split_k}, device, model);
          if (!candidate.isLegal()) continue;
          const int64_t slots = split_k > 1 ? 0 : device.processors / multicast * multicast;
          for (const int64_t parts : partCounts(sizes, candidate.tiles(), slots, ceilDiv(sizes.k, kStepK)))
            candidates.push_back(candidate.complete(parts));
        }
      }
    }
  }
  return candidates;
}

}  // namespace braze
