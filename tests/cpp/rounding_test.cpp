// Results that hold only if every reader of a value sees the same bits.
#include <numeric>

#include "support/fixture.h"

namespace braze::test {
namespace {

BRAZE_SUITE(RoundingTest, kAllBackends);

TensorView* scaled(TensorView* tensor, double factor) { return optionalCast(BFloat16, mul(tensor, factor)); }

TEST_P(RoundingTest, AnElementEqualsItsRowsMaximum) {
  const Outcome outcome = run({randn({8, 100}, BFloat16)}, [](const TensorViews& x) {
    TensorView* values = scaled(scaled(x[0], 1.1), 1.3);
    return TensorViews{any(eq(values, max(values, {1}, true)), {1})};
  });
  EXPECT_EQ(outcome.schedulers(), Schedulers{Normalization});
  EXPECT_EQ(outcome.outputs[0].values(), Values(8, 1));
}

TEST_P(RoundingTest, AValueThatBecomesAnIntegerOrIsPinnedHasEveryRounding) {
  const Tensors inputs{tensorOf({3}, {0.35, 0.9, 0.7}, BFloat16)};
  const Outcome indices = run(inputs, OUTPUTS(castOp(Int, scaled(x[0], 100))));
  EXPECT_EQ(indices.schedulers(), Schedulers{PointWise});
  EXPECT_EQ(indices.outputs[0].values(), (Values{35, 90, 70}));
  const Outcome pinned = run(inputs, OUTPUTS(pinnedCast(BFloat16, sub(scaled(x[0], 100), 35))));
  EXPECT_EQ(pinned.outputs[0].values(), (Values{0, 55, 35}));
}

TEST_P(RoundingTest, AnUpdateIsReadAsItIsWritten) {
  const Outcome outcome = check({tensorOf({2}, {1, 1}, BFloat16)},
                                [](const TensorViews& x) {
                                  TensorView* total = optionalCast(BFloat16, add(x[0], 1e-3));
                                  return TensorViews{total, sub(total, x[0])};
                                },
                                {{0, 0}});
  EXPECT_EQ(outcome.schedulers(), Schedulers{PointWise});
  EXPECT_EQ(outcome.outputs[1].values(), (Values{0, 0}));
}

TEST_P(RoundingTest, AStoredValueIsReducedAsItIsStored) {
  const Outcome outcome = run({randn({1, 64}, BFloat16)}, [](const TensorViews& x) {
    TensorView* values = scaled(x[0], 1.1);
    return TensorViews{values, sum(values, {1}, false, Double)};
  });
  EXPECT_EQ(outcome.schedulers(), Schedulers{Reduction});
  const Values values = outcome.outputs[0].values();
  EXPECT_EQ(outcome.outputs[1].values(), Values{std::accumulate(values.begin(), values.end(), 0.0)});
}

TEST_P(RoundingTest, ASoftmaxInSeveralKernelsSumsToOne) {
  const Outcome outcome = run({randn({40'000, 4}, BFloat16)}, OUTPUTS(softmax(scaled(x[0], 300.7), 0)));
  EXPECT_EQ(outcome.schedulers(), (Schedulers{Reduction, PointWise}));
  const Values values = outcome.outputs[0].values();
  EXPECT_NEAR(std::accumulate(values.begin(), values.end(), 0.0), 4, 1e-2);
}

TEST_P(RoundingTest, AConstantRowHasNoVariance) {
  for (const double value : {0.1, 1000.1}) {
    const Outcome outcome = run({tensorOf({2, 1000}, Values(2000, value))},
                                OUTPUTS(layerNorm(x[0], 1, nullptr, nullptr), squaredDeviations(x[0], {1})));
    EXPECT_EQ(outcome.schedulers(), Schedulers{Normalization});
    EXPECT_EQ(outcome.outputs[0].values(), Values(2000, 0));
    EXPECT_EQ(outcome.outputs[1].values(), Values(2, 0));
  }
}

TEST_P(RoundingTest, ALongRowsSumStaysAccurate) {
  const Outcome outcome = run({tensorOf({32, 60'000}, Values(1'920'000, 0.1))}, OUTPUTS(sum(x[0], {1})));
  EXPECT_EQ(outcome.schedulers(), Schedulers{Reduction});
  EXPECT_NEAR(outcome.outputs[0].values()[0], 6000, 6e-3);
}

TEST_P(RoundingTest, AConstantNanKeepsItsSign) {
  const Outcome outcome = run({tensorOf({2}, {1, 2})}, OUTPUTS(copysign(x[0], std::copysign(std::nan(""), -1))));
  EXPECT_EQ(outcome.schedulers(), Schedulers{PointWise});
  EXPECT_EQ(outcome.outputs[0].values(), (Values{-1, -2}));
}

}  // namespace
}  // namespace braze::test
