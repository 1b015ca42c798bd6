#include "braze/device/devices.h"

#include <fstream>

#include "braze/base/format.h"
#include "braze/device/compilers.h"
#include "braze/device/cuda_context.h"

namespace braze {
namespace {

// What the driver says of an empty kernel whose blocks take a multiprocessor each. Where it cannot tell, none.
auto countResidentClusters(const DeviceInfo& info) {
  constexpr const char* kEmptyKernel =
      ".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry empty() { ret; }\n";
  constexpr unsigned kThreads = 512;
  const cuda::Driver& driver = cuda::driver();
  const auto shared_bytes = static_cast<int>(info.shared_memory_per_block);
  std::array<int, DeviceInfo::kLargestCluster> counts{info.processors};
  cuda::Handle module = nullptr;
  cuda::Handle function = nullptr;
  if (driver.moduleLoad(&module, kEmptyKernel) != 0 || driver.moduleGetFunction(&function, module, "empty") != 0 ||
      driver.functionSetAttribute(function, cuda::kFunctionMaxDynamicShared, shared_bytes) != 0)
    return counts;
  for (unsigned blocks = 2; blocks <= counts.size(); ++blocks) {
    cuda::LaunchAttribute cluster{cuda::kLaunchClusterDimension, {blocks, 1, 1}};
    const cuda::LaunchConfig config{{blocks, 1, 1}, {kThreads, 1, 1}, static_cast<unsigned>(shared_bytes),
                                    nullptr,        &cluster,         1};
    int count = 0;
    if (driver.countResidentClusters(&count, function, &config) != 0 || count == 0) break;
    counts[blocks - 1] = std::min(count, info.processors / static_cast<int>(blocks));
  }
  return counts;
}

DeviceInfo describe(const cuda::Gpu& gpu, const cuda::Context& context) {
  // A whole GPU with more has room for the largest cluster in one of its partitions. It is not asked: that takes a
  // compile, and chips of one model, whose partitions differ a little, must plan alike.
  constexpr int kMostProcessorsOfASmallGpu = 64;
  const cuda::ContextGuard guard(context);
  DeviceInfo info = gpu.info;
  if (cuda::DeviceResource resource{};
      context.number != 0 && cuda::driver().contextGetResource != nullptr &&
      cuda::driver().contextGetResource(context.handle, &resource, cuda::kResourceMultiprocessors) == 0 &&
      resource.multiprocessors > 0)
    info.processors = static_cast<int>(resource.multiprocessors);
  if (info.runsClustersOf(2) &&
      (info.processors < gpu.info.processors || info.processors <= kMostProcessorsOfASmallGpu))
    info.resident_clusters = countResidentClusters(info);
  return info;
}

}  // namespace

int cudaDeviceCount() { return cuda::deviceCount(); }

Device defaultDevice() { return cudaDeviceCount() > 0 ? Device::cuda() : Device::cpu(); }

DeviceInfo infoOf(Device device) {
  if (device.isCuda()) {
    const cuda::Context& context = cuda::contextOf(device);
    return context.info.get([&] { return describe(cuda::gpu(device.index), context); });
  }
  constexpr int kNominalCores = 16;
  const CpuCompiler& compiler = CpuCompiler::get();
  return {DeviceType::Cpu, kNominalCores, 0, int64_t{512} * 1024, compiler.vectorBytes(), compiler.exists()};
}

std::string modelNameOf(Device device) {
  if (device.isCuda()) return cuda::gpu(device.index).name;
  return processWide([] {
    // x86 gives a name, and Arm a number.
    std::ifstream facts("/proc/cpuinfo");
    for (std::string line; std::getline(facts, line);) {
      if (line.starts_with("model name") || line.starts_with("CPU part"))
        return std::string(trimmed(std::string_view(line).substr(line.find(':') + 1)));
    }
    return std::string("a CPU");
  });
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
