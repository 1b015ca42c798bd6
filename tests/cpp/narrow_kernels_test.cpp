// A tiny GPU kernel takes few lanes to a thread. The other suites turn that off.
#include "support/fixture.h"

namespace braze::test {
namespace {

class NarrowKernelsTest : public BackendTest {
 protected:
  NarrowKernelsTest() { options().disable.unset(DisableOption::NarrowKernels); }

  static bool hasVectors(const Outcome& outcome) { return mentions(outcome.parameters(), {"Vectorize"}); }
};
BRAZE_INSTANTIATE(NarrowKernelsTest, kGpuBackends);

TEST_P(NarrowKernelsTest, EveryLoopSchedulerNarrows) {
  const Tensors inputs{randn({300, 27}, BFloat16)};
  EXPECT_FALSE(hasVectors(checkAs(PointWise, inputs, OUTPUTS(tanh(x[0])))));
  for (const int64_t axis : {0, 1}) {
    EXPECT_FALSE(hasVectors(checkAs(Reduction, inputs, OUTPUTS(argmax(x[0], {axis})))));
    EXPECT_FALSE(hasVectors(checkAs(Normalization, inputs, OUTPUTS(softmax(x[0], axis)))));
    EXPECT_FALSE(hasVectors(checkAs(Scan, inputs, OUTPUTS(cumsum(x[0], axis)))));
  }
}

TEST_P(NarrowKernelsTest, ALongRowKeepsItsVectors) {
  EXPECT_TRUE(hasVectors(checkAs(Normalization, {randn({4, 4096}, Half)}, OUTPUTS(softmax(x[0], 1)))));
}

TEST_P(NarrowKernelsTest, SoDoManyKernelsThatShareALaunch) {
  const Outcome outcome = check({randn({512}), randn({516}), randn({520}), randn({524})},
                                OUTPUTS(neg(x[0]), neg(x[1]), neg(x[2]), neg(x[3])));
  EXPECT_EQ(outcome.schedulers(), Schedulers(4, PointWise));
  EXPECT_EQ(outcome.report.launches, 1);
  EXPECT_TRUE(hasVectors(outcome));
}

TEST_P(NarrowKernelsTest, ViewsAreNoCompany) {
  const Outcome outcome = check({randn({512}), randn({4, 5}), randn({4, 6}), randn({4, 7})},
                                OUTPUTS(neg(x[0]), transpose(x[1]), transpose(x[2]), transpose(x[3])));
  EXPECT_EQ(outcome.report.launches, 1);
  EXPECT_TRUE(contains(outcome.schedulers(), PointWise));
  EXPECT_FALSE(hasVectors(outcome));
}

}  // namespace
}  // namespace braze::test
