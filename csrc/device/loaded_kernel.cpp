#include "braze/device/loaded_kernel.h"

#include "braze/base/faults.h"
#include "braze/base/files.h"
#include "braze/base/format.h"
#include "braze/device/cuda_context.h"
#include "braze/device/memory.h"
#include "braze/device/threads.h"

namespace braze {
namespace {

class CpuKernel : public LoadedKernel {
 public:
  CpuKernel(const std::string& binary, const std::string& name)
      : library_(open(TemporaryFolder().write(name + ".so", binary))) {
    BRAZE_CHECK(library_.isOpen(),
                "cannot load a compiled kernel ({}); if its folder is mounted noexec, set TMPDIR to one that is not",
                library_.failure());
    entry_ = library_[name.c_str()];
  }

  void launch(const LaunchShape& shape, const void* arguments, Stream /*stream*/) const override {
    const auto run = [&](int64_t first, int64_t last) {
      CpuContext context{threadMemory(shape.shared_bytes), Fault::None};
      entry_(arguments, first, last, &context);
      if (context.fault == Fault::IndexOutOfRange) failIndex(context.op, context.value, context.bound);
      if (context.fault == Fault::DivisionByZero) failDivision(context.op);
    };
    parallelFor(shape.blocks, std::cref(run));
  }

 private:
  static SharedLibrary open(const std::string& path) {
    // A child would find the loader's lists half changed.
    const auto no_fork = delayForks();
    return SharedLibrary({path});
  }

  static unsigned char* threadMemory(int64_t bytes) {
    thread_local std::shared_ptr<void> memory;
    thread_local int64_t capacity = 0;
    if (bytes > capacity) {
      memory = allocate(bytes, Device::cpu());
      capacity = bytes;
    }
    return static_cast<unsigned char*>(memory.get());
  }

  SharedLibrary library_;
  CpuEntry entry_;
};

// The module is never unloaded: a CUDA graph may still hold a launch of it.
class GpuKernel : public LoadedKernel {
 public:
  GpuKernel(const std::string& cubin, const std::string& name, Device device)
      : gpu_(cuda::gpu(device.index)), context_(cuda::contextOf(device)) {
    const cuda::ContextGuard guard(context_);
    cuda::Handle module = nullptr;
    cuda::check(cuda::driver().moduleLoad(&module, cubin.data()), "loading a kernel");
    cuda::check(cuda::driver().moduleGetFunction(&function_, module, name.c_str()), "loading a kernel");
    cuda::check(cuda::driver().functionSetAttribute(function_, cuda::kFunctionMaxDynamicShared,
                                                    static_cast<int>(gpu_.info.shared_memory_per_block)),
                "loading a kernel");
  }

  void launch(const LaunchShape& shape, const void* arguments, Stream stream) const override {
    const cuda::ContextGuard guard(context_);
    cuda::LaunchAttribute attributes[2];
    unsigned count = 0;
    // Every kernel waits for its predecessor before it touches memory, so its start may overlap the predecessor's end.
    if (gpu_.info.compute_capability >= 90) attributes[count++] = {cuda::kLaunchProgrammaticSerialization, {1}};
    if (shape.cluster > 1)
      attributes[count++] = {cuda::kLaunchClusterDimension, {static_cast<unsigned>(shape.cluster), 1, 1}};
    const cuda::LaunchConfig config{{static_cast<unsigned>(shape.blocks), 1, 1},
                                    {static_cast<unsigned>(shape.threads), 1, 1},
                                    static_cast<unsigned>(shape.shared_bytes),
                                    stream,
                                    attributes,
                                    count};
    void* parameters[] = {const_cast<void*>(arguments)};
    cuda::check(cuda::driver().launch(&config, function_, parameters, nullptr), "launching a kernel");
  }

  void encodeTensorMap(TensorMap* map, void* data, const TensorMapShape& shape) const override {
    const cuda::ContextGuard guard(context_);
    const auto wide = [](int64_t value) { return static_cast<uint64_t>(value); };
    const uint64_t sizes[] = {wide(shape.sizes[0]), wide(shape.sizes[1]), wide(shape.sizes[2])};
    const uint64_t strides[] = {wide(shape.strides[0] * TensorMapShape::kElementBytes),
                                wide(shape.strides[1] * TensorMapShape::kElementBytes)};
    const unsigned box[] = {static_cast<unsigned>(128 / TensorMapShape::kElementBytes),
                            static_cast<unsigned>(shape.box_rows), 1};
    const unsigned steps[] = {1, 1, 1};
    cuda::check(cuda::driver().encodeTensorMap(map, cuda::kTensorMapUInt16, 3, data, sizes, strides, box, steps, 0,
                                               cuda::kTensorMapSwizzle128B, cuda::kTensorMapL2Promotion128B, 0),
                "describing a matmul operand");
  }

 private:
  const cuda::Gpu& gpu_;
  const cuda::Context& context_;
  cuda::Handle function_ = nullptr;
};

}  // namespace

std::shared_ptr<LoadedKernel> loadKernel(const std::string& binary, const std::string& name, Device device) {
  if (device.isCuda()) return std::make_shared<GpuKernel>(binary, name, device);
  return std::make_shared<CpuKernel>(binary, name);
}

void LoadedKernel::encodeTensorMap(TensorMap* /*map*/, void* /*data*/, const TensorMapShape& /*shape*/) const {
  throw InternalError("only a GPU kernel takes tensor maps");
}

}  // namespace braze
