// On a GPU, rows that lie across their input's memory and along their output's, as where a norm follows a permute. A
// block copies a tile of whole rows to shared memory along the input, and then works along each row. So no transpose
// has to follow.
#pragma once

#include "braze/scheduler/loops.h"

namespace braze {

// For a segment whose stages all run along `reduced`.
bool hasTransposedRows(const Problem& problem, VariableSet reduced);

// Sets the loops of a kernel that has its stages.
Schedule scheduleTransposedRows(LoopKernel kernel, const Problem& problem, VariableSet reduced);

}  // namespace braze
