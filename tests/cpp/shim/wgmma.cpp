// Operands are laid out as in the PTX manual's section on the asynchronous warpgroup-level matrix instructions.
#include "shim/wgmma.h"

#include <Eigen/Core>
#include <bit>
#include <cstring>

namespace braze::shim {
namespace {

constexpr int kRows = 64;
constexpr int kDepth = 16;

using Parts = std::array<Wgmma, kWarpgroupThreads>;
// Positions along M or N, by K.
using Operand = Eigen::Matrix<float, Eigen::Dynamic, kDepth, Eigen::RowMajor>;

float widened(uint16_t bits, bool half) {
  return half ? static_cast<float>(Eigen::numext::bit_cast<Eigen::half>(bits))
              : std::bit_cast<float>(uint32_t{bits} << 16);
}

// Where the i-th value of a thread's fragment lies.
int rowOf(int thread, int i) { return 16 * (thread / 32) + thread % 32 / 4 + 8 * (i / 2 % 2); }
int columnOf(int thread, int i) { return 8 * (i / 4) + 2 * (thread % 4) + i % 2; }

Operand described(uint64_t descriptor, int positions, bool along_k, bool half, SharedMemory& shared) {
  BRAZE_ASSERT(descriptor >> 49 == 1U << 13, "wgmma: the descriptor is {:#x}; the shim has only the 128-byte swizzle",
               descriptor);
  const auto field = [&](int first_bit) { return static_cast<int>(descriptor >> first_bit & 0x3FFF) << 4; };
  const int start = field(0);
  const int leading = field(16);
  const int stride = field(32);
  Operand operand(positions, kDepth);
  for (int position = 0; position < positions; position += along_k ? 1 : 8) {
    for (int k = 0; k < kDepth; k += along_k ? 8 : 1) {
      const int offset = along_k ? position / 8 * stride + position % 8 * 128 + 2 * k
                                 : position / 64 * leading + k / 8 * stride + k % 8 * 128 + position % 64 * 2;
      uint16_t values[8];
      std::memcpy(values, shared.swizzledChunk(start + offset, "wgmma"), sizeof(values));
      for (int i = 0; i < 8; ++i)
        (along_k ? operand(position, k + i) : operand(position + i, k)) = widened(values[i], half);
    }
  }
  return operand;
}

Operand inRegisters(const Parts& parts) {
  Operand operand(kRows, kDepth);
  for (int thread = 0; thread < std::ssize(parts); ++thread) {
    const Wgmma& part = parts[thread];
    for (int i = 0; i < 8; ++i)
      operand(rowOf(thread, i), columnOf(thread, i)) = widened(part.registers[i / 2] >> 16 * (i % 2), part.half);
  }
  return operand;
}

void multiply(const Parts& parts, SharedMemory& shared) {
  const Wgmma& first = parts[0];
  const Operand a =
      first.registers != nullptr ? inRegisters(parts) : described(first.a, kRows, first.a_along_k, first.half, shared);
  const Eigen::MatrixXf product =
      a * described(first.b, first.columns, first.b_along_k, first.half, shared).transpose();
  for (int thread = 0; thread < std::ssize(parts); ++thread) {
    const Wgmma& part = parts[thread];
    BRAZE_ASSERT(part.a == first.a && part.b == first.b && part.columns == first.columns && part.adds == first.adds,
                 "wgmma: threads 0 and {} of a warpgroup give different operands", thread);
    for (int i = 0; i < part.columns / 2; ++i)
      part.sums[i] = product(rowOf(thread, i), columnOf(thread, i)) + (part.adds ? part.sums[i] : 0);
  }
}

}  // namespace

void WgmmaQueue::issue(size_t thread, const Wgmma& part) {
  BRAZE_ASSERT(threads_[thread].fenced, "a wgmma follows other work on its registers with no wgmmaFence between");
  const size_t place = threads_[thread].issued++ - completed_;
  if (place == queue_.size()) queue_.emplace_back();
  queue_[place].parts[thread] = part;
  ++queue_[place].issuers;
}

size_t WgmmaQueue::neededFor(size_t thread, size_t pending) {
  Thread& own = threads_[thread];
  // The sums are the thread's own again.
  if (pending == 0) own.fenced = false;
  return own.group_ends.size() > pending ? own.group_ends[own.group_ends.size() - 1 - pending] : 0;
}

bool WgmmaQueue::completeUpTo(size_t end, SharedMemory& shared) {
  const size_t before = completed_;
  for (; completed_ < end && queue_.front().issuers == kWarpgroupThreads; ++completed_, queue_.pop_front())
    multiply(queue_.front().parts, shared);
  return completed_ > before;
}

}  // namespace braze::shim
