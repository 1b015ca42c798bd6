// The normalisation scheduler: where it keeps a row, and the passes that it joins.
#include "support/fixture.h"

namespace braze::test {
namespace {

struct Rows {
  std::string name;
  Shape sizes;
  // Where a GPU keeps a row.
  std::vector<std::string> place;
};
std::string toString(const Rows& rows) { return rows.name; }

std::vector<Rows> rowCases() {
  return {{"tiny", {700, 3}, {"registers"}},
          {"short", {34'000, 5}, {"short rows staged"}},
          {"warp", {100, 1000}, {"registers"}},
          {"odd", {50, 777}, {"registers"}},
          {"block", {20, 8192}, {"registers"}},
          {"cluster", {20, 32'003}, {"shared memory", "clusters of"}},
          {"vocabulary", {18, 128'256}, {"shared memory", "clusters of 8"}}};
}

class NormalizationRowsTest : public CaseTest<Rows> {
 protected:
  void checkOneKernel(const Tensors& inputs, const Definition& definition) {
    const Outcome outcome = checkAs(Normalization, inputs, definition);
    EXPECT_EQ(outcome.report.launches, 1);
    EXPECT_TRUE(mentions(outcome.parameters(), onGpu() ? given().place : std::vector<std::string>{"rows in"}));
  }
};
BRAZE_INSTANTIATE_CASES(NormalizationRowsTest, kAllBackends, rowCases());

TEST_P(NormalizationRowsTest, Softmax) {
  checkOneKernel({randn(given().sizes, BFloat16, 3)}, OUTPUTS(castOp(BFloat16, softmax(x[0], 1))));
}

TEST_P(NormalizationRowsTest, LayerNorm) {
  const Shape row{given().sizes[1]};
  checkOneKernel({randn(given().sizes), randn(row), randn(row)}, OUTPUTS(layerNorm(x[0], 1, x[1], x[2])));
}

BRAZE_SUITE(NormalizationTest, kAllBackends);

TEST_P(NormalizationTest, OnKnownValues) {
  const Tensor input = tensorOf({1, 2}, {1, 1 + std::log(3.0)}, Double);
  const Outcome outcome =
      checkAs(Normalization, {input},
              OUTPUTS(softmax(x[0], 1), logSoftmax(x[0], 1), layerNorm(x[0], 1, nullptr, nullptr, 0),
                      rmsNorm(sub(x[0], 1), 1, nullptr, 0), logSumExp(x[0], {1})));
  const Values expected{0.75, std::log(0.75), 1, std::sqrt(2.0), 1 + std::log(4.0)};
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_NEAR(outcome.outputs[i].values().back(), expected[i], 1e-14) << i;
}

TEST_P(NormalizationTest, RmsNormAfterAResidualWritesBoth) {
  checkAs(Normalization, {randn({40, 4096}, Half), randn({40, 4096}, Half), randn({4096}, Half)},
          [](const TensorViews& x) {
            TensorView* total = castOp(Half, add(x[0], x[1]));
            return TensorViews{total, castOp(Half, rmsNorm(total, 1, x[2]))};
          });
}

TEST_P(NormalizationTest, SoftmaxOverAnOuterAxis) {
  for (const int64_t length : {20, 500}) {
    const Outcome outcome = checkAs(Normalization, {randn({length, 1000})}, OUTPUTS(softmax(x[0], 0)));
    EXPECT_TRUE(outcome.parameters().starts_with("outer")) << outcome.parameters();
  }
}

TEST_P(NormalizationTest, SmallIntegersDoNotWrap) {
  const Outcome outcome =
      run({tensorOf({2}, {-100, 100}, Int8)}, OUTPUTS(softmax(x[0], 0), logSoftmax(x[0], 0), tanhGelu(x[0])));
  EXPECT_EQ(outcome.outputs[0].values(), (Values{0, 1}));
  EXPECT_EQ(outcome.outputs[1].values(), (Values{-200, 0}));
  EXPECT_EQ(outcome.outputs[2].values(), (Values{0, 100}));
  EXPECT_EQ(outcome.schedulers(), Schedulers{Normalization});
}

TEST_P(NormalizationTest, GroupNorm) {
  checkAs(Normalization, {randn({4, 24, 7, 7}), randn({24, 1, 1})},
          OUTPUTS(mul(reshape(layerNorm(reshape(x[0], {4, 6, -1}), 1, nullptr, nullptr), {4, 24, 7, 7}), x[1])));
}

TEST_P(NormalizationTest, BatchNorm) {
  checkAs(Normalization, {randn({8, 40, 6, 6})}, [](const TensorViews& x) {
    const VarMean statistics = varMean(x[0], {0, 2, 3}, 0, true);
    return TensorViews{mul(sub(x[0], statistics.mean), rsqrt(add(statistics.var, 1e-5))), statistics.mean};
  });
}

TEST_P(NormalizationTest, ABackwardPassSumsRowsAndColumnsInOnePass) {
  for (const int64_t width : {100, 768, 4096}) {
    const Outcome outcome = checkAs(
        Normalization, {randn({300, width}, BFloat16), randn({300, width}, BFloat16), randn({width}, BFloat16)},
        [](const TensorViews& x) {
          const VarMean statistics = varMean(x[0], {1}, 0, true);
          TensorView* scale = rsqrt(add(statistics.var, 1e-5));
          TensorView* unit = mul(sub(x[0], statistics.mean), scale);
          TensorView* inner = mul(x[1], x[2]);
          TensorView* centred = sub(sub(inner, mean(inner, {1}, true)), mul(unit, mean(mul(inner, unit), {1}, true)));
          return TensorViews{castOp(BFloat16, mul(centred, scale)), sum(mul(x[1], unit), {0}), sum(x[1], {0})};
        });
    EXPECT_EQ(outcome.report.launches, 2) << "the pass, and the step that combines the column sums";
  }
}

TEST_P(NormalizationTest, OnlyTheFirstOfABlocksRowsMayBeAligned) {
  shimGpu().processors = 1;
  const int64_t blocks = backend() == Backend::Cuda ? 2 * infoOf(Device::cuda()).processors : 2;
  for (const int64_t width : {2049, 2052}) {
    for (const int64_t turns : {2, 8}) {
      checkAs(Normalization, {randn({blocks * turns, width}, Half), randn({blocks * turns, width})},
              OUTPUTS(sub(x[0], mean(mul(x[0], x[1]), {1}, true)), sum(mul(x[0], x[1]), {0})));
    }
  }
}

TEST_P(NormalizationTest, ARowTooLongForSharedMemoryIsReadAgain) {
  // With fewer rows than this, splitting each over the device would win.
  shimGpu().processors = 2;
  const int64_t rows = (backend() == Backend::Shim ? shimGpu() : infoOf(device())).processors * 2 + 1;
  const Outcome outcome =
      checkAs(Normalization, {randn({rows, onGpu() ? 96'000 : 20'000}, Double)}, OUTPUTS(rmsNorm(x[0], 1, nullptr)));
  EXPECT_TRUE(mentions(outcome.parameters(), {"rows in the cache"}));
}

TEST_P(NormalizationTest, AHugeRowIsSplitWithOnlineSoftmax) {
  const Outcome outcome = check({randn({1, 1'100'001}, Float, 4)}, OUTPUTS(softmax(x[0], 1)));
  EXPECT_EQ(outcome.schedulers(), (Schedulers{Reduction, PointWise}));
  EXPECT_TRUE(outcome.report.segments[0].parameters.ends_with("split"));
}

TEST_P(NormalizationTest, InfinitiesAndHugeScoresInLongRows) {
  for (const int64_t width : {700, 140'001}) {
    Values values = randn({4, width}).values();
    std::fill_n(values.begin(), 2 * width - 50, -INFINITY);
    for (int64_t i = 2 * width; i < 3 * width; ++i) values[i] *= 3e14;
    const Outcome outcome = check({tensorOf({4, width}, values)}, OUTPUTS(softmax(x[0], 1), logSumExp(x[0], {1})));
    EXPECT_TRUE(contains(outcome.schedulers(), Normalization) || contains(outcome.schedulers(), Reduction));
    EXPECT_TRUE(std::isnan(outcome.outputs[0].values()[0]));
    EXPECT_EQ(outcome.outputs[0].values()[width], 0);
    EXPECT_EQ(outcome.outputs[1].values()[0], -INFINITY);
  }
}

TEST_P(NormalizationTest, AResultBroadcastAlongTheOtherAxisNeedsItsOwnSegment) {
  const Outcome outcome = check({randn({40, 40})}, OUTPUTS(sub(x[0], unsqueeze(sum(x[0], {1}), 0))));
  EXPECT_EQ(outcome.schedulers(), (Schedulers{Reduction, PointWise}));
}

}  // namespace
}  // namespace braze::test
