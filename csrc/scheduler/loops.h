// Figures and helpers that the schedulers of generated loops share.
#pragma once

#include "braze/scheduler/accesses.h"

namespace braze {

// One block size wherever possible, so that small kernels can share a launch.
inline constexpr int64_t kBlockThreads = 256;

// The threads that a GPU needs to hide the latency of its memory.
inline int64_t threadsToFill(const DeviceInfo& device) { return int64_t{1024} * device.processors; }

// Whether a GPU's kernel is so small that its time is one thread's, which fewer lanes then shorten.
bool isTiny(const Problem& problem);

// Whether short rows, which vectors of `lanes` would straddle, are whole vectors of half as many.
inline bool fitsHalfVectors(int64_t length, int64_t lanes) { return lanes == 8 && length < 64 && length % 8 == 4; }

// How many points of the loops make a task that is worth handing to another CPU thread.
int64_t pointsPerTask(const Accesses& accesses);

// The tasks for all points of a CPU's loops: one, or a number that shares out evenly over the cores.
int64_t taskCountOf(const Accesses& accesses, const DeviceInfo& device, int64_t points);

// How often a loop's body is worth unrolling.
int64_t mostCopiesOf(const IterationSpace& space);

// How many vectors a GPU thread should have in flight, where there is work enough to fill the GPU anyway.
int64_t unrollFor(const IterationSpace& space, int64_t bytes_per_vector, int64_t wanted_bytes);

// A kernel that writes all of a space's outputs, with no loops yet.
LoopKernel kernelFor(const IterationSpace& space);

// Refuses a segment that would read or write a large tensor across its rows.
Verdict acceptsLayouts(const Problem& problem, const Accesses& accesses);

}  // namespace braze
