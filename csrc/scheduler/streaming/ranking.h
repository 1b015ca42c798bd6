#pragma once

#include "braze/scheduler/registry.h"

namespace braze {

ChainSizes chainSizesOf(const Problem& problem, const Chain& chain);

// Every way in which the segment's device can stream the chain, the fastest estimate first.
std::vector<StreamingParams> rankStreamingParams(const Problem& problem, const Chain& chain);

// The best estimate for a segment that the streaming scheduler accepts.
double streamingMicrosecondsOf(const Problem& problem);

}  // namespace braze
