#pragma once

#include <cstdint>
#include <vector>

#include "braze/base/format.h"

namespace braze::shim {

// Fills new memory, so that a value which nothing wrote is a NaN or -1.
inline constexpr int kUnwritten = 0xFF;

// One block's, as instructions address it.
class SharedMemory {
 public:
  // The system keeps the first kilobyte.
  static constexpr uint32_t kFirstAddress = 1024;

  explicit SharedMemory(size_t bytes) : bytes_(bytes, kUnwritten) {}

  unsigned char* data() { return bytes_.data(); }
  void free() { bytes_ = std::vector<unsigned char>(); }

  // `user` is the instruction that an error names.
  unsigned char* at(uint32_t address, size_t count, size_t alignment, const char* user) {
    BRAZE_ASSERT(!bytes_.empty(), "{} reaches a block that has ended", user);
    BRAZE_ASSERT(
        address >= kFirstAddress && address - kFirstAddress + count <= bytes_.size() && address % alignment == 0,
        "{} takes {} bytes at offset {}; expected a multiple of {} within the {} bytes of shared memory", user, count,
        int64_t{address} - kFirstAddress, alignment, bytes_.size());
    return data() + (address - kFirstAddress);
  }

  // The 16 bytes that the 128-byte swizzle puts in the place of those at `address`.
  unsigned char* swizzledChunk(uint32_t address, const char* user) {
    return at(address ^ (address >> 3 & 0x70), 16, 16, user);
  }

 private:
  std::vector<unsigned char> bytes_;
};

}  // namespace braze::shim
