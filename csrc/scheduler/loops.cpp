#include "braze/scheduler/loops.h"

#include <numeric>

#include "braze/scheduler/cost.h"

namespace braze {

bool isTiny(const Problem& problem) {
  return problem.device.isCuda() && problem.alone &&
         problem.space().extentOf(problem.space().variables) <= threadsToFill(problem.device) / 2;
}

int64_t pointsPerTask(const Accesses& accesses) {
  constexpr double kWorkPerTask = 256e3;
  constexpr double kWorkOfMemory = 6;
  constexpr double kWorkOfScattering = 16;
  const double work = kWorkOfMemory + kWorkOfScattering * static_cast<double>(accesses.countScattered()) +
                      workPerPoint(accesses.space());
  return std::max<int64_t>(1024, static_cast<int64_t>(kWorkPerTask / work));
}

int64_t mostCopiesOf(const IterationSpace& space) {
  // A long body hides latency by itself, and every copy of it adds to the time to compile.
  constexpr double kMostWork = 320;
  return std::min<int64_t>(8, static_cast<int64_t>(kMostWork / std::max(1.0, workPerPoint(space))));
}

int64_t unrollFor(const IterationSpace& space, int64_t bytes_per_vector, int64_t wanted_bytes) {
  return powerOfTwoBelow(std::min(wanted_bytes / bytes_per_vector, mostCopiesOf(space)));
}

int64_t taskCountOf(const Accesses& accesses, const DeviceInfo& device, int64_t points) {
  const int64_t worthwhile = points / pointsPerTask(accesses);
  return worthwhile < 2 ? 1 : roundUp(worthwhile, device.processors);
}

LoopKernel kernelFor(const IterationSpace& space) {
  LoopKernel kernel{space};
  kernel.stores.resize(space.stores.size());
  std::iota(kernel.stores.begin(), kernel.stores.end(), 0);
  return kernel;
}

Verdict acceptsLayouts(const Problem& problem, const Accesses& accesses) {
  if (problem.segment.isSingleOp()) return accept();
  for (const Access& access : accesses.transposed()) {
    if (!accesses.isSmall(access))
      return refuse("{} and {} have different inner axes", access.tensor, accesses.streams()[0].tensor);
  }
  return accept();
}

}  // namespace braze
