#include "shim/own_plan.h"

#include "braze/base/containers.h"
#include "braze/device/devices.h"
#include "shim/shim.h"

namespace braze::test {

OwnPlan::OwnPlan(const Fusion& fusion, Arguments inputs, RunOptions options, const PlanSettings& settings)
    : on_shim_(settings.shim_gpu.has_value()), arguments_(std::move(inputs)) {
  for (Argument& input : arguments_) shim::showAsOnGpu(input);
  if (options.seed) shim::showAsOnGpu(*options.seed);
  const Target target{
      {options.enable, options.disable, Options::current().dump},
      [gpu = settings.shim_gpu](Device device) { return gpu && device.isCuda() ? *gpu : infoOf(device); },
      settings.decide};
  Executable::Settings run_settings{!on_shim_ && target.options.has(EnableOption::CudaGraphs)};
  Executable::Loader load = [in_force = target.options](const std::vector<const KernelLaunch*>& launches) {
    return loadKernels(launches, in_force);
  };
  if (on_shim_) {
    // The shim's sanitizer sees past the end of an intermediate only if that has an allocation of its own.
    run_settings.most_packed_bytes = 0;
    run_settings.download = shim::asOnCpu;
    load = [mutation = settings.mutation](const std::vector<const KernelLaunch*>& launches) {
      return mapped(launches, [&](const KernelLaunch* each) { return shim::load(*each, mutation); });
    };
  }
  inputs_.emplace(fusion, arguments_, options);
  executable_.emplace(makePlan(fusion, SignatureReader(fusion).read(*inputs_, options), target), load, run_settings);
}

std::vector<Tensor> OwnPlan::run() const {
  Host own;
  return on_shim_ ? mapped(executable_->run(*inputs_, shim::host()), shim::asOnCpu) : executable_->run(*inputs_, own);
}

}  // namespace braze::test
