#include "braze/device/devices.h"

#include <fstream>

#include "braze/base/format.h"
#include "braze/device/compilers.h"
#include "braze/device/cuda_driver.h"

namespace braze {

int cudaDeviceCount() { return cuda::deviceCount(); }

Device defaultDevice() { return cudaDeviceCount() > 0 ? Device::cuda() : Device::cpu(); }

DeviceInfo infoOf(Device device) {
  if (device.isCuda()) return cuda::gpu(device.index).info;
  constexpr int kNominalCores = 16;
  const CpuCompiler& compiler = CpuCompiler::get();
  return {DeviceType::Cpu, kNominalCores, 0, int64_t{512} * 1024, compiler.vectorBytes(), compiler.exists()};
}

std::string modelNameOf(Device device) {
  if (device.isCuda()) return cuda::gpu(device.index).name;
  static const std::string name = [] {
    // x86 gives a name, and Arm a number.
    std::ifstream facts("/proc/cpuinfo");
    for (std::string line; std::getline(facts, line);) {
      if (line.starts_with("model name") || line.starts_with("CPU part"))
        return std::string(trimmed(std::string_view(line).substr(line.find(':') + 1)));
    }
    return std::string("a CPU");
  }();
  return name;
}

void synchronize(Device device) {
  if (!device.isCuda()) return;
  const cuda::ContextGuard guard(device);
  const std::shared_lock no_capture(cuda::captureMutex());
  cuda::check(cuda::driver().contextSynchronize(), "waiting for the GPU");
}

bool isCapturing(Device device, Stream stream) {
  const cuda::ContextGuard guard(device);
  int status = cuda::kCaptureNone;
  cuda::check(cuda::driver().streamIsCapturing(stream, &status), "asking about a stream");
  return status != cuda::kCaptureNone;
}

}  // namespace braze
