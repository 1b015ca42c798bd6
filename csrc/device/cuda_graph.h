#pragma once

#include <functional>
#include <memory>

#include "braze/device/tensor.h"

namespace braze {

// Launches that are recorded once, and then queued as one. One thread at a time may use it.
class CudaGraph {
 public:
  // Records what `enqueue` queues on the stream that it is given. None of it runs, and it must not call synchronize().
  CudaGraph(Device device, const std::function<void(Stream)>& enqueue);

  void launch(Stream stream) const;
  // Launches it `count` times, waits, and returns the microseconds that the GPU took.
  double time(int count, Stream stream) const;

 private:
  Device device_;
  std::shared_ptr<void> instance_;
};

}  // namespace braze
