// A part of a fusion as a fusion of its own, which can be timed without touching the user's tensors.
#pragma once

#include "braze/runtime/plan.h"

namespace braze {

// Plans a copy of `whole` as the kernels in `cut`. The copy's inputs are those of `whole`, in order.
Plan planTrial(const Segment& whole, const std::vector<Segment>& cut, const Target& target);

// Whether it runs without a fault when its integer inputs are 0 and its floats are anything.
bool runsOnMadeUpInputs(const Segment& segment);

}  // namespace braze
