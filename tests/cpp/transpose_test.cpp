// The transpose scheduler.
#include "support/fixture.h"

namespace braze::test {
namespace {

constexpr DataType kWidths[] = {Bool, BFloat16, Float, Double};
BRAZE_CASE_SUITE(TransposeTypesTest, DataType, kAllBackends, kWidths);

TEST_P(TransposeTypesTest, WholeAndRaggedTiles) {
  for (const Shape& sizes : {Shape{128, 192}, Shape{131, 77}}) {
    const Outcome outcome =
        check({randint(sizes, 0, given() == Bool ? 2 : 200, given())}, OUTPUTS(strideOrder(x[0], {0, 1})));
    EXPECT_EQ(outcome.schedulers(), Schedulers{Transpose});
    EXPECT_TRUE(mentions(outcome.parameters(), {"tiles of"}));
    EXPECT_EQ(outcome.outputs[0].strides, (Strides{1, sizes[0]}));
  }
}

BRAZE_SUITE(TransposeTest, kAllBackends);

TEST_P(TransposeTest, InputsThatDisagreeWithPointwiseWork) {
  const Outcome outcome = check({randn({150, 100}, Half), randn({100, 150}, Half), randn({100, 150}), randn({100})},
                                OUTPUTS(add(mul(x[0], transpose(sub(x[1], x[2]))), x[3])));
  EXPECT_EQ(outcome.schedulers(), Schedulers{Transpose});
}

TEST_P(TransposeTest, ToChannelsLastMergesTheImagesAxes) {
  const Outcome outcome = check({randn({3, 40, 7, 9}, BFloat16)}, OUTPUTS(strideOrder(x[0], {3, 0, 2, 1})));
  EXPECT_EQ(outcome.schedulers(), Schedulers{Transpose});
}

TEST_P(TransposeTest, ATensorMeetsItsOwnTranspose) {
  EXPECT_EQ(check({randn({90, 90})}, OUTPUTS(add(x[0], transpose(x[0])))).schedulers(), Schedulers{Transpose});
}

TEST_P(TransposeTest, NarrowMatricesGetNarrowTiles) {
  for (const Shape& sizes : {Shape{16, 1000}, Shape{1000, 16}, Shape{520, 24}, Shape{301, 17}})
    checkAs(Transpose, {randn(sizes, Half)}, OUTPUTS(strideOrder(x[0], {0, 1})));
}

TEST_P(TransposeTest, AShortAxisTakesATileOnceItOutgrowsAGpusCache) {
  const Tensor input = randint({900000, 5}, 0, 100, UInt8);
  const Outcome outcome = run({input}, OUTPUTS(strideOrder(x[0], {0, 1})));
  EXPECT_TRUE(outcome.outputs[0].values() == input.values());
  // Only a CPU's widest vectors have room to pick out every fifth element.
  const bool picks = !onGpu() && infoOf(Device::cpu()).vector_bytes == 64;
  EXPECT_EQ(outcome.schedulers(), Schedulers{picks ? PointWise : Transpose});
}

TEST_P(TransposeTest, AShortAxisNeedsNoTile) {
  EXPECT_EQ(check({randn({500, 3})}, OUTPUTS(strideOrder(x[0], {0, 1}))).schedulers(), Schedulers{PointWise});
}

}  // namespace
}  // namespace braze::test
