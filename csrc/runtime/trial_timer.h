#pragma once

#include "braze/runtime/plan.h"

namespace braze {

// Compiles plans that have the same inputs in parallel, and races them on made-up values in memory from `host`. Returns
// the microseconds of each. `title` labels the progress bar.
std::vector<double> timeTrials(std::vector<Plan> plans, const Options& options, Host& host, std::string_view title);

}  // namespace braze
