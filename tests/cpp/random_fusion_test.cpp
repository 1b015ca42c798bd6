// Random fusions against the float64 reference.
#include "support/random_fusion.h"

namespace braze::test {
namespace {

BRAZE_CASE_SUITE(RandomFusionTest, int64_t, kAllBackends, fuzzSeeds());

TEST_P(RandomFusionTest, AgreesWithTheReference) {
  const RandomFusion random = randomFusion(given());
  options().enable = random.options.enable;
  options().disable = random.options.disable;
  if (backend() == Backend::Shim) generateEveryMatmul();
  if (given() % 7 < 3) takeMatmulCandidate(given() % 31);
  if (given() % 7 > 3) streamEveryChain(given() % 11);
  // A GPU with few multiprocessors takes the schedules for large problems at small sizes.
  if (given() % 3 == 0) shimGpu() = DeviceInfo::a100();
  if (given() % 2 == 0) shimGpu().processors = 1 + static_cast<int>(given() % 5);
  // Any device may read a 0-D CPU tensor. The first input stays on the device, or whole tensors would be computed on
  // the CPU.
  const bool host_scalars = random.updates.empty() && given() % 4 != 0;
  const Tensors inputs = mapped(random.inputs, [&](const auto& input) {
    return input.viewOf(host_scalars && input.sizes.empty() && &input != &random.inputs[0] ? input.memory
                                                                                           : place(input.memory));
  });
  EXPECT_NO_THROW(check(inputs, random.definition(), random.updates)) << toString(random);
}

// Planning compiles nothing, so it can try many more.
class RandomPlanTest : public testing::TestWithParam<int64_t> {};
INSTANTIATE_TEST_SUITE_P(, RandomPlanTest, testing::ValuesIn(fuzzSeeds()), NameOfTest());

TEST_P(RandomPlanTest, EveryDeviceHasAPlan) {
  constexpr int64_t kFusionsPerSeed = 20;
  for (int64_t seed = GetParam() * kFusionsPerSeed; seed < (GetParam() + 1) * kFusionsPerSeed; ++seed) {
    const RandomFusion random = randomFusion(seed);
    for (const DeviceInfo& device : {infoOf(Device::cpu()), DeviceInfo::h100(), DeviceInfo::a100()}) {
      EXPECT_NO_THROW(EXPECT_FALSE(random.explain(device).segments.empty()))
          << "seed " << seed << " for sm_" << device.compute_capability << "\n"
          << toString(random);
    }
  }
}

}  // namespace
}  // namespace braze::test
