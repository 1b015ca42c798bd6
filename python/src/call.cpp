#include "call.h"

namespace braze::python {
namespace {

// NumPy's scalars count, and 0-D arrays do not.
std::optional<Scalar> numberFrom(nb::handle object) {
  if (TorchCaller::isTensor(object)) return std::nullopt;
  if (!PyLong_Check(object.ptr()) && !PyFloat_Check(object.ptr()) && nb::hasattr(object, "__len__")) return {};
  std::variant<bool, int64_t, double> number;
  if (!nb::try_cast(object, number)) return std::nullopt;
  return std::visit([](auto value) { return Scalar(value); }, number);
}

bool isFromTorch(const nb::tuple& inputs) {
  if (!TorchCaller::isLoaded()) return false;
  for (const nb::handle input : inputs) {
    if (!numberFrom(input)) return TorchCaller::isTensor(input);
  }
  return true;
}

}  // namespace

Call::Call(FusionDefinition& definition, const nb::tuple& inputs, RunOptions options, bool guarded)
    : definition_(definition), options_(std::move(options)) {
  TorchCaller::adoptThreadCount();
  if (isFromTorch(inputs)) callers_.emplace<TorchCaller>(guarded);
  options_.host = caller_ = std::visit([](Caller& caller) { return &caller; }, callers_);
  arguments_.reserve(inputs.size());
  const std::vector<TensorView*>& declared = definition.fusion()->inputs();
  for (const nb::handle input : inputs) {
    const size_t position = arguments_.size();
    if (const std::optional<Scalar> number = numberFrom(input)) {
      arguments_.emplace_back(*number);
    } else {
      arguments_.emplace_back(
          caller_->importTensor(input, !guarded && position < declared.size() && declared[position]->isUpdated()));
    }
  }
  if (!options_.device) options_.device = deviceOfInputs();
  if (!options_.device) options_.device = caller_->usualDevice();
}

std::optional<Device> Call::deviceOfInputs() const {
  std::optional<Device> device;
  const std::vector<TensorView*>& declared = definition_.fusion()->inputs();
  for (size_t i = 0; i < std::min(arguments_.size(), declared.size()); ++i) {
    const auto* tensor = std::get_if<Tensor>(&arguments_[i]);
    if (tensor == nullptr || declared[i]->isCpuScalar()) continue;
    if (tensor->device.isCuda()) return tensor->device;
    device = tensor->device;
  }
  return device;
}

std::vector<Tensor> Call::execute() {
  if (!options_.seed && definition_.fusion()->usesSeed()) options_.seed = caller_->drawSeed(options_);
  const nb::gil_scoped_release no_gil;
  return definition_.execute(arguments_, options_);
}

nb::list Call::run() {
  const std::vector<Tensor> outputs = execute();
  nb::list results = nb::steal<nb::list>(PyList_New(std::ssize(outputs)));
  for (int64_t i = std::ssize(outputs); i-- > 0;) {
    PyList_SET_ITEM(results.ptr(), i, caller_->exportTensor(outputs[i]).release().ptr());
  }
  caller_->finish(results);
  return results;
}

nb::list Call::consume(const nb::list& inputs) {
  caller_->consumed = inputs;
  return run();
}

void Call::repeat(int64_t calls) {
  const nb::gil_scoped_release no_gil;
  options_.host = nullptr;
  for (int64_t call = 0; call < calls; ++call) definition_.execute(arguments_, options_);
}

Report Call::explain() const {
  const nb::gil_scoped_release no_gil;
  return definition_.explain(arguments_, options_);
}

void Call::validate(const Call& originals) {
  options_.seed = Scalar(nextSeed());
  const std::vector<Tensor> outputs = execute();
  RunOptions options = options_;
  options.host = nullptr;
  const nb::gil_scoped_release no_gil;
  testValidate(definition_.fusion(), outputs, originals.arguments_, options);
}

}  // namespace braze::python
