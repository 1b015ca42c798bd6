// The few constants and structures of the CUDA driver and cuBLASLt that braze uses. They are declared here so that a
// build without the CUDA Toolkit can still drive a GPU; a test compares them with the Toolkit's headers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace braze::cuda {

using Handle = void*;

inline constexpr int kErrorOutOfMemory = 2;
inline constexpr int kErrorStubLibrary = 34;
inline constexpr int kErrorNoDevice = 100;
inline constexpr int kDeviceMultiprocessorCount = 16;
inline constexpr int kDeviceCapabilityMajor = 75;
inline constexpr int kDeviceCapabilityMinor = 76;
inline constexpr int kDeviceSharedMemoryOptIn = 97;
inline constexpr int kDeviceMemoryPools = 115;
inline constexpr int kDeviceClusterLaunch = 120;
inline constexpr int kResourceMultiprocessors = 1;
inline constexpr int kFunctionMaxDynamicShared = 8;
inline constexpr int kLaunchClusterDimension = 4;
inline constexpr int kLaunchProgrammaticSerialization = 6;
inline constexpr int kAllocationPinned = 1;
inline constexpr int kLocationDevice = 1;
inline constexpr int kPoolReleaseThreshold = 4;
inline constexpr int kStreamNonBlocking = 1;
inline constexpr int kCaptureRelaxed = 2;
inline constexpr int kCaptureNone = 0;

inline constexpr int kTensorMapUInt16 = 1;
inline constexpr int kTensorMapSwizzle128B = 3;
inline constexpr int kTensorMapL2Promotion128B = 2;

struct LaunchAttribute {
  int id;
  alignas(8) unsigned value[16];
};

struct LaunchConfig {
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  Handle stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct PoolProperties {
  int allocation_type;
  int handle_types;
  int location_type;
  int location_id;
  void* security;
  unsigned char rest[64];
};

struct DeviceResource {
  int type;
  unsigned char internal[92];
  unsigned multiprocessors;
  unsigned char rest[44];
};

inline constexpr int kReal32F = 0;
inline constexpr int kReal64F = 1;
inline constexpr int kReal16F = 2;
inline constexpr int kReal16BF = 14;
inline constexpr int kCompute32F = 68;
inline constexpr int kCompute64F = 70;
inline constexpr int kComputeTf32 = 77;
inline constexpr int kMatmulTransposeA = 3;
inline constexpr int kMatmulTransposeB = 4;
inline constexpr int kMatmulEpilogue = 7;
inline constexpr int kMatmulBiasPointer = 8;
inline constexpr int kMatmulProcessorTarget = 15;
inline constexpr int kEpilogueBias = 4;
inline constexpr int kLayoutBatchCount = 5;
inline constexpr int kLayoutBatchStride = 6;
inline constexpr int kPreferenceWorkspace = 1;
inline constexpr int kPreferenceReductionSchemes = 3;
inline constexpr int kPreferenceAlignmentA = 5;
inline constexpr int kPreferenceAlignmentB = 6;
inline constexpr int kPreferenceAlignmentC = 7;
inline constexpr int kPreferenceAlignmentD = 8;
inline constexpr int kReduceInComputeType = 2;

struct HeuristicResult {
  uint64_t algorithm[8];
  size_t workspace_bytes;
  int status;
  float waves;
  int reserved[4];
};

}  // namespace braze::cuda
