// A libcuda.so.1 with one sm_90 GPU, which runs nothing and prints its launches. Context 1 is the primary one, and
// context N has N multiprocessors. MOCK_INIT is cuInit's result, and MOCK_PROCESSORS the GPU's size.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "../../csrc/device/cuda_abi.h"

namespace {

using namespace braze::cuda;

constexpr int kInvalidHandle = 400;
constexpr unsigned kLargestCluster = 4;
thread_local std::vector<intptr_t> contexts{0};

int setting(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::atoi(text) : otherwise;
}

template <typename T, typename Value>
int give(T* to, Value value) {
  *to = value;
  return 0;
}

unsigned clusterOf(const LaunchConfig& config) {
  for (unsigned i = 0; i < config.attribute_count; ++i) {
    if (config.attributes[i].id == kLaunchClusterDimension) return config.attributes[i].value[0];
  }
  return 1;
}

}  // namespace

extern "C" {

int cuInit() { return setting("MOCK_INIT", 0); }
int cuGetErrorString(int /*error*/, const char** text) { return give(text, "mock failure"); }
int cuDriverGetVersion(int* version) { return give(version, 13000); }
int cuDeviceGetCount(int* count) { return give(count, 1); }
int cuDeviceGet(int* device) { return give(device, 0); }
int cuDevicePrimaryCtxRetain(intptr_t* context) { return give(context, 1); }
int cuCtxGetCurrent(intptr_t* context) { return give(context, contexts.back()); }
int cuCtxGetDevice(int* device) { return give(device, 0); }
int cuCtxGetId(intptr_t context, uint64_t* id) { return give(id, context); }
int cuCtxGetDevResource(intptr_t context, DeviceResource* resource) {
  return give(&resource->multiprocessors, context);
}
int cuModuleLoadData(intptr_t* module) { return give(module, contexts.back()); }
int cuModuleGetFunction(intptr_t* function, intptr_t module) { return give(function, module); }
int cuMemAllocFromPoolAsync(intptr_t* memory) { return give(memory, 4096); }
int cuMemPoolCreate(intptr_t* pool) { return give(pool, 1); }

// NVRTC asks for this.
int cuGetExportTable() { return kInvalidHandle; }

int cuDeviceGetAttribute(int* value, int attribute) {
  if (attribute == kDeviceMultiprocessorCount) return give(value, setting("MOCK_PROCESSORS", 132));
  if (attribute == kDeviceSharedMemoryOptIn) return give(value, 227 << 10);
  return give(value, attribute == kDeviceCapabilityMajor ? 9 : attribute == kDeviceCapabilityMinor ? 0 : 1);
}

int cuCtxPushCurrent_v2(intptr_t context) {
  contexts.push_back(context);
  return 0;
}

int cuCtxPopCurrent_v2() {
  contexts.pop_back();
  return 0;
}

int cuOccupancyMaxActiveClusters(int* count, intptr_t /*function*/, const LaunchConfig* config) {
  return give(count, clusterOf(*config) <= kLargestCluster ? 4 : 0);
}

int cuLaunchKernelEx(const LaunchConfig* config, intptr_t function) {
  std::printf("context %ld, cluster %u\n", contexts.back(), clusterOf(*config));
  return function == contexts.back() ? 0 : kInvalidHandle;
}

}  // extern "C"
