// The pointwise scheduler: broadcasting, promotion, scalars and memory that is awkward to vectorise.
#include "support/fixture.h"

namespace braze::test {
namespace {

BRAZE_SUITE(PointwiseTest, kAllBackends);

TEST_P(PointwiseTest, BiasAndGeluAtAnyWidth) {
  for (const int64_t width : {3, 24, 1024, 1737})
    checkAs(PointWise, {randn({37, width}, BFloat16), randn({width}, BFloat16)},
            OUTPUTS(castOp(BFloat16, tanhGelu(add(x[0], x[1])))));
}

TEST_P(PointwiseTest, EveryStartAndLengthAroundAVector) {
  const Tensors memory{randn({64}, Half), randn({64}, Half)};
  for (const int64_t start : {0, 1, 4, 7}) {
    for (const int64_t length : {1, 7, 8, 9, 33})
      checkAs(PointWise, {memory[0].view({length}, {1}, start), memory[1].view({length}, {1}, 64 - length)},
              OUTPUTS(mul(x[0], x[1])));
  }
}

TEST_P(PointwiseTest, StepsReversalsAndExpansions) {
  checkAs(PointWise,
          {randn({20, 70}).view({20, 35}, {70, 2}), randn({20, 35}).view({20, 35}, {35, -1}, 34),
           randn({20}).view({20, 35}, {1, 0})},
          OUTPUTS(add(mul(x[0], x[1]), x[2])));
}

TEST_P(PointwiseTest, LargeEnoughToUnrollAndToShareOut) {
  checkAs(PointWise, {randn({4'500'003})}, OUTPUTS(neg(x[0])));
}

TEST_P(PointwiseTest, TheOutputFollowsTheInputsStrideOrder) {
  const Tensor channels_last = randn({2, 5, 6, 8}).permuted({0, 3, 1, 2});
  EXPECT_EQ(checkAs(PointWise, {channels_last}, OUTPUTS(relu(x[0]))).outputs[0].strides, channels_last.strides);
}

TEST_P(PointwiseTest, A0DTensorAndAScalarDoNotPromote) {
  const Outcome outcome =
      check({randint({9}, 0, 9, Int32), Tensor::fromValues({}, {2}, Int), tensorOf({}, {0.5}, Double), randn({9})},
            OUTPUTS(mul(x[0], x[1]), add(x[0], 1.5), mul(x[3], x[2]), add(x[0], x[3])));
  EXPECT_EQ(mapped(outcome.outputs, [](const Tensor& output) { return output.dtype; }),
            (std::vector{Int32, Float, Float, Float}));
  EXPECT_TRUE(contains(outcome.schedulers(), PointWise));
}

TEST_P(PointwiseTest, ScalarsAndSizesAreValues) {
  FusionDefinition fusion;
  TensorView* x = fusion.defineTensor({-1});
  fusion.addOutput(add(mul(x, fusion.defineScalar(Double)), size(x, 0)));
  const Outcome outcome = run(fusion, {tensorOf({3}, {1, 2, 3}), Scalar(0.5)});
  EXPECT_EQ(outcome.outputs[0].values(), (Values{3.5, 4, 4.5}));
  EXPECT_EQ(outcome.schedulers(), Schedulers{PointWise});
  EXPECT_EQ(run(fusion, {tensorOf({2}, {1, 2}), Scalar(2)}).outputs[0].values(), (Values{4, 6}));
}

TEST_P(PointwiseTest, TensorsFromNothing) {
  const Outcome outcome = checkAs(PointWise, {}, OUTPUTS(where(lt(iota(4, 10, -3), 5), full({4}, 2.5, Half), -1)));
  EXPECT_EQ(outcome.outputs[0].values(), (Values{-1, -1, 2.5, 2.5}));
}

TEST_P(PointwiseTest, HalvesThatAreOnlyMovedKeepTheirBits) {
  for (const DataType dtype : {Half, BFloat16}) {
    const Outcome outcome = checkAs(PointWise, {randn({5, 75}, dtype), randn({5, 40}, dtype)},
                                    OUTPUTS(pad(cat({flip(x[0], {1}), x[1]}, 1), {3, 2, 1, 0}, 0.1)));
    EXPECT_EQ(outcome.outputs[0].values()[0], Tensor::fromValues({}, {0.1}, dtype).values()[0]);
  }
}

TEST_P(PointwiseTest, AGatherAlongRowsOfAnyLength) {
  for (const Shape& sizes : {Shape{300, 13}, Shape{3, 40'001}})
    checkAs(PointWise, {randn({sizes[0], 50}), randint(sizes, 0, 50)}, OUTPUTS(gather(x[0], 1, x[1])));
}

TEST_P(PointwiseTest, IdleLanesAreNoDivisors) {
  checkAs(PointWise, {randint({4, 5}, -20, 20), randint({5}, 1, 9)}, OUTPUTS(remainder(x[0], x[1])));
}

TEST_P(PointwiseTest, FloorDivisionRoundsOnce) {
  const Outcome outcome =
      checkAs(PointWise, {tensorOf({2}, {2, 4}), tensorOf({2}, {0.2, 0.1})}, OUTPUTS(floor_divide(x[0], x[1])));
  EXPECT_EQ(outcome.outputs[0].values(), (Values{9, 39}));
}

TEST_P(PointwiseTest, ALongChainIsCutIntoKernelsOfBoundedSize) {
  const Outcome outcome = check({randn({50})}, [](TensorViews x) {
    for (int i = 0; i < 200; ++i) x[0] = sub(0.25, abs(x[0]));
    return x;
  });
  EXPECT_EQ(outcome.schedulers(), Schedulers(3, PointWise));
}

TEST(IntegerDivisionTest, ByZeroIsAnErrorOnTheCpu) {
  const Tensors inputs{Tensor::fromValues({2}, {4, 5}, Int), Tensor::fromValues({2}, {2, 0}, Int)};
  FusionDefinition fusion = defineFusion(inputs, OUTPUTS(floor_divide(x[0], x[1])));
  EXPECT_TRUE(failsWith([&] { fusion.execute(argumentsOf(inputs)); }, {"floor_divide", "ZeroDivisionError"}));
  EXPECT_EQ(fusion.execute({inputs[0], inputs[0]})[0].values(), (Values{1, 1}));
}

}  // namespace
}  // namespace braze::test
