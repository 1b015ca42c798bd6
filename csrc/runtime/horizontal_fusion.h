#pragma once

#include "braze/runtime/plan.h"

namespace braze {

// Joins independent kernels of one member each into shared launches if `shares`, and prints every launch's source.
// `memoryOf` gives equal numbers for tensors that may share memory. The launches keep an order that respects every read
// and write.
std::vector<Launch> groupLaunches(std::vector<Launch> launches, const std::function<int(const TensorView*)>& memoryOf,
                                  bool shares, const Target& target);

}  // namespace braze
