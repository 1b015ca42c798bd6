#pragma once

#include <string>
#include <variant>
#include <vector>

#include "braze/base/data_type.h"
#include "braze/base/device.h"
#include "braze/base/shape.h"

namespace braze {

// For the TMA + wgmma main loop. A tile's sizes count one product.
struct HopperParams {
  int64_t tile_rows = 128;
  int64_t tile_columns = 256;
  // Two warpgroups take tiles in turn, so that one's epilogue runs under the other's main loop. Otherwise they share a
  // tile.
  bool ping_pong = false;
  // Blocks that share the loads of their columns.
  int64_t multicast = 1;
  // Blocks of a cluster that share a tile's K.
  int64_t split_k = 1;
  // Whether the last wave's tiles are each cut in two.
  bool half_tail = false;
  // Whether rows with a misaligned pitch are read in place.
  bool skewed = false;
  // Warpgroups. A block with only one tile has no second to take turns with.
  int64_t consumers = 2;
  // With 2, a block leaves half of its multiprocessor for the next kernel to start in.
  int64_t resident_blocks = 1;
  int64_t stages = 4;
  int64_t shared_bytes = 0;
  int64_t blocks = 0;
};

// For the main loop of cp.async and mma.sync, or FMA.
struct TiledParams {
  static constexpr int kThreads = 256;

  // In the direct loop operands go straight to registers, and the warps share out K.
  bool isDirect() const { return stages == 0; }

  int64_t tile_rows = 128;
  int64_t tile_columns = 128;
  // Of the 8 warps, how many lie side by side.
  int64_t warps_across = 4;
  int64_t tile_k = 32;
  int64_t stages = 3;
  bool tf32 = false;
  int64_t resident_blocks = 1;
  int64_t shared_bytes = 0;
  int64_t blocks = 0;
};

// For the CPU's main loops.
struct CpuMatmulParams {
  // Blocks and parts of K start at whole vectors of bfloat16 pairs.
  static constexpr int64_t kMultipleOfK = 32;
  static int64_t partOfK(int64_t k, int64_t parts) { return roundUp(ceilDiv(k, parts), kMultipleOfK); }

  int64_t panel() const { return register_vectors * lanes; }

  int64_t lanes = 16;
  // The accumulators that stay in registers.
  int64_t register_rows = 6;
  int64_t register_vectors = 4;
  // A task's part of the output, and how much of K it packs at once.
  int64_t tile_rows = 0;
  int64_t tile_columns = 0;
  int64_t tile_k = 0;
  // The columns are not packed. With `dots` they are contiguous along K, and each sum is a dot product.
  bool few_rows = false;
  bool dots = false;
};

// No main loop: the product of a matrix and a vector, or of many small matrices, runs as a reduction.
struct ReductionLoop {};

struct MatmulParams {
  // Whether the main loop's rows are N and its columns M.
  bool swapped = false;
  std::variant<HopperParams, TiledParams, CpuMatmulParams, ReductionLoop> loop;
  // With more than one, each part of K leaves its sums in memory, and a second kernel adds them and runs the epilogue.
  int64_t parts = 1;
  // The padding decision, for A and B: whether the main loop reads an aligned copy rather than the operand in place.
  bool padded[2] = {false, false};
  double estimated_microseconds = 0;
};

std::string toString(const MatmulParams& params);

// What the ranking looks at. Entry 0 is for A and M, entry 1 for B and N.
struct MatmulSizes {
  struct Side {
    int64_t extent = 1;
    // Distinct operands.
    int64_t operands = 1;
    bool k_major = true;
    // In memory, as a batch of matrices whose rows are aligned to 16 bytes.
    bool aligned = true;
    // If not, whether it is such a batch along K, with only its rows misaligned.
    bool may_skew = false;
    // Whether those rows even start on cache lines.
    bool on_cache_lines = true;
    // Instructions for each element, if it is computed.
    double prologue_work = 0;
    // What one element reads, and what all of them do.
    int64_t element_bytes = 2;
    int64_t bytes = 0;

    // A thread's load is 16 bytes wide, also where a prologue widens bytes to 16 bits.
    int64_t lanesFor(DataType dtype) const {
      return element_bytes == 1 && is16BitFloat(dtype) ? 16 : 16 / sizeOf(dtype);
    }
  };

  Side sides[2];
  int64_t batches = 1;
  int64_t k = 1;
  DataType dtype = DataType::Float;
  // Whether the largest output is contiguous along M, and whether its rows are aligned 16-bit values.
  bool output_along_m = false;
  bool output_aligned = true;
  int64_t output_element_bytes = 2;
  // For each element of the output: instructions, and bytes of other tensors of its size.
  double epilogue_work = 0;
  int64_t epilogue_bytes = 0;
  bool tf32 = false;

  const Side& rows(bool swapped) const { return sides[swapped ? 1 : 0]; }
  const Side& columns(bool swapped) const { return sides[swapped ? 0 : 1]; }
  int64_t products() const { return sides[0].operands * sides[1].operands; }
  int64_t outputs() const { return batches * sides[0].extent * sides[1].extent; }
  int64_t bytes() const {
    return sides[0].bytes + sides[1].bytes + outputs() * (output_element_bytes + epilogue_bytes);
  }
};

MatmulParams chooseCpuParams(const MatmulSizes& sizes, const DeviceInfo& device);

}  // namespace braze
