// Random values are Philox of the logical index.
#include "braze/base/scalar_math.h"
#include "support/fixture.h"

namespace braze::test {
namespace {

double meanOf(const Values& values, int power = 1) {
  double total = 0;
  for (const double value : values) total += std::pow(value, power);
  return total / static_cast<double>(values.size());
}

// The known answers of Random123, the authors' library.
TEST(PhiloxTest, MatchesItsAuthorsVector) {
  const math::RandomBlock block = math::philox(0, 0, 0);
  EXPECT_EQ(std::vector(block.words, block.words + 4),
            (std::vector<unsigned>{0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8}));
}

BRAZE_SUITE(RandomNumbersTest, kAllBackends);

// Each bound is five standard errors.
TEST_P(RandomNumbersTest, DistributionsHaveTheirMoments) {
  const Outcome outcome = check({}, OUTPUTS(uniform({200, 200}, -1, 3, Float), normal({200, 200}, 0, 2, Float)));
  EXPECT_EQ(outcome.schedulers(), Schedulers(2, PointWise));
  const Values flat = outcome.outputs[0].values();
  EXPECT_TRUE(allOf(flat, [](double value) { return -1 <= value && value < 3; }));
  EXPECT_NEAR(meanOf(flat), 1, 5 * 4 / std::sqrt(12) / 200);
  EXPECT_NEAR(meanOf(outcome.outputs[1].values()), 0, 5 * 2.0 / 200);
  EXPECT_NEAR(meanOf(outcome.outputs[1].values(), 2), 4, 5 * 4 * std::sqrt(2) / 200);
}

TEST_P(RandomNumbersTest, A16BitUniformStaysBelowItsUpperBound) {
  const Outcome outcome = run({}, OUTPUTS(uniform({20'000}, 0, 1, BFloat16)));
  EXPECT_EQ(outcome.schedulers(), Schedulers{PointWise});
  EXPECT_TRUE(allOf(outcome.outputs[0].values(), [](double value) { return 0 <= value && value < 1; }));
}

TEST_P(RandomNumbersTest, BernoulliTakesATensor) {
  const Outcome outcome =
      check({tensorOf({3, 1}, {0, 0.25, 1})}, OUTPUTS(sum(bernoulli(expand(x[0], {3, 10'000})), {1})));
  EXPECT_EQ(outcome.schedulers(), Schedulers{Reduction});
  const Values counts = outcome.outputs[0].values();
  EXPECT_EQ(counts[0], 0);
  EXPECT_NEAR(counts[1], 2500, 5 * std::sqrt(10'000 * 0.25 * 0.75));
  EXPECT_EQ(counts[2], 10'000);
}

TEST_P(RandomNumbersTest, TheScheduleDoesNotChangeTheValues) {
  const Outcome flat = run({}, OUTPUTS(rand({67 * 45})));
  const Outcome transposed = run({}, OUTPUTS(strideOrder(rand({67, 45}), {0, 1})));
  const Outcome normalised = run({}, [](const TensorViews&) {
    TensorView* noise = rand({45, 67});
    return TensorViews{noise, softmax(noise, 0)};
  });
  EXPECT_EQ(flat.schedulers(), Schedulers{PointWise});
  EXPECT_EQ(normalised.schedulers(), Schedulers{Normalization});
  EXPECT_EQ(transposed.outputs[0].values(), flat.outputs[0].values());
  EXPECT_EQ(normalised.outputs[0].values(), flat.outputs[0].values());
}

TEST_P(RandomNumbersTest, AMaskIsDrawnInItsTensorsDeclaredOrder) {
  const Tensor ones = tensorOf({24, 40}, Values(960, 1));
  const Outcome upright = checkAs(PointWise, {ones}, OUTPUTS(transpose(dropout(neg(x[0]), 0.5))));
  const Outcome turned = checkAs(PointWise, {ones.view({40, 24}, {1, 40}, 0)}, OUTPUTS(dropout(neg(x[0]), 0.5)));
  EXPECT_EQ(turned.outputs[0].values(), upright.outputs[0].values());
}

TEST_P(RandomNumbersTest, AGivenSeedRepeatsItsMaskInAnyOrder) {
  const Tensor ones = tensorOf({24, 40}, Values(960, 1));
  const auto maskOf = [&](const Tensor& input) {
    return checkAs(PointWise, {input, tensorOf({}, {7}, Int)}, OUTPUTS(dropout(x[0], 0.5, {x[1], 3})))
        .outputs[0]
        .values();
  };
  EXPECT_EQ(maskOf(ones.view({24, 40}, {1, 24}, 0)), maskOf(ones));
}

TEST_P(RandomNumbersTest, CallsDifferAndFollowTheManualSeed) {
  options().seed.reset();
  FusionDefinition fusion = defineFusion({}, OUTPUTS(rand({50}), rand({50})));
  const auto draw = [&](size_t output) { return run(fusion, {}).outputs[output].values(); };
  manualSeed(7);
  const Values first = draw(0);
  EXPECT_NE(draw(0), first);
  manualSeed(7);
  EXPECT_EQ(draw(0), first);
  manualSeed(7);
  EXPECT_NE(draw(1), first) << "two ops have two streams";
}

TEST_P(RandomNumbersTest, ASeedMayBeATensor) {
  const Values by_number = run({}, OUTPUTS(rand({50}))).outputs[0].values();
  options().seed = tensorOf({}, {std::get<Scalar>(*options().seed).as<double>()}, Int);
  EXPECT_EQ(run({}, OUTPUTS(rand({50}))).outputs[0].values(), by_number);
}

TEST_P(RandomNumbersTest, DropoutRecomputesItsMaskFromTheSameSource) {
  const Tensors inputs{tensorOf({100, 64}, Values(6400, 3)), tensorOf({}, {11}, Int)};
  const Outcome forward = check(inputs, OUTPUTS(dropout(x[0], 0.25, {x[1], 5})));
  const Outcome again = check(inputs, OUTPUTS(sum(dropout(x[0], 0.25, {x[1], 5}), {0, 1})));
  EXPECT_EQ(forward.schedulers(), Schedulers{PointWise});
  EXPECT_EQ(again.schedulers(), Schedulers{Reduction});
  const Values kept = forward.outputs[0].values();
  EXPECT_TRUE(allOf(kept, [](double value) { return value == 0 || value == 4; }));
  EXPECT_NEAR(meanOf(kept), 3, 5 * 4 * std::sqrt(0.25 * 0.75 / 6400));
  EXPECT_DOUBLE_EQ(again.outputs[0].values()[0], meanOf(kept) * 6400);
}

}  // namespace
}  // namespace braze::test
