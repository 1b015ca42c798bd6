#pragma once

#include <memory>
#include <string>

#include "braze/base/kernel_abi.h"
#include "braze/base/launch.h"
#include "braze/device/tensor.h"

namespace braze {

// Machine code that is ready to run on one device. On a GPU it runs in the context that it was loaded in.
class LoadedKernel {
 public:
  virtual ~LoadedKernel() = default;

  // `arguments` is the kernel's one argument, a struct. A CPU kernel has finished on return, and throws on a bad index.
  virtual void launch(const LaunchShape& shape, const void* arguments, Stream stream) const = 0;

  // Describes a tensor to a GPU kernel's TMA instructions.
  virtual void encodeTensorMap(TensorMap* map, void* data, const TensorMapShape& shape) const;
};

std::shared_ptr<LoadedKernel> loadKernel(const std::string& binary, const std::string& name, Device device);

}  // namespace braze
