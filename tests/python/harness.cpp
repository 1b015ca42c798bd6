// Lets Python tests run a fusion on the shim, or with decisions of their own.
#include <nanobind/stl/function.h>
#include <nanobind/stl/pair.h>

#include "bindings.h"
#include "braze/base/containers.h"
#include "braze/scheduler/decision.h"
#include "shim/own_plan.h"

namespace braze::python {
namespace {

using Names = std::vector<std::string>;
using Input = std::variant<bool, int64_t, double, nb::capsule>;
using Decider = std::function<size_t(const std::string& kind, const Names& candidates)>;

Argument argumentOf(const Input& input, bool on_shim) {
  return std::visit(Overloaded{[&](const nb::capsule& capsule) -> Argument {
                                 Tensor tensor = fromDLPack(static_cast<DLManagedTensor*>(capsule.data())->dl_tensor);
                                 if (on_shim) tensor.device = Device::cuda();
                                 return tensor;
                               },
                               [](auto number) -> Argument { return Scalar(number); }},
                    input);
}

std::pair<std::vector<nb::capsule>, Report> run(const Definition& definition, const std::vector<Input>& inputs,
                                                const std::string& device, const Names& enable, const Names& disable,
                                                int shim_processors, const Decider& decide) {
  RunOptions options{.device = parseDevice(device)};
  for (const std::string& name : enable) options.enable.add(OptionSet<EnableOption>::parse(name));
  for (const std::string& name : disable) options.disable.add(OptionSet<DisableOption>::parse(name));
  test::PlanSettings settings{
      .decide = [&](const Decision& decision) { return decide(std::string(decision.kind.name), decision.candidates); }};
  if (shim_processors > 0) settings.shim_gpu.emplace(DeviceInfo::h100()).processors = shim_processors;
  const Arguments arguments =
      mapped(inputs, [&](const Input& input) { return argumentOf(input, shim_processors > 0); });
  const test::OwnPlan plan(*definition.fusion(), arguments, options, settings);
  return {mapped(plan.run(), [](const Tensor& output) { return nb::capsule(toDLPack(output), "dltensor_versioned"); }),
          plan.report()};
}

}  // namespace
}  // namespace braze::python

NB_MODULE(_harness, module) {
  module.def("run", braze::python::run,
             "Takes and gives tensors as DLPack capsules. With `shim_processors`, CPU tensors stand for an H100's.");
}
