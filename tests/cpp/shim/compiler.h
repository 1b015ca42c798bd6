#pragma once

#include <string>

#include "shim/machine.h"

namespace braze::shim {

// A mistake made on purpose: `from` becomes `to`, wherever it stands in a kernel or its headers.
struct Mutation {
  std::string from;
  std::string to;
};

// Whether the process has the sanitizers' run time.
bool hasSanitizers();

// Compiles CUDA text for the host, with checks of bounds and alignment if it has. The code stays loaded.
Entry compile(const std::string& source, const std::string& name, const Mutation& mutation);

}  // namespace braze::shim
