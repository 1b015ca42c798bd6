// Random fusions against the float64 reference.
#include "support/random_fusion.h"

#include <regex>
#include <set>

namespace braze::test {
namespace {

class RandomFusionTest : public CaseTest<int64_t> {
 protected:
  void checkWith(const RandomFusion& random, const RunOptions& drawn) {
    options().enable = drawn.enable;
    options().disable = drawn.disable;
    if (backend() == Backend::Shim) generateEveryMatmul();
    if (given() % 20 == 7) enable(EnableOption::Verify);
    decideBy(nullptr);
    if (given() % 7 < 3) takeMatmulCandidate(given() % 31);
    if (given() % 7 > 3 && options().enable.has(EnableOption::FuseMatmul)) streamEveryChain(given() % 11);
    // A graph is captured when a call comes for the second time.
    warmUpBy(backend() == Backend::Cuda && drawn.enable.has(EnableOption::CudaGraphs) && random.updates.empty() ? 2
                                                                                                                : 0);
    // Any device may read a 0-D CPU tensor. The first input stays on the device, or whole tensors would be computed on
    // the CPU.
    const bool host_scalars = random.updates.empty() && given() % 4 != 0;
    const Tensors inputs = mapped(random.inputs, [&](const auto& input) {
      const bool on_host = host_scalars && input.sizes.empty() && &input != &random.inputs[0];
      return input.viewOf(on_host ? input.memory() : place(input.memory()));
    });
    try {
      check(inputs, random.definition(), random.updates, random.scalars);
    } catch (const std::exception& error) {
      fail("with {} and without {}: {}", options().enable.names(), options().disable.names(), error.what());
    }
  }
};
BRAZE_INSTANTIATE_CASES(RandomFusionTest, kAllBackends, fuzzSeeds());

TEST_P(RandomFusionTest, AgreesWithTheReference) {
  // A GPU with few multiprocessors takes the schedules for large problems at small sizes.
  if (given() % 3 == 0) shimGpu() = DeviceInfo::a100();
  if (given() % 2 == 0) shimGpu().processors = 1 + static_cast<int>(given() % 5);
  EXPECT_TRUE(survives(given(), [&](const RandomFusion& random) {
    for (const RunOptions& drawn : random.options) checkWith(random, drawn);
  }));
}

// Planning compiles nothing, so it can try many more.
class RandomPlanTest : public testing::TestWithParam<int64_t> {};
INSTANTIATE_TEST_SUITE_P(, RandomPlanTest, testing::ValuesIn(fuzzSeeds()), NameOfTest());

TEST_P(RandomPlanTest, EveryDeviceHasAPlan) {
  constexpr int64_t kFusionsPerSeed = 20;
  for (int64_t seed = GetParam() * kFusionsPerSeed; seed < (GetParam() + 1) * kFusionsPerSeed; ++seed) {
    for (const DeviceInfo& device : {infoOf(Device::cpu()), DeviceInfo::h100(), DeviceInfo::a100()}) {
      EXPECT_TRUE(survives(seed,
                           [&](const RandomFusion& random) {
                             for (const bool flipped : {false, true})
                               BRAZE_CHECK(!random.explain(device, flipped).segments.empty(), "there are no segments");
                           }))
          << "for sm_" << device.compute_capability;
    }
  }
}

TEST(RandomGeneratorTest, EveryOpComesUp) {
  std::set<size_t> primitives;
  std::set<ElementwiseKind> rows;
  std::set<ReductionKind> reductions;
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    const RandomFusion random = randomFusion(seed);
    for (const Expr* expr : random.fusion->exprs()) {
      primitives.insert(expr->op().index());
      if (const auto* op = expr->as<ElementwiseOp>()) rows.insert(op->kind);
      if (const auto* op = expr->as<ReductionOp>()) reductions.insert(op->kind);
    }
  }
  for (size_t i = 0; i < std::variant_size_v<Op>; ++i) EXPECT_TRUE(primitives.contains(i)) << "Op number " << i;
  for (const ElementwiseInfo& op : elementwiseOps()) EXPECT_TRUE(rows.contains(op.kind)) << op.name;
  // Only a pass makes the last kind.
  EXPECT_EQ(reductions.size(), static_cast<size_t>(ReductionKind::SumExp));
}

TEST(RandomGeneratorTest, EverySchedulerComesUp) {
  constexpr size_t kSchedulers = static_cast<size_t>(Scan) + 1;
  for (const DeviceInfo& device : {infoOf(Device::cpu()), DeviceInfo::h100()}) {
    std::set<SchedulerType> seen;
    for (uint64_t seed = 0; seed < 1000 && seen.size() < kSchedulers; ++seed) {
      for (const SchedulerType type : randomFusion(seed).explain(device).schedulers()) seen.insert(type);
    }
    EXPECT_EQ(seen.size(), kSchedulers) << testing::PrintToString(seen);
  }
}

TEST(RandomGeneratorTest, AFailureIsShrunk) {
  const auto refuseMatmuls = [](const RandomFusion& random) {
    BRAZE_CHECK(!anyOf(random.fusion->exprs(), [](const Expr* expr) { return expr->isMatmul(); }), "a matmul");
  };
  uint64_t seed = 0;
  while (randomFusion(seed).steps < Steps().size() || survives(seed, refuseMatmuls)) ++seed;
  const std::string message = survives(seed, refuseMatmuls).message();
  EXPECT_TRUE(std::regex_search(message, std::regex("with [1-3] of 9 steps: a matmul"))) << message;
}

}  // namespace
}  // namespace braze::test
