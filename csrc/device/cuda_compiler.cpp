#include <memory>

#include "braze/base/containers.h"
#include "braze/base/format.h"
#include "braze/base/locks.h"
#include "braze/device/compilers.h"
#include "braze/device/cuda_driver.h"

namespace braze {
namespace {

using Program = void*;

struct Nvrtc {
  // One of a program's products.
  struct Product {
    int (*size)(Program, size_t*);
    int (*bytes)(Program, char*);

    std::string of(Program program) const {
      size_t length = 0;
      size(program, &length);
      std::string text(length, '\0');
      if (length > 0) bytes(program, text.data());
      return text;
    }
  };

  SharedLibrary library{toolkitLibraryNames("nvrtc", cuda::driverVersion())};
  int (*version)(int*, int*) = library["nvrtcVersion"];
  int (*countArchitectures)(int*) = library["nvrtcGetNumSupportedArchs"];
  int (*architectures)(int*) = library["nvrtcGetSupportedArchs"];
  const char* (*errorString)(int) = library["nvrtcGetErrorString"];
  int (*create)(Program*, const char*, const char*, int, const char* const*,
                const char* const*) = library["nvrtcCreateProgram"];
  int (*destroy)(Program*) = library["nvrtcDestroyProgram"];
  int (*compile)(Program, int, const char* const*) = library["nvrtcCompileProgram"];
  Product log{library["nvrtcGetProgramLogSize"], library["nvrtcGetProgramLog"]};
  Product ptx{library["nvrtcGetPTXSize"], library["nvrtcGetPTX"]};
  Product cubin{library["nvrtcGetCUBINSize"], library["nvrtcGetCUBIN"]};
  // NVRTC opens these by name alone, which fails in a wheel's folder unless the process has them already.
  SharedLibrary builtins{{"libnvrtc-builtins.so." + release()}};

  // "13.0"
  std::string release() const {
    int major = 0;
    int minor = 0;
    version(&major, &minor);
    return format("{}.{}", major, minor);
  }
};

const Nvrtc& nvrtc() {
  return processWide([] { return Nvrtc(); });
}

// Code for the first chip of a generation also runs on its later ones, which an older NVRTC does not know.
std::string architectureFor(int capability) {
  int count = 0;
  nvrtc().countArchitectures(&count);
  std::vector<int> known(count);
  nvrtc().architectures(known.data());
  const int chosen = contains(known, capability) ? capability : capability / 10 * 10;
  BRAZE_CHECK(contains(known, chosen), "NVRTC {} cannot compile for compute capability {}.{}; expected a newer NVRTC",
              nvrtc().release(), capability / 10, capability % 10);
  return format("sm_{}{}", chosen, capability == 90 ? "a" : "");
}

std::string withoutTerminator(std::string text) {
  if (!text.empty()) text.pop_back();
  return text;
}

}  // namespace

bool CudaCompiler::exists() { return SharedLibrary(toolkitLibraryNames("nvrtc", cuda::driverVersion())).isOpen(); }

CudaCompiler::CudaCompiler(int compute_capability)
    : flags_{"--std=c++20", "--gpu-architecture=" + architectureFor(compute_capability),
             // Contraction is off so that a value which is computed twice has the same bits.
             "--fmad=false", "--device-as-default-execution-space", "--ptxas-options=-v", "--diag-suppress=177,550"} {}

std::string CudaCompiler::identity() const { return format("nvrtc {} {}", nvrtc().release(), flags_); }

CudaCompiler::Result CudaCompiler::compile(const std::string& source, std::span<const EmbeddedHeader> headers) const {
  const auto names = mapped(headers, [](const EmbeddedHeader& header) { return header.name; });
  const auto texts = mapped(headers, [](const EmbeddedHeader& header) { return header.text; });
  const auto flags = mapped(flags_, [](const std::string& flag) { return flag.c_str(); });
  Program program = nullptr;
  int result = nvrtc().create(&program, source.c_str(), "kernel.cu", static_cast<int>(headers.size()), texts.data(),
                              names.data());
  BRAZE_CHECK(result == 0, "NVRTC could not start: {}", nvrtc().errorString(result));
  const std::unique_ptr<Program, int (*)(Program*)> owner(&program, nvrtc().destroy);
  result = nvrtc().compile(program, static_cast<int>(flags.size()), flags.data());
  std::string log = withoutTerminator(nvrtc().log.of(program));
  BRAZE_CHECK(result == 0, "NVRTC could not compile a generated kernel ({}):\n{}", nvrtc().errorString(result),
              log.substr(0, 4000));
  return {nvrtc().cubin.of(program), withoutTerminator(nvrtc().ptx.of(program)), std::move(log)};
}

}  // namespace braze
