#pragma once

#include <span>

#include "braze/base/embedded_header.h"
#include "braze/lower/kernel_ir.h"

namespace braze {

// The headers in codegen/kernels, and those of base that they include.
std::span<const EmbeddedHeader> kernelHeaders();

// A kernel's arguments and functions, as the inside of a struct.
std::string printBody(const kir::Kernel& kernel);

// Kernels with one body that run in one launch.
struct KernelRun {
  const kir::Kernel* kernel;
  std::string_view body;
  size_t count = 1;
};

// The CUDA or C++ source of one launch, whose entry point is `name`.
//
// With one kernel, the entry's argument is that kernel's Arguments. With more, it is the Arguments of each in turn, and
// then for each an int64: the block at which the next one starts.
std::string printSource(const std::string& name, const std::vector<KernelRun>& runs);

}  // namespace braze
