// The fixture of every test that runs a fusion.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <map>
#include <random>

#include "braze/base/containers.h"
#include "braze/base/format.h"
#include "braze/base/target.h"
#include "braze/braze.h"
#include "shim/compiler.h"
#include "support/text.h"

namespace braze::test {

using enum DataType;
using enum SchedulerType;
using Schedulers = std::vector<SchedulerType>;
using Tensors = std::vector<Tensor>;
using Values = std::vector<double>;
using TensorViews = std::vector<TensorView*>;
// Gives a fusion's outputs from its inputs.
using Definition = std::function<TensorViews(const TensorViews&)>;

// The shim runs an H100's kernels on the host.
enum class Backend : uint8_t { Cpu, Cuda, Shim };
std::string toString(Backend backend);

inline constexpr Backend kAllBackends[] = {Backend::Cpu, Backend::Cuda, Backend::Shim};
// For what needs cuBLASLt or FusionExecutorCache.
inline constexpr Backend kRealBackends[] = {Backend::Cpu, Backend::Cuda};
inline constexpr Backend kGpuBackends[] = {Backend::Cuda, Backend::Shim};

struct Outcome {
  Tensors outputs;
  Report report;

  Schedulers schedulers() const { return report.schedulers(); }
  // Those of all segments, a line each.
  std::string parameters() const;
};

// With inputs like `inputs`. `updates` maps the position of an output to the input that it is written into.
FusionDefinition defineFusion(const Tensors& inputs, const Definition& definition,
                              const std::map<size_t, size_t>& updates = {});

Arguments argumentsOf(const Tensors& tensors);

// A tensor on a GPU that need not exist, for planning.
Tensor describedOnGpu(const Shape& sizes, DataType dtype = Float);

// Equal values in memory of their own, on the CPU.
Tensor snapshotOf(const Tensor& tensor);

class Fixture : public testing::Test {
 protected:
  explicit Fixture(Backend backend);
  // Skips the test if the machine lacks its back end.
  void SetUp() override;

  Backend backend() const { return backend_; }
  bool onGpu() const { return backend_ != Backend::Cpu; }
  // The device that a plan sees.
  Device device() const { return onGpu() ? Device::cuda() : Device::cpu(); }

  // Inputs in the back end's memory. Each call gives other random values.
  Tensor place(const Tensor& host) const;
  Tensor randn(const Shape& sizes, DataType dtype = Float, double deviation = 1);
  // Whole numbers in [low, high).
  Tensor randint(const Shape& sizes, int64_t low, int64_t high, DataType dtype = Int);
  Tensor tensorOf(const Shape& sizes, const Values& values, DataType dtype = Float) const;

  void enable(EnableOption option) { options_.enable.set(option); }
  void disable(DisableOption option) { options_.disable.set(option); }
  void generateEveryMatmul() {
    enable(EnableOption::FuseMatmul);
    disable(DisableOption::MatmulExprEval);
  }
  RunOptions& options() { return options_; }
  void decideBy(std::function<size_t(const Decision&)> decide) { decide_ = std::move(decide); }
  // Past the end of the ranking, the last is taken.
  void takeMatmulCandidate(size_t rank);
  // Streams every chain that can be, whatever the estimates say.
  void streamEveryChain(size_t rank = 0);
  // Each run then comes after so many equal calls, whose results are dropped.
  void warmUpBy(int calls) { warm_ups_ = calls; }
  // What the shim plans for.
  DeviceInfo& shimGpu() { return shim_gpu_; }
  // Plants a mistake in the shim's kernels.
  void mutateKernels(shim::Mutation mutation) { mutation_ = std::move(mutation); }

  Outcome run(FusionDefinition& fusion, const Arguments& inputs);
  Outcome run(const Tensors& inputs, const Definition& definition);

  // Run, and throw unless the results agree with testValidate().
  Outcome check(FusionDefinition& fusion, const Arguments& inputs);
  // The updated inputs are checked too, and stand among the outputs. `scalars` are for the scalar inputs that the
  // definition declares.
  Outcome check(const Tensors& inputs, const Definition& definition, const std::map<size_t, size_t>& updates = {},
                const Arguments& scalars = {});
  // Also expects one segment, of this scheduler.
  Outcome checkAs(SchedulerType scheduler, const Tensors& inputs, const Definition& definition);

 private:
  Outcome runOwnPlan(const Fusion& fusion, const Arguments& inputs) const;

  std::function<size_t(const Decision&)> decide_;
  Backend backend_;
  RunOptions options_;
  int warm_ups_ = 0;
  DeviceInfo shim_gpu_ = DeviceInfo::h100();
  shim::Mutation mutation_;
  std::mt19937_64 bits_;
};

class BackendTest : public Fixture, public testing::WithParamInterface<Backend> {
 protected:
  BackendTest() : Fixture(GetParam()) {}
};

// Each back end with each of a list of cases, which toString() names.
template <typename Case>
class CaseTest : public Fixture, public testing::WithParamInterface<std::tuple<Backend, Case>> {
 protected:
  CaseTest() : Fixture(std::get<0>(this->GetParam())) {}
  const Case& given() const { return std::get<1>(this->GetParam()); }
};

struct NameOfTest {
  std::string operator()(const testing::TestParamInfo<Backend>& info) const { return toString(info.param); }
  template <typename Case>
  std::string operator()(const testing::TestParamInfo<std::tuple<Backend, Case>>& info) const {
    return identifierOf(format("{} {}", std::get<0>(info.param), std::get<1>(info.param)));
  }
  template <typename Case>
  std::string operator()(const testing::TestParamInfo<Case>& info) const {
    return identifierOf(format("{}", info.param));
  }
};

// GoogleTest would print a case's bytes.
template <typename Case>
void PrintTo(const std::tuple<Backend, Case>& given, std::ostream* stream) {
  *stream << format("{}, {}", std::get<0>(given), std::get<1>(given));
}

#define BRAZE_SUITE(Suite, backends)   \
  class Suite : public BackendTest {}; \
  BRAZE_INSTANTIATE(Suite, backends)
#define BRAZE_INSTANTIATE(Suite, backends) INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(backends), NameOfTest())
#define BRAZE_CASE_SUITE(Suite, Case, backends, cases) \
  class Suite : public CaseTest<Case> {};              \
  BRAZE_INSTANTIATE_CASES(Suite, backends, cases)
#define BRAZE_INSTANTIATE_CASES(Suite, backends, cases)                                                      \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Combine(testing::ValuesIn(backends), testing::ValuesIn(cases)), \
                           NameOfTest())

// A Definition with these outputs, in which `x` are the inputs.
#define OUTPUTS(...) [&]([[maybe_unused]] const TensorViews& x) { return TensorViews{__VA_ARGS__}; }

}  // namespace braze::test

namespace braze {

inline void PrintTo(SchedulerType type, std::ostream* stream) { *stream << toString(type); }
inline void PrintTo(DataType type, std::ostream* stream) { *stream << toString(type); }

}  // namespace braze
