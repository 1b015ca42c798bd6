#pragma once

#include <span>

#include "braze/device/loaded_kernel.h"
#include "braze/runtime/plan.h"

namespace braze {

// A kernel whose arguments are laid out once, so that a launch only fills in addresses and scalars.
class BoundKernel {
 public:
  // `slotOf` numbers the tensors.
  BoundKernel(const KernelLaunch& launch, std::shared_ptr<LoadedKernel> kernel,
              const std::function<int(const TensorView*)>& slotOf);

  // `addresses` has each slot's memory.
  void run(std::span<void* const> addresses, Stream stream) const;

 private:
  struct Address {
    size_t position;
    int slot;
  };
  struct HostValue : Address {
    DataType dtype;
  };
  struct Map : Address {
    int64_t offset_bytes;
    TensorMapShape shape;
  };

  std::shared_ptr<LoadedKernel> kernel_;
  LaunchShape shape_;
  // In 8-byte words.
  std::vector<uint64_t> arguments_;
  std::vector<Address> addresses_;
  std::vector<HostValue> host_values_;
  std::vector<Map> maps_;
};

}  // namespace braze
