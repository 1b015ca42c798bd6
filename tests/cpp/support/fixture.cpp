#include "support/fixture.h"

#include "shim/own_plan.h"
#include "shim/shim.h"
#include "support/deciders.h"

namespace braze::test {

std::string toString(Backend backend) {
  constexpr const char* kNames[] = {"Cpu", "Cuda", "Shim"};
  return kNames[static_cast<int>(backend)];
}

std::string Outcome::parameters() const {
  return join(report.segments, "\n", [](const SegmentReport& segment) { return segment.parameters; });
}

FusionDefinition defineFusion(const Tensors& inputs, const Definition& definition,
                              const std::map<size_t, size_t>& updates) {
  FusionDefinition fusion;
  const FusionGuard guard(fusion.fusion());
  const TensorViews declared = mapped(inputs, [&](const Tensor& input) { return fusion.defineTensorLike(input); });
  const TensorViews outputs = definition(declared);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (updates.contains(i)) {
      fusion.addOutput(outputs[i], declared[updates.at(i)]);
    } else {
      fusion.addOutput(outputs[i]);
    }
  }
  return fusion;
}

Arguments argumentsOf(const Tensors& tensors) { return {tensors.begin(), tensors.end()}; }

Tensor describedOnGpu(const Shape& sizes, DataType dtype) {
  alignas(16) static char never_read;
  return {&never_read, dtype, Device::cuda(), sizes, contiguousStrides(sizes)};
}

Tensor snapshotOf(const Tensor& tensor) {
  Tensor copy = Tensor::empty(tensor.sizes, tensor.dtype);
  copyOnHost(tensor.to(Device::cpu()), copy);
  return copy;
}

Fixture::Fixture(Backend backend) : backend_(backend) {
  options_.seed = Scalar(2024);
  options_.device = device();
  // Small inputs are to test what large ones run.
  disable(DisableOption::NarrowKernels);
}

void Fixture::SetUp() {
  if (backend_ == Backend::Cuda && cudaDeviceCount() == 0) GTEST_SKIP() << "there is no GPU";
  if (backend_ == Backend::Shim && !shim::hasSanitizers()) GTEST_SKIP() << "the shim runs in braze_shim_tests";
}

Tensor Fixture::place(const Tensor& host) const {
  return backend_ == Backend::Shim ? shim::upload(host) : host.to(device());
}

Tensor Fixture::randn(const Shape& sizes, DataType dtype, double deviation) {
  return place(Tensor::randn(sizes, dtype, Device::cpu(), bits_(), deviation));
}

Tensor Fixture::randint(const Shape& sizes, int64_t low, int64_t high, DataType dtype) {
  Values values(numelOf(sizes));
  for (double& value : values) value = static_cast<double>(low + static_cast<int64_t>(bits_() % (high - low)));
  return tensorOf(sizes, values, dtype);
}

Tensor Fixture::tensorOf(const Shape& sizes, const Values& values, DataType dtype) const {
  return place(Tensor::fromValues(sizes, values, dtype));
}

void Fixture::takeMatmulCandidate(size_t rank) { decide_ = takingRank("tile", rank); }

void Fixture::streamEveryChain(size_t rank) {
  enable(EnableOption::FuseMatmul);
  decide_ = takingName("chain", "fused", takingRank("stream", rank));
}

Outcome Fixture::runOwnPlan(const Fusion& fusion, const Arguments& inputs) const {
  const OwnPlan plan(fusion, inputs, options_,
                     {backend_ == Backend::Shim ? std::optional(shim_gpu_) : std::nullopt, decide_, mutation_});
  for (int i = 0; i < warm_ups_; ++i) plan.run();
  return {plan.run(), plan.report()};
}

Outcome Fixture::run(FusionDefinition& fusion, const Arguments& inputs) {
  if (backend_ == Backend::Shim || decide_) return runOwnPlan(*fusion.fusion(), inputs);
  for (int i = 0; i < warm_ups_; ++i) fusion.execute(inputs, options_);
  return {fusion.execute(inputs, options_), *fusion.executorCache().getMostRecentKernelRuntime()};
}

Outcome Fixture::run(const Tensors& inputs, const Definition& definition) {
  FusionDefinition fusion = defineFusion(inputs, definition);
  return run(fusion, argumentsOf(inputs));
}

namespace {

void validate(const FusionDefinition& fusion, const Outcome& outcome, const Arguments& inputs, RunOptions options) {
  // The shim's tensors are CPU tensors to all but the shim.
  options.device.reset();
  try {
    testValidate(fusion.fusion(), outcome.outputs, inputs, options);
  } catch (const Error& error) {
    fail("{}\n{}", error.what(), outcome.report);
  }
}

}  // namespace

Outcome Fixture::check(FusionDefinition& fusion, const Arguments& inputs) {
  Outcome outcome = run(fusion, inputs);
  validate(fusion, outcome, inputs, options_);
  return outcome;
}

Outcome Fixture::check(const Tensors& inputs, const Definition& definition, const std::map<size_t, size_t>& updates,
                       const Arguments& scalars) {
  FusionDefinition fusion = defineFusion(inputs, definition, updates);
  const Arguments arguments = concatenated(argumentsOf(inputs), scalars);
  if (updates.empty()) return check(fusion, arguments);
  const Tensors before = mapped(inputs, snapshotOf);
  Outcome outcome = run(fusion, arguments);
  for (const auto& [output, input] : updates)
    outcome.outputs.insert(outcome.outputs.begin() + static_cast<int64_t>(output), inputs[input]);
  validate(defineFusion(before, definition), outcome, concatenated(argumentsOf(before), scalars), options_);
  return outcome;
}

Outcome Fixture::checkAs(SchedulerType scheduler, const Tensors& inputs, const Definition& definition) {
  Outcome outcome = check(inputs, definition);
  EXPECT_EQ(outcome.schedulers(), Schedulers{scheduler}) << toString(outcome.report);
  return outcome;
}

}  // namespace braze::test
