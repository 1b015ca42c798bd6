// A 0-D result of CPU tensors is computed on the CPU, and any device may read it.
#include "support/fixture.h"

namespace braze::test {
namespace {

TensorViews sumJoinsRows(const TensorViews& x) {
  TensorView* total = sum(add(x[1], 1), {0});
  return {add(add(cumsum(x[0], 1), max(x[0], {0, 1})), mul(total, 2)), total};
}
TensorViews elementJoinsRows(const TensorViews& x) { return {add(x[0], select(x[1], 0, 2))}; }
TensorViews sumJoinsSum(const TensorViews& x) { return {add(sum(x[1], {0}), sum(x[0], {0, 1}))}; }

const Definition kDefinitions[] = {sumJoinsRows, elementJoinsRows, sumJoinsSum};

BRAZE_SUITE(MixedDevicesTest, kRealBackends);

TEST_P(MixedDevicesTest, AValueFromTheHostJoinsTheDevice) {
  for (const Definition& definition : kDefinitions) {
    const Outcome outcome = check({randn({8, 4}), Tensor::fromValues({3}, {1, 2, 4}, Float)}, definition);
    EXPECT_EQ(outcome.outputs[0].device, device());
  }
}

TEST(MixedDevicesPlanTest, EachDeviceHasItsSegments) {
  const Tensors inputs{describedOnGpu({8, 4}), Tensor::fromValues({3}, {1, 2, 4}, Float)};
  for (const Definition& definition : kDefinitions) {
    const Report report = defineFusion(inputs, definition).explain(argumentsOf(inputs), {}, DeviceInfo::h100());
    const auto devices = mapped(report.segments, [](const auto& segment) { return segment.device; });
    EXPECT_TRUE(contains(devices, Device::cpu())) << toString(report);
    EXPECT_TRUE(contains(devices, Device::cuda())) << toString(report);
  }
}

}  // namespace
}  // namespace braze::test
