#pragma once

#include "braze/scheduler/matmul/params.h"

namespace braze {

// For the TMA + wgmma main loop.
struct HopperStreamingParams {
  // Warpgroups, of 64 rows each.
  int64_t consumers = 2;
  // On one multiprocessor.
  int64_t resident_blocks = 1;
  // Blocks that share the loads of their keys and values.
  int64_t multicast = 1;
  // Blocks of a cluster that share a tile's streamed axis.
  int64_t split = 1;

  // With none, the rows come along with each step of the keys.
  int64_t row_buffers = 0;
  int64_t key_stages = 0;
  int64_t value_stages = 0;
  // Whether 16-bit outputs pass through shared memory.
  bool stages_outputs = false;
  int64_t barrier_start = 0;
};

// For the main loop of cp.async and mma.sync, or FMA.
struct TiledStreamingParams {
  bool tf32 = false;
};

struct CpuStreamingParams {
  int64_t lanes = 16;
  // The sums that stay in registers: the rows, and the vectors of the inner and of the outer product.
  int64_t register_rows = 6;
  int64_t key_vectors = 4;
  int64_t value_vectors = 4;
};

// For a chain of several passes, which are the epilogue of the Hopper matmul.
struct RowEpilogueParams {
  HopperParams matmul;
  // Blocks of a cluster that share a tile's rows, and the words that they exchange for each.
  int64_t row_blocks = 1;
  int64_t exchange_words = 0;
};

struct StreamingParams {
  std::variant<HopperStreamingParams, TiledStreamingParams, CpuStreamingParams, RowEpilogueParams> loop;
  int64_t tile_rows = 0;
  // Of the outer product. Each tile of columns computes the inner products again.
  int64_t tile_columns = 0;
  // How much of the streamed axis, and of the inner products' K, one step takes.
  int64_t chunk = 0;
  int64_t depth = 0;
  int64_t shared_bytes = 0;
  int64_t blocks = 0;
  double estimated_microseconds = 0;
};

std::string toString(const StreamingParams& params);

// What the ranking looks at.
struct ChainSizes {
  // An operand's extent is that of its free axis. Without an outer product there are no operands of values.
  MatmulSizes::Side rows;
  MatmulSizes::Side keys;
  MatmulSizes::Side values;
  int64_t batches = 1;
  int64_t depth = 1;
  DataType dtype = DataType::Float;
  bool tf32 = false;
  bool softmax = false;
  bool banded = false;
  bool checks_indices = false;
  // The share of the inner product that lies inside the band.
  double band_share = 1;
  // As the chain has them, and the most words that a row carries through one.
  int64_t passes = 0;
  int64_t state_words = 0;
  // For each element of the inner product: instructions, those among them for the special function unit, and the bytes
  // that are loaded or stored.
  double fold_work = 0;
  double special_work = 0;
  int64_t fold_bytes = 0;
  // The registers that hold a GPU thread's loads for 64 streamed positions.
  int64_t loaded_words = 0;
  // For each element of the outer product.
  double epilogue_work = 0;
  // All that must move.
  int64_t bytes = 0;

  // The bytes of the operands that the copy engine cannot read in place.
  int64_t misalignedBytes() const;
  bool hasOuter() const { return values.operands > 0; }
  // How many chunks a tile takes on average.
  double chunksOf(const StreamingParams& params) const;
  int64_t tilesOf(const StreamingParams& params) const;
};

struct GpuModel;

// Each candidate is valid for these sizes, and has its estimate. The Hopper loop reads copies of misaligned operands.
std::vector<StreamingParams> listHopperStreams(const ChainSizes& sizes, const DeviceInfo& device,
                                               const GpuModel& model);
std::vector<StreamingParams> listCpuStreams(const ChainSizes& sizes, const DeviceInfo& device);
std::vector<StreamingParams> listRowEpilogues(const ChainSizes& sizes, const DeviceInfo& device, const GpuModel& model);
std::vector<StreamingParams> listTiledStreams(const ChainSizes& sizes, const DeviceInfo& device, const GpuModel& model);

}  // namespace braze
