#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace braze {

enum class EnableOption : uint8_t { FuseMatmul, FuseMultipleMatmuls, Tf32, Autotune, CudaGraphs, Verify, KernelDebug };
enum class DisableOption : uint8_t {
  MatmulExprEval,
  HorizontalFusion,
  KernelCache,
  Wgmma,
  B2bGemm,
  DecisionCache,
  NarrowKernels
};
enum class DumpOption : uint8_t {
  FusionIr,
  SegmentedFusion,
  SegmenterLogging,
  SchedulerParams,
  KernelIr,
  CudaKernel,  // The text of each kernel, also on the CPU.
  Ptx,
  PythonDefinition
};

template <typename Option>
class OptionSet {
 public:
  // Reads a comma-separated list of names, in any case and with any spaces. No option takes arguments.
  static OptionSet parse(std::string_view list);

  bool has(Option option) const { return (bits_ & bit(option)) != 0; }
  void set(Option option) { bits_ |= bit(option); }
  void unset(Option option) { bits_ &= ~bit(option); }
  void add(OptionSet other) { bits_ |= other.bits_; }
  void remove(OptionSet other) { bits_ &= ~other.bits_; }
  uint32_t bits() const { return bits_; }
  std::vector<std::string_view> names() const;

 private:
  static uint32_t bit(Option option) { return 1U << static_cast<int>(option); }
  uint32_t bits_ = 0;
};

// Reads a list of what is to be off: names to disable, and names that could be enabled.
std::pair<OptionSet<DisableOption>, OptionSet<EnableOption>> parseTurnedOff(std::string_view list);

// Lets this thread change options until the guard ends. It starts from the options in force.
template <typename Option>
class OptionsGuard {
 public:
  OptionsGuard();
  explicit OptionsGuard(Option option) : OptionsGuard() { getCurOptions().set(option); }
  ~OptionsGuard();
  OptionsGuard(const OptionsGuard&) = delete;
  OptionsGuard& operator=(const OptionsGuard&) = delete;

  // The set of this thread's innermost guard.
  static OptionSet<Option>& getCurOptions();

 private:
  std::optional<OptionSet<Option>> previous_;
};

using EnableOptionsGuard = OptionsGuard<EnableOption>;
using DisableOptionsGuard = OptionsGuard<DisableOption>;
using DumpOptionsGuard = OptionsGuard<DumpOption>;

struct Options {
  OptionSet<EnableOption> enable;
  OptionSet<DisableOption> disable;
  OptionSet<DumpOption> dump;

  // This thread's guards, or else NVFUSER_ENABLE, NVFUSER_DISABLE and NVFUSER_DUMP.
  static Options current();

  bool has(EnableOption option) const { return enable.has(option); }
  bool has(DisableOption option) const { return disable.has(option); }
  bool has(DumpOption option) const { return dump.has(option); }
};

}  // namespace braze
