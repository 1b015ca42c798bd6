// The parts of the module, one a file.
#pragma once

#include "casters.h"

namespace braze::python {

void bindOps(nb::module_& module);
void bindReport(nb::module_& module);
void bindTuning(nb::module_& module);
void bindDefinition(nb::module_& module);

// One scalar for each axis.
std::vector<Val*> sizesOf(TensorView* tensor);

// `fd.ops`. The values that it makes keep it alive, and it keeps the fusion alive.
struct Ops {
  Fusion* fusion;
};

}  // namespace braze::python
