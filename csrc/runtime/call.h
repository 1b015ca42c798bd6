// What a caller passes to a fusion.
#pragma once

#include <optional>
#include <variant>

#include "braze/base/options.h"
#include "braze/device/tensor.h"

namespace braze {

using Argument = std::variant<Tensor, Scalar>;
using Arguments = std::vector<Argument>;

// Where a call's memory and streams come from. A framework overrides this to supply its own.
class Host {
 public:
  virtual ~Host() = default;

  virtual Stream stream(Device /*device*/) { return nullptr; }

  // Memory that the caller will get, or get a view of. It must be aligned to 16 bytes.
  virtual Tensor allocateOutput(const Shape& sizes, const Strides& strides, DataType dtype, Device device) {
    return Tensor::emptyStrided(sizes, strides, dtype, device, stream(device));
  }

  // Memory for use within the call, aligned to 256 bytes on a GPU and 16 on the CPU. It is released once its last use
  // has been queued on the stream.
  virtual std::shared_ptr<void> allocateScratch(int64_t bytes, Device device) {
    const Tensor memory = Tensor::empty({bytes}, DataType::UInt8, device, stream(device));
    return {memory.owner, memory.data};
  }

  static constexpr int64_t kLargeInputBytes = int64_t{1} << 20;
  // Tells that the last launch which touches a large input has been queued, if others follow and no output views it.
  virtual void doneWithInput(size_t /*position*/) {}
};

// Runs on one CUDA stream, with braze's own memory.
class StreamHost : public Host {
 public:
  explicit StreamHost(Stream stream) : stream_(stream) {}
  Stream stream(Device /*device*/) override { return stream_; }

 private:
  Stream stream_;
};

struct RunOptions {
  // Added to the options of the environment or the guards.
  OptionSet<EnableOption> enable;
  OptionSet<DisableOption> disable;
  // Where tensors made from nothing live. By default, with the inputs; without input tensors, on defaultDevice().
  std::optional<Device> device;
  // The seed of this call's random ops: an integer, or a 0-D Int tensor, which a CUDA graph reads anew at each replay.
  // By default the next of the sequence that manualSeed() starts.
  std::optional<Argument> seed;
  // By default, braze's own memory on the default stream.
  Host* host = nullptr;
  // Off in this call, whatever enables them.
  OptionSet<EnableOption> withheld;

  // These options together with those of the environment or the guards.
  Options inForce() const;
};

void manualSeed(uint64_t seed);
int64_t nextSeed();

}  // namespace braze
