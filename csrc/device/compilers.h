// Turns kernel text into machine code.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "braze/base/embedded_header.h"

namespace braze {

// The system's C++ compiler: BRAZE_CXX, or else c++, g++ or clang++ on the PATH. It targets this machine, or the -march
// in BRAZE_CPU_ARCH.
class CpuCompiler {
 public:
  static const CpuCompiler& get();

  bool exists() const { return !command_.empty(); }
  int64_t vectorBytes() const { return vector_bytes_; }
  // Changes with the compiler's version, its flags, the CPU's features and glibc's version.
  const std::string& identity() const { return identity_; }

  // The bytes of a shared library.
  std::string compile(const std::string& source, std::span<const EmbeddedHeader> headers) const;

 private:
  CpuCompiler();

  std::vector<std::string> command_;
  std::vector<std::string> libraries_;
  std::string identity_;
  int64_t vector_bytes_ = 16;
};

// NVRTC. It needs no GPU.
class CudaCompiler {
 public:
  struct Result {
    std::string cubin;
    std::string ptx;
    // Holds the assembler's report of registers and spills.
    std::string log;
  };

  static bool exists();
  explicit CudaCompiler(int compute_capability);

  std::string identity() const;
  Result compile(const std::string& source, std::span<const EmbeddedHeader> headers) const;

 private:
  std::vector<std::string> flags_;
};

}  // namespace braze
