// What a warp does with its part of a finished tile: it runs the generated epilogue on pairs of neighbouring columns,
// and sends 16-bit outputs through shared memory, so that they reach memory in whole rows.
#pragma once

#include "braze/codegen/kernels/hopper_pipeline.h"

namespace braze::math {

// Each warp has two buffers of 16 rows and 64 columns.
inline constexpr int kStagingBuffer = 16 * 128;

struct WarpStaging {
  uint8* memory;
  uint32 buffers_used = 0;
  // With the other blocks of a cluster that shares rows.
  uint32 exchanges = 0;
};
inline constexpr int kExchangeBarriers = 16;

// Where a warp's sums start in the output. The row counts within its class.
struct WarpPlace {
  int batch;
  int row;
  int column;
  int row_class = 0;
};

// A warp holds 16 rows of each of kSlabs slabs, and kColumns columns, of each product. It works in chunks of 64
// columns. A Row is what a kernel with reductions knows of each of a thread's two rows.
template <typename Kernel, int kSlabs, int kColumns, typename Row = void>
class HopperEpilogue {
  static constexpr int kChunkColumns = kColumns < 64 ? kColumns : 64;
  static constexpr int kChunks = kSlabs * kColumns / kChunkColumns;
  static constexpr int kPairs = kChunkColumns / 4;
  static constexpr int kProducts = Kernel::kRowOperands * Kernel::kColumnOperands;
  static constexpr int kFirstOutputMap = Kernel::kRowOperands * Kernel::kRowClasses + Kernel::kColumnOperands;
  using Outputs = List<Vec<bits16, 2>, Kernel::kStagedOutputs>[kPairs];

 public:
  using Sums = float[Kernel::kRowOperands * kSlabs][kColumns * Kernel::kColumnOperands / 2];

  // How many chunks' inputs fit in the registers that the sums leave free.
  static constexpr int kAhead = [] {
    const int fitting = (200 - int(sizeof(Sums)) / 4) / (Kernel::kLoadedWords * kChunkColumns / 64 + 1);
    return Kernel::kLoadedWords == 0 || fitting < 1 ? 1 : fitting < kChunks ? fitting : kChunks;
  }();

  BRAZE_INLINE HopperEpilogue(const typename Kernel::Arguments& args, Context& context, WarpStaging& staging,
                              const WarpPlace& place, Row* rows = nullptr)
      : args_(args), context_(context), staging_(staging), place_(place), rows_(rows) {}

  // Starts the loads that a chunk's epilogue needs.
  template <int kChunk>
  BRAZE_INLINE auto prepare() const {
    return preparePairs<kChunk>(upTo<kPairs>());
  }

  // Takes the first kAhead chunks, prepared. Each further chunk's loads run under the work on those before it.
  template <int kChunk = 0, typename Prepared, typename... Later>
  BRAZE_INLINE void finish(Sums& sums, const Prepared& prepared, const Later&... later) {
    if constexpr (kChunk + kAhead < kChunks && kAhead == 1 && !kCrowded) {
      const auto next = prepare<kChunk + 1>();
      finishChunk<kChunk>(prepared, sums, upTo<kProducts>());
      finish<kChunk + 1>(sums, next);
    } else {
      finishChunk<kChunk>(prepared, sums, upTo<kProducts>());
      if constexpr (kChunk + kAhead < kChunks) {
        finish<kChunk + 1>(sums, later..., prepare<kChunk + kAhead>());
      } else if constexpr (kChunk + 1 < kChunks) {
        finish<kChunk + 1>(sums, later...);
      }
    }
  }

  // For a main loop that starts no loads early.
  BRAZE_INLINE void run(Sums& sums) {
    [&]<int... kChunk>(Sequence<kChunk...>) { finish(sums, prepare<kChunk>()...); }
    (upTo<kAhead>());
  }

 private:
  static constexpr bool kCrowded = sizeof(Sums) > 128 * 4;

  // Slabs come first, so that what they share for a column need not be kept for long.
  BRAZE_INLINE int rowOf(int chunk) const { return place_.row + chunk % kSlabs * 64; }
  BRAZE_INLINE int outputRow(int row) const { return row * Kernel::kRowClasses + place_.row_class; }
  BRAZE_INLINE int columnOf(int chunk) const { return place_.column + chunk / kSlabs * kChunkColumns; }

  // Past an edge a pair stands in for the last one, so that its loads need no mask.
  BRAZE_INLINE auto preparePair(int chunk, int pair) const {
    const int lane = threadNumber() % 32;
    const int row = outputRow(rowOf(chunk) + lane / 4 + pair % 2 * 8);
    const int position = (columnOf(chunk) >> 1) + lane % 4 + pair / 2 * 4;
    const int last_row = int(args_.rows) - 1;
    const int last_position = Kernel::kWholeTiles ? position : (int(args_.columns) - 1) / 2;
    return Kernel::prepare(args_, context_, place_.batch, smaller(row, last_row), smaller(position, last_position),
                           row <= last_row && position <= last_position);
  }

  template <int kChunk, int... kPair>
  BRAZE_INLINE auto preparePairs(Sequence<kPair...> /*pairs*/) const {
    return List<decltype(preparePair(0, 0)), kPairs>{{preparePair(kChunk, kPair)...}};
  }

