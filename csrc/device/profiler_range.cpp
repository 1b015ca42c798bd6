#include "braze/device/profiler_range.h"

#include "braze/base/locks.h"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#else
#define nvtxInitialize(reserved) static_cast<void>(0)
#define nvtxRangePushA(name) static_cast<void>(name)
#define nvtxRangePop() static_cast<void>(0)
#endif

namespace braze {

ProfilerRange::ProfilerRange(const char* name) {
  // NVTX starts under a lock of its own.
  processWide([] {
    const auto no_fork = delayForks();
    nvtxInitialize(nullptr);
    return true;
  });
  nvtxRangePushA(name);
}

ProfilerRange::~ProfilerRange() { nvtxRangePop(); }

}  // namespace braze
