// What TMA makes of a tensor map: boxes that are 64 values wide, swizzled in shared memory, and clipped to the tensor.
#pragma once

#include "braze/base/kernel_abi.h"
#include "braze/base/launch.h"
#include "shim/hopper_machine.h"
#include "shim/shared_memory.h"

namespace braze::shim {

// Refuses what cuTensorMapEncodeTiled does.
void encodeTensorMap(TensorMap* map, void* data, const TensorMapShape& shape);

// A box of a tensor, and the address of its place in shared memory.
class Box {
 public:
  Box(const BoxPlace& place, uint32_t address);

  uint32_t address() const { return address_; }
  uint32_t bytes() const;

  void spoil(SharedMemory& shared) const;
  void load(SharedMemory& shared) const;
  void store(SharedMemory& shared) const;

  struct Map {
    unsigned char* data;
    TensorMapShape shape;
  };

 private:
  // Calls visit(16 bytes of shared memory, the tensor's bytes for them, how many of those are inside the tensor).
  template <typename Visit>
  void forEachChunk(SharedMemory& shared, Visit visit) const;

  Map map_{};
  BoxPlace place_;
  uint32_t address_;
};

}  // namespace braze::shim