  template <int kChunk, int kProduct>
  static BRAZE_INLINE Vec<float, 2> pairOf(const Sums& sums, int pair) {
    const float* values = sums[kProduct % Kernel::kRowOperands * kSlabs + kChunk % kSlabs] +
                          (kProduct % Kernel::kColumnOperands * kColumns + kChunk / kSlabs * kChunkColumns) / 2;
    return {{values[2 * pair], values[2 * pair + 1]}};
  }

  template <int kChunk, typename Prepared, int... kProduct>
  BRAZE_INLINE void finishChunk(const Prepared& prepared, Sums& sums, Sequence<kProduct...> /*products*/) {
    const auto compute = [&](int pair) {
      if constexpr (requires { sizeof(Row); }) {
        return prepared.items[pair](pairOf<kChunk, kProduct>(sums, pair)..., rows_[pair % 2]);
      } else {
        return prepared.items[pair](pairOf<kChunk, kProduct>(sums, pair)...);
      }
    };
    if constexpr (requires { Kernel::kReplacesSums; }) {
      BRAZE_UNROLL
      for (int pair = 0; pair < kPairs; ++pair) {
        const Vec<float, 2> kept = compute(pair);
        float* place = sums[0] + (kChunk * kPairs + pair) * 2;
        place[0] = kept[0], place[1] = kept[1];
      }
    } else if constexpr (kCrowded && Kernel::kStagedOutputs == 1 && Kernel::kStoresByTma) {
      // No registers are left to hold a chunk's results, so each is staged as it is made.
      storeByTma([&](int pair) { return compute(pair).items[0]; }, 0, kChunk);
    } else {
      Outputs outputs;
      BRAZE_UNROLL
      for (int pair = 0; pair < kPairs; ++pair) outputs[pair] = compute(pair);
      forEach(upTo<Kernel::kStagedOutputs>(), [&](auto output) {
        const auto valueOf = [&](int pair) { return outputs[pair].items[output.kNumber]; };
        if constexpr (Kernel::kStoresByTma) {
          storeByTma(valueOf, output.kNumber, kChunk);
        } else {
          storeByHand(valueOf, output, kChunk);
        }
      });
    }
  }

  // `placeOf` gives the address of this lane's row and of the nth 8 columns.
  template <typename Values, typename Place>
  static BRAZE_INLINE void stage(Values valueOf, Place placeOf) {
    const uint32 lane = threadNumber() % 32;
    BRAZE_UNROLL
    for (int j = 0; j < kPairs / 4; ++j) {
      const auto word = [&](int i) { return valueOf(4 * j + i).words[0]; };
      storeMatrices(placeOf(lane % 16, 2 * j + lane / 16), word(0), word(1), word(2), word(3));
    }
  }

  template <typename Values>
  BRAZE_INLINE void storeByTma(Values valueOf, int output, int chunk) {
    const bool leads = threadNumber() % 32 == 0;
    const uint32 buffer = sharedAddressOf(staging_.memory) + staging_.buffers_used++ % 2 * kStagingBuffer;
    if (leads) awaitStoreReads<1>();
    syncWarp();
    stage(valueOf, [&](uint32 row, uint32 group) { return buffer + row * 128 + (group ^ (row % 8)) * 16; });
    fenceAsyncProxy();
    syncWarp();
    const int map = kFirstOutputMap + output * Kernel::kRowClasses;
    if (leads)
      tmaStore(args_.maps[map + place_.row_class], columnOf(chunk), rowOf(chunk),
               Kernel::batchCoordinates(args_, place_.batch).items[map], buffer);
  }

  // For rows that the copy engine cannot write, as they start anywhere. Eight lanes share a row: each writes one of its
  // aligned vectors, and one of the 8 values that lie before and after those.
  template <typename Values, typename Output>
  BRAZE_INLINE void storeByHand(Values valueOf, Output output, int chunk) {
    constexpr int kPitch = 72;
    const uint32 buffer = sharedAddressOf(staging_.memory);
    syncWarp();
    stage(valueOf, [&](uint32 row, uint32 group) { return buffer + (row * kPitch + group * 8) * 2; });
    syncWarp();
    const int lane = threadNumber() % 8;
    const int columns = int(args_.columns) - columnOf(chunk);
    BRAZE_UNROLL
    for (int row = threadNumber() % 32 / 8, round = 0; round < 4; ++round, row += 4) {
      if (outputRow(rowOf(chunk) + row) >= int(args_.rows)) continue;
      bits16* to = Kernel::rowStart(output, args_, place_.batch, outputRow(rowOf(chunk) + row)) + columnOf(chunk);
      const bits16* from = reinterpret_cast<const bits16*>(staging_.memory) + row * kPitch;
      if (columns < 64) {
        BRAZE_ROLLED
        for (int column = lane; column < columns; column += 8) to[column] = from[column];
        continue;
      }
      const int head = uint32(0 - reinterpret_cast<uint64>(to)) / 2 % 8;
      const int start = head + 8 * lane;
      store<kAligned>(to, start, load<8, kAnywhere>(from, start, true), start + 8 <= 64);
      const int single = lane < head ? lane : 56 + lane;
      if (head != 0) to[single] = from[single];
    }
  }

  const typename Kernel::Arguments& args_;
  Context& context_;
  WarpStaging& staging_;
  WarpPlace place_;
  Row* rows_;
};

}  // namespace braze::math
