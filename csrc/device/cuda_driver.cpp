#include "braze/device/cuda_driver.h"

#include "braze/base/format.h"
#include "braze/base/locks.h"

namespace braze::cuda {
namespace {

constexpr int64_t kNotStarted = -1;
// The forkDepth() of the process that started the driver.
std::atomic<int64_t> started_at = kNotStarted;

const SharedLibrary& library() {
  return processWide([] { return SharedLibrary({"libcuda.so.1"}); });
}

std::string describeError(int result) {
  int (*getErrorString)(int, const char**) = library()["cuGetErrorString"];
  const char* message = nullptr;
  getErrorString(result, &message);
  return format("{} (error {})", message != nullptr ? message : "unknown error", result);
}

void checkNotInherited() {
  BRAZE_CHECK(!isInherited(),
              "CUDA cannot be used in a process that was forked after CUDA had started; spawn the process instead");
}

int startDriver() {
  if (!library().isOpen()) return 0;
  checkNotInherited();
  started_at = forkDepth();
  int (*initialize)(unsigned) = library()["cuInit"];
  int (*getCount)(int*) = library()["cuDeviceGetCount"];
  int count = 0;
  int result = initialize(0);
  if (result == kErrorNoDevice || result == kErrorStubLibrary) return 0;
  if (result == 0) result = getCount(&count);
  BRAZE_CHECK(result == 0,
              "the NVIDIA driver is installed, but failed to start: {}; repair it, or ask for the cpu by name",
              describeError(result));
  return count;
}

}  // namespace

bool isInherited() { return started_at != kNotStarted && started_at != forkDepth(); }

int deviceCount() {
  return processWide([] { return startDriver(); });
}

int driverVersion() {
  int version = 0;
  if (!library().isOpen()) return version;
  int (*getVersion)(int*) = library()["cuDriverGetVersion"];
  getVersion(&version);
  return version;
}

const Driver& driver() {
  BRAZE_CHECK(deviceCount() > 0, "a CUDA device was asked for, but this machine has no NVIDIA driver or no GPU");
  checkNotInherited();
  return processWide([] { return Driver{library()}; });
}

void check(int result, std::string_view action) {
  BRAZE_CHECK(result == 0, "CUDA failed while {}: {}", action, describeError(result));
}

std::shared_mutex& captureMutex() {
  return processWide([] { return std::shared_mutex(); });
}

}  // namespace braze::cuda
