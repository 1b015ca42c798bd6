// Runs a fusion in ways that FusionExecutorCache gives no say in: on the shim, or with fixed decisions.
#pragma once

#include "braze/base/target.h"
#include "braze/runtime/executable.h"
#include "shim/compiler.h"

namespace braze::test {

struct PlanSettings {
  // If set, GPU kernels are planned for this GPU, and run on the shim.
  std::optional<DeviceInfo> shim_gpu;
  std::function<size_t(const Decision&)> decide;
  shim::Mutation mutation;
};

// One call. The shim's tensors come from shim::upload(), and its outputs are CPU tensors.
class OwnPlan {
 public:
  OwnPlan(const Fusion& fusion, Arguments inputs, RunOptions options, const PlanSettings& settings);
  OwnPlan(const OwnPlan&) = delete;
  OwnPlan& operator=(const OwnPlan&) = delete;

  std::vector<Tensor> run() const;
  const Report& report() const { return executable_->report(); }

 private:
  bool on_shim_;
  Arguments arguments_;
  std::optional<CallInputs> inputs_;
  std::optional<Executable> executable_;
};

}  // namespace braze::test
