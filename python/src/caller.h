// The array library on the other side of one call.
#pragma once

#include <span>

#include "casters.h"

namespace braze::python {

// Host's functions are called without the GIL, and all others with it.
class Caller : public Host {
 public:
  // The result borrows the object's memory.
  virtual Tensor importTensor(nb::handle object, bool written) = 0;
  virtual nb::object exportTensor(const Tensor& tensor) = 0;
  // May replace the exported outputs.
  virtual void finish(const nb::list& /*outputs*/) {}
  // Where a fusion without input tensors runs.
  virtual Device usualDevice() = 0;
  // Empty for braze's own sequence.
  virtual std::optional<Argument> drawSeed(const RunOptions& options) = 0;

  void doneWithInput(size_t position) override {
    if (!consumed.is_valid()) return;
    const nb::gil_scoped_acquire gil;
    consumed[position] = nb::none();
  }

  // The list of inputs, if the call may let go of them.
  nb::handle consumed;

 protected:
  // An `owner` that only names the object, which must outlive the call.
  static std::shared_ptr<void> borrowedOwner(nb::handle object) { return {std::shared_ptr<void>(), object.ptr()}; }
  static nb::handle lenderOf(const Tensor& tensor) {
    return tensor.owner.use_count() == 0 ? static_cast<PyObject*>(tensor.owner.get()) : nullptr;
  }
};

// PyTorch's tensors, allocator, current stream and random state.
class TorchCaller final : public Caller {
 public:
  // `guarded`: torch.compile vouches for the inputs, and tracks writes to them itself.
  explicit TorchCaller(bool guarded) : guarded_(guarded) {}

  // Whether the process has imported PyTorch. Only these three work before it has, or with too old a version.
  static bool isLoaded();
  static bool isTensor(nb::handle object);
  // OpenMP keeps a count of threads for each thread, and PyTorch sets a new thread's only when it first needs it.
  static void adoptThreadCount();

  // A 0-D tensor from the device's generator. A GPU's seed is drawn on the host, which saves a launch, unless it is to
  // be `on_device`, other threads may draw too, or a CUDA graph may have to draw it anew. The value is the same either
  // way.
  nb::object newSeed(const RunOptions& options, bool on_device);

  Tensor importTensor(nb::handle object, bool written) override;
  nb::object exportTensor(const Tensor& tensor) override;
  void finish(const nb::list& outputs) override;
  Device usualDevice() override;
  std::optional<Argument> drawSeed(const RunOptions& options) override;

  Stream stream(Device device) override;
  Tensor allocateOutput(const Shape& sizes, const Strides& strides, DataType dtype, Device device) override;
  std::shared_ptr<void> allocateScratch(int64_t bytes, Device device) override;

 private:
  // Refuses what autograd would lose, or notes it for finish().
  void trackForAutograd(nb::handle object, const Tensor& tensor, bool written);

  bool guarded_;
  // The inputs that require a gradient, and those that are updated.
  std::vector<nb::handle> differentiable_;
  std::vector<nb::handle> updated_;
  // The tensors made for this call that have not been handed out yet.
  std::vector<nb::object> made_;
  std::optional<std::pair<Device, Stream>> last_stream_;
};

// NumPy arrays on the CPU and CuPy arrays on a GPU, in braze's own memory.
class ArrayCaller final : public Caller {
 public:
  Tensor importTensor(nb::handle object, bool written) override;
  nb::object exportTensor(const Tensor& tensor) override;
  Device usualDevice() override { return Device::cpu(); }
  std::optional<Argument> drawSeed(const RunOptions& /*options*/) override { return std::nullopt; }

  Stream stream(Device device) override;

 private:
  // What the inputs were exported as. That, and not the input, keeps the memory alive.
  std::vector<nb::object> imported_;
};

}  // namespace braze::python
