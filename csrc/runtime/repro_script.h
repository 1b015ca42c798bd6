#pragma once

#include <filesystem>

#include "braze/runtime/plan.h"

namespace braze {

// Writes the segment's inputs, and a Python script that verifies it on them, into a new private folder among the
// temporary files. Returns the script's path.
std::filesystem::path writeReproScript(const Verification& segment, const Arguments& inputs,
                                       const std::function<Tensor(const Tensor&)>& download);

}  // namespace braze
