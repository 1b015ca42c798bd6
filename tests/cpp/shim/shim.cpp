#include "shim/shim.h"

#include <cstring>
#include <iostream>

#include "shim/grid.h"
#include "shim/tma.h"

// The library keeps its compiled kernels until the process ends.
extern "C" const char*
__asan_default_options() {  // NOLINT(bugprone-reserved-identifier, readability-identifier-naming)
  return "detect_leaks=0:detect_stack_use_after_return=0";
}

namespace braze::shim {
namespace {

// A load may take in all of the aligned chunk around an element. A store may not, so the slack is checked in the end.
constexpr int64_t kChunkBytes = 16;

struct Release {
  int64_t bytes;

  void operator()(unsigned char* memory) const {
    if (!std::all_of(memory + bytes, memory + roundUp(bytes, kChunkBytes),
                     [](int byte) { return byte == kUnwritten; })) {
      std::cerr << "a kernel wrote past the end of a tensor\n";
      std::abort();
    }
    std::free(memory);
  }
};

std::shared_ptr<void> allocate(int64_t bytes) {
  void* memory = std::aligned_alloc(kChunkBytes, roundUp(bytes, kChunkBytes));
  std::memset(memory, kUnwritten, roundUp(bytes, kChunkBytes));
  return {static_cast<unsigned char*>(memory), Release{bytes}};
}

Tensor emptyStrided(const Shape& sizes, const Strides& strides, DataType dtype) {
  const auto [low, high] = offsetRange(sizes, strides);
  const std::shared_ptr<void> memory = allocate((high - low + 1) * sizeOf(dtype));
  return Tensor{memory.get(), dtype, Device::cpu(), {}, {}, memory}.view(sizes, strides, -low);
}

class ShimHost : public Host {
 public:
  Tensor allocateOutput(const Shape& sizes, const Strides& strides, DataType dtype, Device device) override {
    return device.isCuda() ? emptyStrided(sizes, strides, dtype) : Host::allocateOutput(sizes, strides, dtype, device);
  }
  std::shared_ptr<void> allocateScratch(int64_t bytes, Device /*device*/) override { return allocate(bytes); }
};

class ShimKernel : public LoadedKernel {
 public:
  ShimKernel(const KernelLaunch& launch, const Mutation& mutation)
      : entry_(compile(launch.source, launch.name, mutation)) {}
  void launch(const LaunchShape& shape, const void* arguments, Stream /*stream*/) const override {
    runGrid(entry_, shape, arguments);
  }
  void encodeTensorMap(TensorMap* map, void* data, const TensorMapShape& shape) const override {
    shim::encodeTensorMap(map, data, shape);
  }

 private:
  Entry entry_;
};

}  // namespace

Tensor upload(const Tensor& host) {
  Tensor copy = emptyStrided(host.sizes, host.strides, host.dtype);
  copyOnHost(host, copy);
  return copy;
}

void showAsOnGpu(Argument& argument) {
  auto* tensor = std::get_if<Tensor>(&argument);
  if (tensor != nullptr && std::get_deleter<Release>(tensor->owner) != nullptr) tensor->device = Device::cuda();
}

Tensor asOnCpu(Tensor tensor) {
  tensor.device = Device::cpu();
  return tensor;
}

std::shared_ptr<LoadedKernel> load(const KernelLaunch& launch, const Mutation& mutation) {
  return launch.device.isCuda() ? std::make_shared<ShimKernel>(launch, mutation) : loadKernels({&launch}, {})[0];
}

Host& host() {
  static ShimHost host;
  return host;
}

}  // namespace braze::shim
