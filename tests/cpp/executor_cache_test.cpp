// Plans and kernels are made once, and may be run from anywhere.
#include <sys/wait.h>
#include <unistd.h>

#include "support/fixture.h"

namespace braze::test {
namespace {

class ExecutorCacheTest : public BackendTest {
 protected:
  // How many kernels the later inputs add to those of the first.
  size_t newKernels(const std::vector<Tensors>& calls, const Definition& definition, SchedulerType scheduler) {
    FusionDefinition fusion = defineFusion(calls[0], definition);
    run(fusion, argumentsOf(calls[0]));
    const size_t before = countKernels();
    for (const Tensors& inputs : calls)
      EXPECT_EQ(check(fusion, argumentsOf(inputs)).schedulers(), Schedulers{scheduler});
    EXPECT_EQ(fusion.executorCache().countPlans(), calls.size());
    return countKernels() - before;
  }
};
BRAZE_INSTANTIATE(ExecutorCacheTest, kRealBackends);

TEST_P(ExecutorCacheTest, NvfusersWayOfWritingAFusionWorks) {
  auto fusion = std::make_unique<Fusion>();
  const FusionGuard guard(fusion.get());
  TensorView* a = makeContigTensor(2, Half);
  TensorView* b = makeSymbolicTensor(2, Half);
  b->setAllocationDomain({b->axis(1), b->axis(0)}, true);
  fusion->addInput(a);
  fusion->addInput(b);
  fusion->addOutput(castOp(Half, sin(matmul(a, b))));
  const EnableOptionsGuard options;
  EnableOptionsGuard::getCurOptions().set(EnableOption::FuseMatmul);
  FusionExecutorCache cache(std::move(fusion));
  const Arguments inputs{randn({64, 40}, Half, 0.3), randn({72, 40}, Half, 0.3).permuted({1, 0})};
  const Tensors outputs = cache.runFusionWithInputs(inputs);
  EXPECT_FALSE(cache.getMostRecentKernelRuntime()->isSegmented());
  testValidate(cache.fusion(), outputs, inputs);
}

TEST_P(ExecutorCacheTest, NewShapesCompileNoPointwiseKernel) {
  const auto calls = mapped(std::vector<Shape>{{37, 256}, {41, 512}, {300, 1024}}, [&](const Shape& sizes) {
    return Tensors{randn(sizes), randn({sizes[1]})};
  });
  EXPECT_EQ(newKernels(calls, OUTPUTS(gelu(x[0])), PointWise), 0);
  // Where a block takes whole rows, the bias has a simpler index.
  EXPECT_LE(newKernels(calls, OUTPUTS(gelu(add(x[0], x[1]))), PointWise), 1);
}

TEST_P(ExecutorCacheTest, NewRowCountsCompileNoNormalizationKernel) {
  const auto calls = mapped(Shape{100, 101, 128, 177}, [&](int64_t rows) { return Tensors{randn({rows, 768})}; });
  EXPECT_EQ(newKernels(calls, OUTPUTS(layerNorm(x[0], 1, nullptr, nullptr)), Normalization), 0);
}

TEST_P(ExecutorCacheTest, NewRowCountsCompileNoMatmulKernel) {
  enable(EnableOption::FuseMatmul);
  const auto calls = mapped(Shape{250, 251, 256}, [&](int64_t rows) {
    return Tensors{randn({rows, 64}, Half), randn({128, 64}, Half)};
  });
  EXPECT_EQ(newKernels(calls, OUTPUTS(relu(linear(x[0], x[1]))), Matmul), 0);
}

TEST_P(ExecutorCacheTest, APlanDependsOnStridesAndAlignmentButNotOnValues) {
  FusionDefinition fusion;
  TensorView* x = fusion.defineTensor({-1});
  fusion.addOutput(mul(x, fusion.defineScalar(Double)));
  const auto plansAfter = [&](const Tensor& tensor, double scale) {
    check(fusion, {tensor, Scalar(scale)});
    return fusion.executorCache().countPlans();
  };
  EXPECT_EQ(plansAfter(randn({40}), 2), 1);
  EXPECT_EQ(plansAfter(randn({40}), 3), 1);
  EXPECT_EQ(plansAfter(randn({41}).view({40}, {1}, 1), 3), 2);
  EXPECT_EQ(plansAfter(randn({80}).view({40}, {2}), 3), 3);
}

TEST_P(ExecutorCacheTest, AScalarThatIsASizeMakesANewPlan) {
  FusionDefinition fusion;
  fusion.addOutput(iota(fusion.defineScalar(Int)));
  EXPECT_EQ(run(fusion, {Scalar(2)}).outputs[0].values(), (Values{0, 1}));
  EXPECT_EQ(run(fusion, {Scalar(3)}).outputs[0].values(), (Values{0, 1, 2}));
}

TEST_P(ExecutorCacheTest, AnIntermediateIsFreedAfterItsLastUse) {
  struct Counting : Host {
    std::shared_ptr<void> allocateScratch(int64_t bytes, Device device) override {
      const std::shared_ptr<void> memory = Host::allocateScratch(bytes, device);
      given.push_back(memory);
      most_alive = std::max(most_alive, filter(given, [](const auto& each) { return !each.expired(); }).size());
      return memory;
    }
    std::vector<std::weak_ptr<void>> given;
    size_t most_alive = 0;
  } host;
  options().host = &host;
  const auto chain = [](TensorViews x) {
    for (int i = 0; i < 400; ++i) x[0] = sub(0.25, abs(x[0]));
    return x;
  };
  run({randn({300'000})}, chain);
  EXPECT_GE(host.given.size(), 4);
  EXPECT_EQ(host.most_alive, 2);
  if (!onGpu()) return;
  host.given.clear();
  check({randn({50})}, chain);
  EXPECT_EQ(host.given.size(), 1) << "small ones share an allocation";
}

TEST(ForkTest, AChildRunsKernelsThatItsParentRanOnAllCores) {
  const Tensor input = Tensor::randn({1 << 20}, Float);
  FusionDefinition fusion = defineFusion({input}, OUTPUTS(exp(x[0])));
  const Values expected = fusion.execute({input})[0].values();
  const pid_t child = fork();
  if (child == 0) {
    // A hang becomes a failure.
    alarm(60);
    _exit(fusion.execute({input})[0].values() == expected ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace braze::test
