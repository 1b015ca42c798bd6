#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace braze {

enum class DeviceType : uint8_t { Cpu, Cuda };

struct Device {
  DeviceType type = DeviceType::Cpu;
  int index = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {DeviceType::Cuda, index}; }
  constexpr bool isCuda() const { return type == DeviceType::Cuda; }
  bool operator==(const Device&) const = default;
};

inline std::string toString(Device device) { return device.isCuda() ? "cuda:" + std::to_string(device.index) : "cpu"; }

// Reads "cpu", "cuda" or "cuda:1", in any case and with any spaces.
Device parseDevice(std::string_view text);

// All that scheduling may know of a device. A description is enough: the device need not be present.
struct DeviceInfo {
  DeviceType type = DeviceType::Cpu;
  // Multiprocessors of a GPU. For a CPU, a fixed figure, so that results do not depend on the thread count.
  int processors = 0;
  // 90 for sm_90.
  int compute_capability = 0;
  int64_t shared_memory_per_block = 0;
  // The width of a SIMD register, or of a GPU thread's widest access.
  int64_t vector_bytes = 0;
  // False on a machine with no C++ compiler, where the evaluator runs every op.
  bool compiles = true;
  // The largest cluster that CUDA calls portable.
  static constexpr int64_t kLargestCluster = 8;
  // How many clusters of 1, 2, ... blocks run at once, with a multiprocessor for each block. Empty for a GPU that is
  // laid out as a whole H100 is.
  std::optional<std::array<int, kLargestCluster>> resident_clusters = std::nullopt;

  bool isCuda() const { return type == DeviceType::Cuda; }
  bool runsClustersOf(int64_t blocks) const {
    return blocks == 1 || (compute_capability >= 90 && blocks <= kLargestCluster && blocks <= processors &&
                           (!resident_clusters || (*resident_clusters)[blocks - 1] > 0));
  }

  static constexpr DeviceInfo h100() { return {DeviceType::Cuda, 132, 90, int64_t{227} * 1024, 16}; }
  static constexpr DeviceInfo a100() { return {DeviceType::Cuda, 108, 80, int64_t{163} * 1024, 16}; }
};

}  // namespace braze
