// The CUDA driver, opened on first use.
#pragma once

#include <shared_mutex>
#include <string_view>

#include "braze/base/kernel_abi.h"
#include "braze/device/cuda_abi.h"
#include "braze/device/shared_library.h"

namespace braze::cuda {

struct Driver {
  const SharedLibrary& library;
  int (*deviceGet)(int*, int) = library["cuDeviceGet"];
  int (*deviceGetName)(char*, int, int) = library["cuDeviceGetName"];
  int (*deviceGetAttribute)(int*, int, int) = library["cuDeviceGetAttribute"];
  int (*primaryContextRetain)(Handle*, int) = library["cuDevicePrimaryCtxRetain"];
  int (*contextGetCurrent)(Handle*) = library["cuCtxGetCurrent"];
  int (*contextGetDevice)(int*) = library["cuCtxGetDevice"];
  int (*contextGetId)(Handle, uint64_t*) = library["cuCtxGetId"];
  // Null before CUDA 12.4, which has no green contexts either.
  int (*contextGetResource)(Handle, DeviceResource*, int) = SharedLibrary::Symbol{library.find("cuCtxGetDevResource")};
  int (*contextPush)(Handle) = library["cuCtxPushCurrent_v2"];
  int (*contextPop)(Handle*) = library["cuCtxPopCurrent_v2"];
  int (*contextSynchronize)() = library["cuCtxSynchronize"];
  int (*poolCreate)(Handle*, const PoolProperties*) = library["cuMemPoolCreate"];
  int (*poolSetAttribute)(Handle, int, void*) = library["cuMemPoolSetAttribute"];
  int (*allocateAsync)(void**, size_t, Handle, Handle) = library["cuMemAllocFromPoolAsync"];
  int (*freeAsync)(void*, Handle) = library["cuMemFreeAsync"];
  int (*copy)(void*, const void*, size_t) = library["cuMemcpy"];
  int (*moduleLoad)(Handle*, const void*) = library["cuModuleLoadData"];
  int (*moduleGetFunction)(Handle*, Handle, const char*) = library["cuModuleGetFunction"];
  int (*functionSetAttribute)(Handle, int, int) = library["cuFuncSetAttribute"];
  int (*countResidentClusters)(int*, Handle, const LaunchConfig*) = library["cuOccupancyMaxActiveClusters"];
  int (*launch)(const LaunchConfig*, Handle, void**, void**) = library["cuLaunchKernelEx"];
  int (*encodeTensorMap)(TensorMap*, int, unsigned, void*, const uint64_t*, const uint64_t*, const unsigned*,
                         const unsigned*, int, int, int, int) = library["cuTensorMapEncodeTiled"];
  int (*streamCreate)(Handle*, unsigned) = library["cuStreamCreate"];
  int (*streamDestroy)(Handle) = library["cuStreamDestroy_v2"];
  int (*streamIsCapturing)(Handle, int*) = library["cuStreamIsCapturing"];
  int (*beginCapture)(Handle, int) = library["cuStreamBeginCapture_v2"];
  int (*endCapture)(Handle, Handle*) = library["cuStreamEndCapture"];
  int (*graphInstantiate)(Handle*, Handle, uint64_t) = library["cuGraphInstantiateWithFlags"];
  int (*graphLaunch)(Handle, Handle) = library["cuGraphLaunch"];
  int (*graphDestroy)(Handle) = library["cuGraphDestroy"];
  int (*instanceDestroy)(Handle) = library["cuGraphExecDestroy"];
  int (*eventCreate)(Handle*, unsigned) = library["cuEventCreate"];
  int (*eventDestroy)(Handle) = library["cuEventDestroy_v2"];
  int (*eventRecord)(Handle, Handle) = library["cuEventRecord"];
  int (*eventSynchronize)(Handle) = library["cuEventSynchronize"];
  int (*eventElapsed)(float*, Handle, Handle) = library["cuEventElapsedTime"];
};

// 0 without a driver or a GPU. Throws if the driver is there but fails to start.
int deviceCount();
// The newest CUDA that the driver runs: 12080 for 12.8, and 0 without a driver.
int driverVersion();

// Throws where there is no GPU, or the driver isInherited().
const Driver& driver();

// Throws unless `result` is success.
void check(int result, std::string_view action);

// Whether this process was forked from one that had started the driver. It cannot use the driver then.
bool isInherited();

// Waiting for a whole GPU while any thread captures a graph fails both. A capture holds this, and such waits share it.
std::shared_mutex& captureMutex();

}  // namespace braze::cuda
