#include "braze/device/cuda_graph.h"

#include <mutex>

#include "braze/device/cuda_context.h"

namespace braze {
namespace {

using cuda::driver;
using cuda::Handle;
using Owned = std::unique_ptr<void, int (*)(Handle)>;

Owned newEvent() {
  Handle event = nullptr;
  cuda::check(driver().eventCreate(&event, 0), "creating an event");
  return {event, driver().eventDestroy};
}

}  // namespace

CudaGraph::CudaGraph(Device device, const std::function<void(Stream)>& enqueue) : device_(device) {
  constexpr std::string_view kAction = "capturing a graph";
  const cuda::ContextGuard guard(device);
  // The default stream cannot be captured. With this one and the relaxed mode, other threads may do anything but wait
  // for the whole GPU.
  Handle stream = nullptr;
  cuda::check(driver().streamCreate(&stream, cuda::kStreamNonBlocking), kAction);
  const Owned own_stream(stream, driver().streamDestroy);
  std::unique_lock capturing(cuda::captureMutex());
  cuda::check(driver().beginCapture(stream, cuda::kCaptureRelaxed), kAction);
  std::exception_ptr failure;
  try {
    enqueue(stream);
  } catch (...) {
    failure = std::current_exception();
  }
  Handle graph = nullptr;
  const int ended = driver().endCapture(stream, &graph);
  capturing.unlock();
  const Owned own_graph(graph, driver().graphDestroy);
  if (failure) std::rethrow_exception(failure);
  cuda::check(ended, kAction);
  Handle instance = nullptr;
  cuda::check(driver().graphInstantiate(&instance, graph, 0), kAction);
  // The driver lets a launch that is under way finish.
  instance_ = {instance, [&context = cuda::contextOf(device)](Handle each) {
                 // A context of the caller's may be gone, and its graphs with it.
                 if (cuda::isInherited() || (context.number != 0 && context.number != cuda::callersContextNumber()))
                   return;
                 const cuda::ContextGuard destroying(context);
                 driver().instanceDestroy(each);
               }};
}

void CudaGraph::launch(Stream stream) const {
  const cuda::ContextGuard guard(device_);
  cuda::check(driver().graphLaunch(instance_.get(), stream), "launching a graph");
}

double CudaGraph::time(int count, Stream stream) const {
  constexpr std::string_view kAction = "timing a graph";
  const cuda::ContextGuard guard(device_);
  const Owned start = newEvent();
  const Owned stop = newEvent();
  // Keeps the GPU busy while the timed ones are queued.
  launch(stream);
  cuda::check(driver().eventRecord(start.get(), stream), kAction);
  for (int i = 0; i < count; ++i) launch(stream);
  cuda::check(driver().eventRecord(stop.get(), stream), kAction);
  cuda::check(driver().eventSynchronize(stop.get()), kAction);
  float milliseconds = 0;
  cuda::check(driver().eventElapsed(&milliseconds, start.get(), stop.get()), kAction);
  return 1000.0 * milliseconds;
}

}  // namespace braze
