#pragma once

#include "braze/base/target.h"
#include "braze/ir/fusion.h"
#include "braze/runtime/call.h"

namespace braze {

// Answers the decisions of one plan of `fusion` from the stores, and under autotune by timing. It is empty unless the
// options or the environment ask for either. Trials take their memory and stream from `host`, which must outlive it.
// With `described`, the target's GPU need not exist, and only a replaced timer can time for it.
std::function<size_t(const Decision&)> deciderFor(const Fusion& fusion, const Target& target, Host& host,
                                                  bool described);

}  // namespace braze
