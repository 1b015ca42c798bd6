// The ways in which a GPU can run a matmul, and what limits them.
#pragma once

#include <optional>

#include "braze/scheduler/matmul/gpu_model.h"

namespace braze {

// Shared memory of the Hopper main loops.
constexpr int64_t kBarrierBytes = 256;
// Two buffers of 16 x 64 values for each of a consumer's 4 warps.
constexpr int64_t kStagingBytes = int64_t{16} << 10;

// Of a multiprocessor's shared memory, the system keeps this much for each block.
constexpr int64_t kReservedSharedBytes = 1024;

// What each of so many resident blocks may take, and how many blocks that take so much can be resident.
inline int64_t sharedBytesFor(const DeviceInfo& device, int64_t resident_blocks) {
  return (device.shared_memory_per_block + kReservedSharedBytes) / resident_blocks - kReservedSharedBytes;
}
inline int64_t residentBlocksFor(const DeviceInfo& device, int64_t shared_bytes) {
  return (device.shared_memory_per_block + kReservedSharedBytes) / (shared_bytes + kReservedSharedBytes);
}

// A cluster does not span two of the chip's partitions, so large ones cannot use every multiprocessor. The device
// must run clusters of this size.
inline int64_t clusteredProcessors(const DeviceInfo& device, int64_t cluster) {
  if (cluster > 1 && device.resident_clusters) return (*device.resident_clusters)[cluster - 1] * cluster;
  const int64_t percent = cluster <= 2                   ? 100
                          : cluster == 4 || cluster == 8 ? 91
                          : cluster == 3                 ? 89
                          : cluster == 5                 ? 84
                                                         : 80;
  return std::max<int64_t>(device.processors * percent / 100 / cluster, 1) * cluster;
}

// As SharedTile lays out one operand of the tiled main loops.
inline int64_t sharedTileBytes(DataType dtype, bool k_major, int64_t positions, int64_t depth) {
  const int64_t padding = (sizeOf(dtype) == 4 && k_major) || sizeOf(dtype) == 8 ? 4 : 8;
  return (k_major ? positions * (depth + padding) : depth * (positions + padding)) * sizeOf(dtype);
}

// The counts of parts that are worth ranking: 1, and some that fill `slots` once or less.
inline std::vector<int64_t> partCounts(const MatmulSizes& sizes, int64_t tiles, int64_t slots, int64_t steps) {
  std::vector<int64_t> counts{1};
  const int64_t most = std::min(slots / tiles, steps / 3);
  for (int64_t parts = most; sizes.products() == 1 && parts > 1 && 2 * parts + 1 >= most; parts /= 2)
    counts.push_back(parts);
  return counts;
}

// Each candidate is valid for these sizes, and has its estimate. The list does not depend on the model's constants.
std::vector<MatmulParams> listHopperCandidates(const MatmulSizes& sizes, const DeviceInfo& device,
                                               const GpuModel& model);
// One shape, unswapped and with whole tiles, if it is legal.
std::optional<MatmulParams> hopperCandidateOf(const MatmulSizes& sizes, const HopperParams& shape,
                                              const DeviceInfo& device, const GpuModel& model);
std::vector<MatmulParams> listTiledCandidates(const MatmulSizes& sizes, const DeviceInfo& device,
                                              const GpuModel& model);
std::vector<MatmulParams> listDirectCandidates(const MatmulSizes& sizes, const DeviceInfo& device,
                                               const GpuModel& model);
std::vector<MatmulParams> listGpuCandidates(const MatmulSizes& sizes, const DeviceInfo& device, bool with_wgmma,
                                            const GpuModel& model = {});

}  // namespace braze
