// Runs the CUDA text of kernels on the host. It has no cuBLASLt.
#pragma once

#include "braze/runtime/executable.h"
#include "shim/compiler.h"

namespace braze::shim {

// A copy with the same strides. It is a CPU tensor, so that a test can read it.
Tensor upload(const Tensor& host);
// Puts an uploaded tensor, or a view of one, on the GPU as far as a plan is concerned.
void showAsOnGpu(Argument& argument);

// The reverse, for any tensor in the shim's memory.
Tensor asOnCpu(Tensor tensor);

std::shared_ptr<LoadedKernel> load(const KernelLaunch& launch, const Mutation& mutation);
// Gives memory whose bounds are checked.
Host& host();

}  // namespace braze::shim
