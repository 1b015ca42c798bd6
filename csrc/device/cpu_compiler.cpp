#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <iostream>
#include <sstream>

#include "braze/base/containers.h"
#include "braze/base/files.h"
#include "braze/base/format.h"
#include "braze/base/hash.h"
#include "braze/base/locks.h"
#include "braze/device/compilers.h"
#include "braze/device/shared_library.h"
#include "braze/device/subprocess.h"

namespace braze {
namespace {

ProgramOutcome listMacros(const std::vector<std::string>& command, const std::string& architecture) {
  ProgramOutcome outcome =
      runProgram(concatenated(command, {"-march=" + architecture, "-E", "-dM", "-x", "c++", "/dev/null"}));
  // A compiler that has no room to write is not a missing one.
  for (const int error : {ENOSPC, EDQUOT, EFBIG}) {
    BRAZE_CHECK(outcome.succeeded || outcome.output.find(std::strerror(error)) == std::string::npos,
                "{} cannot write its files ({}); free some room, or set TMPDIR to a folder that has it", command[0],
                std::strerror(error));
  }
  return outcome;
}

// Of the macros, those for instructions that a compiler uses by itself. AMX is used only where Linux grants it.
std::vector<std::string> featuresIn(const std::string& macros) {
  constexpr std::string_view kFamilies[] = {"__SSE",
                                            "__SSSE",
                                            "__AVX",
                                            "__FMA",
                                            "__F16C",
                                            "__BMI",
                                            "__LZCNT",
                                            "__POPCNT",
                                            "__MOVBE",
                                            "__GFNI",
                                            "__XOP",
                                            "__TBM",
                                            "__APX",
                                            "__ARM_FEATURE_SVE",
                                            "__ARM_FEATURE_DOTPROD",
                                            "__ARM_FEATURE_FP16",
                                            "__ARM_FEATURE_BF16",
                                            "__ARM_FEATURE_MATMUL",
                                            "__ARM_FEATURE_COMPLEX"};
  std::vector<std::string> features;
  std::istringstream words(macros);
  for (std::string word; words >> word;) {
    if (anyOf(kFamilies, [&](std::string_view family) { return word.starts_with(family); }))
      addUnique(features, word.substr(2, word.find_last_not_of('_') - 1));
  }
  std::sort(features.begin(), features.end());
  return features;
}

// Throws if the compiler works, but does not know the architecture or would write code that this chip cannot run.
void checkArchitecture(const std::vector<std::string>& command, const std::string& architecture,
                       const ProgramOutcome& macros) {
  if (architecture == "native") return;
  const ProgramOutcome native = listMacros(command, "native");
  if (!native.succeeded) return;
  BRAZE_CHECK(macros.succeeded, "BRAZE_CPU_ARCH is '{}'; expected a value that {} takes for -march:\n{}", architecture,
              command[0], macros.output);
  const std::vector<std::string> present = featuresIn(native.output);
  const auto lacking =
      filter(featuresIn(macros.output), [&](const std::string& name) { return !contains(present, name); });
  BRAZE_CHECK(lacking.empty(),
              "BRAZE_CPU_ARCH is '{}', but this CPU lacks {}; expected native or an older architecture", architecture,
              join(lacking));
}

// A kernel binds to the symbol versions of the glibc that it was linked with, and no macro tells which that is.
std::string glibcVersion() {
  char version[64] = {};
  confstr(_CS_GNU_LIBC_VERSION, version, sizeof(version));
  return version;
}

// Linux gives a process the AMX registers only when it asks, and refuses where the chip or the kernel lacks them.
bool mayUseAmx() {
#ifdef SYS_arch_prctl
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

}  // namespace

const CpuCompiler& CpuCompiler::get() {
  return processWide([] { return CpuCompiler(); });
}

CpuCompiler::CpuCompiler() {
  // Contraction is off so that a value which is computed twice has the same bits; kernels ask for FMA where they want
  // it.
  std::vector<std::string> flags = {"-std=c++20",
                                    "-O2",
                                    "-ffp-contract=off",
                                    "-fno-math-errno",
                                    "-fno-trapping-math",
                                    "-fwrapv",
                                    "-fno-strict-aliasing",
                                    "-fno-exceptions",
                                    "-fopenmp-simd",
                                    "-fPIC",
                                    "-pipe",
                                    "-w",
                                    "-Wno-psabi"};
#ifdef __x86_64__
  // GCC's tunings would split vectors for Intel, and keep spare integers in vector registers for AMD.
  append(flags, {"-mtune=generic", "-mprefer-vector-width=512"});
#endif
  libraries_ = {"-nodefaultlibs", "-lm", "-lc", "-lgcc"};
  // glibc has had the whole set since 2.35.
  if (SharedLibrary({"libmvec.so.1"}).find("_ZGVbN4v_tanhf") != nullptr) {
    flags.emplace_back("-DBRAZE_LIBMVEC");
    libraries_.emplace_back("-lmvec");
  }
  const std::string chosen = environmentPath("BRAZE_CXX");
  const std::string architecture = lowerCase(environmentValue("BRAZE_CPU_ARCH", "native"));
  std::string complaints;
  for (const std::string& program :
       chosen.empty() ? std::vector<std::string>{"c++", "g++", "clang++"} : std::vector{chosen}) {
    const std::vector<std::string> command = concatenated({program}, flags);
    const ProgramOutcome macros = listMacros(command, architecture);
    checkArchitecture(command, architecture, macros);
    if (!macros.succeeded) {
      complaints += macros.output;
      continue;
    }
    const auto defines = [&](std::string_view macro) { return macros.output.find(macro) != std::string::npos; };
    if (defines("__AVX2__"))
      vector_bytes_ = defines("__AVX512BW__") && defines("__AVX512DQ__") && defines("__AVX512VL__") ? 64 : 32;
    command_ = concatenated(command, {"-march=" + architecture});
    if ((defines("__AMX_BF16__") || defines("__AMXBF16__")) && vector_bytes_ == 64 && mayUseAmx())
      command_.emplace_back("-DBRAZE_AMX");
    identity_ = digestOf(join(command_) + glibcVersion() + macros.output);
    return;
  }
  std::cerr << format(
      "braze: no working C++20 compiler was found ({}), so fusions on the CPU run op by op, which is slow. "
      "Install g++, or name a compiler in BRAZE_CXX.\n{}",
      chosen.empty() ? "c++, g++, clang++" : chosen, complaints);
}

std::string CpuCompiler::compile(const std::string& source, std::span<const EmbeddedHeader> headers) const {
  const TemporaryFolder folder;
  for (const EmbeddedHeader& header : headers) folder.write(header.name, header.text);
  const std::string binary = folder.path() / "kernel.so";
  const std::vector<std::string> command =
      concatenated(command_, {"-shared", "-I", folder.path(), folder.write("kernel.cpp", source), "-o", binary});
  const ProgramOutcome outcome = runProgram(concatenated(command, libraries_), folder.path());
  std::optional<std::string> bytes = readFile(binary);
  BRAZE_CHECK(outcome.succeeded && bytes, "{} could not compile a generated kernel:\n{}", command_[0],
              outcome.output.substr(0, 4000));
  return *std::move(bytes);
}

}  // namespace braze
