// The verify option: a segment's results against the same ops, run one by one on the same device.
#pragma once

#include "braze/runtime/executable.h"

namespace braze {

// Throws an Error that names the segment, and a script that reproduces the call, if `outputs` are further from the
// float64 result than rounding explains. `load` and `settings` are those of the segment's own kernels.
void verifySegment(const Verification& segment, const Arguments& inputs, const std::vector<Tensor>& outputs,
                   const Executable::Loader& load, const Executable::Settings& settings, Host& host);

}  // namespace braze
