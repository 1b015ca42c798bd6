#pragma once

#include "braze/ir/fusion.h"

namespace braze {

// The cumulative sums of a tensor whose sizes are known, in reductions. Each sum has a fixed order of additions.
TensorView* runningSums(TensorView* tensor, int64_t axis);

}  // namespace braze
