// Brings what a loop will need next into the cache while it computes. Prefetches are spread over the work, since a
// burst of them would wait for memory just as loads do.
#pragma once

#include "braze/codegen/kernels/cpu_memory.h"

namespace braze::math {

// Runs of `bytes` bytes that lie `pitch` bytes apart. None of it has to exist.
struct Region {
  const char* start = nullptr;
  int64 pitch = 0;
  int64 bytes = 0;
  int64 runs = 0;

  // Removes the first runs, and returns them.
  BRAZE_INLINE Region take(int64 count) {
    const Region taken{start, pitch, bytes, smaller(count, runs)};
    start += taken.runs * pitch;
    runs -= taken.runs;
    return taken;
  }
};

// `runs` runs of `length` elements, given where the first two start.
template <typename T>
BRAZE_INLINE Region regionOf(const T* first, const T* second, int64 runs, int64 length) {
  const int64 pitch = (second - first) * int64(sizeof(T));
  const bool ragged = (int64(first) | pitch) % kCacheLine != 0;
  return {reinterpret_cast<const char*>(first), pitch, length * int64(sizeof(T)) + (ragged ? kCacheLine - 1 : 0), runs};
}

// `count` positions of a matmul's operand for `depth` values of K, given address(position, k).
template <bool kAlongK, typename Address>
BRAZE_INLINE Region operandRegion(int64 first, int64 count, int64 k, int64 depth, Address address) {
  if (count <= 0 || depth <= 0) return {};
  return regionOf(address(first, k), address(first + kAlongK, k + !kAlongK), kAlongK ? count : depth,
                  kAlongK ? depth : count);
}

class Lookahead {
 public:
  BRAZE_INLINE void add(const Region& region) {
    if (region.runs <= 0 || region.start == nullptr || count_ == kMostRegions) return;
    regions_[count_++] = region;
    lines_ += region.runs * ((region.bytes + kCacheLine - 1) / kCacheLine);
  }
  // All that was added is to be fetched in this many calls of step(), the latest first.
  BRAZE_INLINE void spreadOver(int64 steps) { rate_ = smaller<int64>(kMostLinesInAStep, lines_ / steps + 1); }

  BRAZE_INLINE void step() {
    if (count_ == 0) return;
    Region& region = regions_[count_ - 1];
    int64 offset = offset_;
    for (int64 line = 0; line < rate_; ++line) {
      prefetch(region.start + offset);
      if ((offset += kCacheLine) < region.bytes) continue;
      offset = 0;
      region.start += region.pitch;
      if (--region.runs > 0) continue;
      --count_;
      break;
    }
    offset_ = offset;
  }

 private:
  static constexpr int kMostRegions = 6;
  static constexpr int kMostLinesInAStep = 16;

  Region regions_[kMostRegions];
  int count_ = 0;
  int64 lines_ = 0;
  int64 rate_ = 0;
  int64 offset_ = 0;
};

}  // namespace braze::math
