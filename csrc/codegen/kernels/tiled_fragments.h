// A warp's product of tiles in shared memory, for each type. All keep their sums as mma.sync does: of each 16 x 8
// block, a lane holds rows lane / 4 and 8 below it, and columns 2 (lane % 4) and the next.
#pragma once

#include "braze/codegen/kernels/cuda.h"
#include "braze/codegen/kernels/tiled_instructions.h"

namespace braze::math {

// kFree positions by kDepth values of K. The padding of each line spreads a fragment's reads over the banks.
template <typename T, bool kIsAlongK, int kFree, int kDepth>
struct SharedTile {
  static constexpr bool kAlongK = kIsAlongK;
  static constexpr int kLines = kAlongK ? kFree : kDepth;
  static constexpr int kLineLength = kAlongK ? kDepth : kFree;
  static constexpr int kPitch = kLineLength + (sizeof(T) == 4 && kAlongK ? 4 : sizeof(T) == 8 ? 4 : 8);
  static constexpr int kSize = kLines * kPitch;

  BRAZE_INLINE T* at(int position, int k) const {
    return start + (kAlongK ? position * kPitch + k : k * kPitch + position);
  }

  T* start;
};

// 16 positions by 16 values of K, as four 8 x 8 matrices: positions first, then K.
template <typename Tile>
BRAZE_INLINE List<uint32, 4> loadMatrices(const Tile& tile, int position, int k) {
  const int lane = threadNumber() % 32;
  return loadMatrices<!Tile::kAlongK>(Tile::kAlongK
                                          ? tile.at(position + lane % 16, k + lane / 16 * 8)
                                          : tile.at(position + lane / 8 % 2 * 8, k + lane % 8 + lane / 16 * 8));
}

// The same four matrices for TF32, where they are 8 x 4.
template <typename Tile>
BRAZE_INLINE List<uint32, 4> loadTf32(const Tile& tile, int position, int k) {
  const int lane = threadNumber() % 32;
  List<uint32, 4> m;
  BRAZE_UNROLL
  for (int i = 0; i < 4; ++i) m.items[i] = toTf32(*tile.at(position + lane / 4 + i % 2 * 8, k + lane % 4 + i / 2 * 4));
  return m;
}

// Four values of K at one position.
template <typename Tile>
BRAZE_INLINE Vec<float, 4> loadFour(const Tile& tile, int position, int k) {
  if constexpr (Tile::kAlongK) return load<4, kAligned>(tile.at(position, k), 0, true);
  return map([&](int i) { return *tile.at(position, k + i); }, laneNumbers<int, 4>());
}

// Adds rows [row, row + 16 kDown) times columns [column, column + 8 kAcross), over kDepth values of K.
template <typename Kernel, int kDepth, typename Sum, int kDown, int kAcross, typename Rows, typename Columns>
BRAZE_INLINE void multiplyTiles(Sum (&sums)[kDown][kAcross][4], const Rows& rows, int row, const Columns& columns,
                                int column) {
  constexpr bool kFma = Kernel::kElementBytes == 4 && !Kernel::kTf32;
  constexpr int kStep = kFma ? 4 : 32 / Kernel::kElementBytes;
  const int lane = threadNumber() % 32;
  BRAZE_UNROLL
  for (int k = 0; k < kDepth; k += kStep) {
    if constexpr (kFma) {
      Vec<float, 4> b[2 * kAcross];
      BRAZE_UNROLL
      for (int j = 0; j < 2 * kAcross; ++j) b[j] = loadFour(columns, column + j / 2 * 8 + lane % 4 * 2 + j % 2, k);
      BRAZE_UNROLL
      for (int i = 0; i < 2 * kDown; ++i) {
        const Vec<float, 4> a = loadFour(rows, row + 8 * i + lane / 4, k);
        BRAZE_UNROLL
        for (int n = 0; n < 8 * kAcross; ++n) {
          const int j = n % (2 * kAcross);
          float& sum = sums[i / 2][j / 2][i % 2 * 2 + j % 2];
          sum = fma(a[n / (2 * kAcross)], b[j][n / (2 * kAcross)], sum);
        }
      }
    } else if constexpr (Kernel::kElementBytes == 8) {
      BRAZE_UNROLL
      for (int n = 0; n < 2 * kDown * kAcross; ++n) {
        multiplyDoubles(sums[n / (2 * kAcross)][n % kAcross] + n / kAcross % 2 * 2,
                        *rows.at(row + n / kAcross * 8 + lane / 4, k + lane % 4),
                        *columns.at(column + n % kAcross * 8 + lane / 4, k + lane % 4));
      }
    } else {
      const auto fragmentOf = [&](const auto& tile, int position) {
        if constexpr (Kernel::kTf32)
          return loadTf32(tile, position, k);
        else
          return loadMatrices(tile, position, k);
      };
      List<uint32, 4> b[kAcross / 2];
      BRAZE_UNROLL
      for (int j = 0; j < kAcross / 2; ++j) b[j] = fragmentOf(columns, column + 16 * j);
      BRAZE_UNROLL
      for (int i = 0; i < kDown; ++i) {
        const List<uint32, 4> a = fragmentOf(rows, row + 16 * i);
        BRAZE_UNROLL
        for (int j = 0; j < kAcross; ++j) {
          const uint32 first = b[j / 2].items[j % 2];
          const uint32 second = b[j / 2].items[j % 2 + 2];
          if constexpr (Kernel::kTf32) {
            multiplyTf32s(sums[i][j], a, first, second);
          } else if constexpr (Kernel::kHalf) {
            multiplyHalves(sums[i][j], a, first, second);
          } else {
            multiplyBFloat16s(sums[i][j], a, first, second);
          }
        }
      }
    }
  }
}

}  // namespace braze::math
