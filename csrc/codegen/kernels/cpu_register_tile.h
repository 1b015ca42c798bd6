// The innermost loops of a matmul. A tile keeps kRows x kPanel sums in registers while it walks along K. It counts K in
// words: a word is one float, or two bfloat16 values that are neighbours along K.
#pragma once

#include "braze/codegen/kernels/cpu.h"
#include "braze/codegen/kernels/cpu_lookahead.h"

namespace braze::math {

#if defined(BRAZE_AVX512) && defined(__AVX512BF16__)
#define BRAZE_BFLOAT16_PAIRS
// Each lane of `sums` gains two products.
BRAZE_INLINE Vec<float, 16> fma(Vec<uint32, 16> a, Vec<uint32, 16> b, Vec<float, 16> sums) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}
#endif

template <typename WordType, typename Sum, int kLanes, int kRowCount, int kVectors>
struct VectorTile {
  using Word = WordType;
  static constexpr int kRows = kRowCount;
  static constexpr int kPanel = kVectors * kLanes;
  static constexpr int kDepthMultiple = 1;
  // The words of K between two steps of the lookahead.
  static constexpr int kDepthOfStep = 16;

  static BRAZE_INLINE void acquire() {}
  static BRAZE_INLINE void release() {}

  // Adds to `sums`, or sets them if this is the `first` block of K. Each block is summed by itself, which keeps the
  // error small.
  static __attribute__((noinline)) void multiply(const List<const Word*, kRows>& given_rows, const Word* panel,
                                                 int64 panel_pitch, int64 depth, Sum* sums, int64 pitch, bool first,
                                                 Lookahead& ahead) {
    const List<const Word*, kRows> rows = given_rows;
    Vec<Sum, kLanes> total[kRows][kVectors] = {};
    for (int64 k = 0; k < depth;) {
      ahead.step();
      const int64 end = smaller(depth, k + kDepthOfStep);
      do {
        Vec<Word, kLanes> columns[kVectors];
        BRAZE_UNROLL
        for (int j = 0; j < kVectors; ++j) columns[j] = loadWhole<kLanes>(panel + j * kLanes);
        BRAZE_UNROLL
        for (int i = 0; i < kRows; ++i) {
          const Vec<Word, kLanes> value = splat<kLanes>(rows.items[i][k]);
          BRAZE_UNROLL
          for (int j = 0; j < kVectors; ++j) total[i][j] = fma(value, columns[j], total[i][j]);
        }
        panel += panel_pitch;
      } while (++k < end);
    }
    if (!first) {
      BRAZE_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i)
        total[i / kVectors][i % kVectors] += loadWhole<kLanes>(sums + i / kVectors * pitch + i % kVectors * kLanes);
    }
    BRAZE_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i)
      storeWhole(sums + i / kVectors * pitch + i % kVectors * kLanes, total[i / kVectors][i % kVectors]);
  }
};

// Intel's AMX. Of its eight registers of 16 x 16 words, 0 to 3 hold the sums, 4 and 5 rows, and 6 and 7 columns. Rows
// must be evenly spaced.
struct AmxTile {
  using Word = uint32;
  static constexpr int kRows = 32;
  static constexpr int kPanel = 32;
  static constexpr int kDepthMultiple = 16;
  static constexpr int kDepthOfStep = 16;

#ifdef BRAZE_AMX
  // Other libraries on this thread set up the registers in their own way.
  static BRAZE_INLINE void acquire() {
    static constexpr struct alignas(64) {
      uint8 palette = 1;
      uint8 reserved[15] = {};
      unsigned short bytes_of_a_row[16] = {64, 64, 64, 64, 64, 64, 64, 64};
      uint8 rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
    } kShapes;
    asm volatile("ldtilecfg %0" : : "m"(kShapes));
  }
  static BRAZE_INLINE void release() { asm volatile("tilerelease"); }

  static __attribute__((noinline)) void multiply(const List<const Word*, kRows>& rows, const Word* panel,
                                                 int64 panel_pitch, int64 depth, float* sums, int64 pitch, bool first,
                                                 Lookahead& ahead) {
    const Word* upper = rows.items[0];
    const int64 row_pitch = rows.items[1] - upper;
    const auto sumsOf = [&](int tile) { return sums + tile / 2 * 16 * pitch + tile % 2 * 16; };
    forEach(upTo<4>(), [&](auto tile) BRAZE_INLINE_LAMBDA {
      first ? zero<tile.kNumber>() : load<tile.kNumber>(sumsOf(tile.kNumber), pitch);
    });
    for (int64 k = 0; k < depth; k += 16, panel += 16 * panel_pitch) {
      load<4>(upper + k, row_pitch);
      load<6>(panel, panel_pitch);
      multiplyAdd<0, 4, 6>();
      load<7>(panel + 16, panel_pitch);
      multiplyAdd<1, 4, 7>();
      load<5>(upper + 16 * row_pitch + k, row_pitch);
      multiplyAdd<2, 5, 6>();
      multiplyAdd<3, 5, 7>();
      ahead.step();
    }
    forEach(upTo<4>(), [&](auto tile) BRAZE_INLINE_LAMBDA { store<tile.kNumber>(sumsOf(tile.kNumber), pitch); });
  }

 private:
  template <int kTile>
  static BRAZE_INLINE void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(kTile));
  }
  template <int kTile>
  static BRAZE_INLINE void load(const void* words, int64 pitch) {
    asm volatile("tileloadd (%0,%1,4), %%tmm%c2" : : "r"(words), "r"(pitch), "i"(kTile) : "memory");
  }
  template <int kTile>
  static BRAZE_INLINE void store(void* words, int64 pitch) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,4)" : : "r"(words), "r"(pitch), "i"(kTile) : "memory");
  }
  template <int kSums, int kLeft, int kRight>
  static BRAZE_INLINE void multiplyAdd() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kLeft), "i"(kRight));
  }
#endif
};

// The fastest tile that this chip has for operands whose elements are of type `Element`.
template <typename Element, int kLanes, int kRows, int kVectors>
BRAZE_INLINE auto chooseTile() {
  if constexpr (!__is_same(Element, bits16)) {
    return VectorTile<Element, Element, kLanes, kRows, kVectors>{};
  } else {
#if defined(BRAZE_AMX)
    return AmxTile{};
#elif defined(BRAZE_BFLOAT16_PAIRS)
    return VectorTile<uint32, float, kLanes, kRows, kVectors>{};
#else
    return VectorTile<float, float, kLanes, kRows, kVectors>{};
#endif
  }
}

}  // namespace braze::math
