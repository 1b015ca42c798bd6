#pragma once

#include "braze/base/launch.h"
#include "shim/machine.h"

namespace braze::shim {

// Runs a launch with a fibre for each thread. Each warp, and each block of a cluster, runs as far ahead of the others
// as the barriers let it, so a missing barrier gives a wrong result. An index out of range throws IndexError, and a
// deadlock or a misused instruction InternalError.
void runGrid(Entry entry, const LaunchShape& shape, const void* arguments);

}  // namespace braze::shim
