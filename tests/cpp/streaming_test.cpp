// Back-to-back GEMMs, and matmuls that only reductions read.
#include "support/fixture.h"

namespace braze::test {
namespace {

class StreamingTest : public BackendTest {
 protected:
  StreamingTest() { streamEveryChain(); }

  // Scaled so that a product over the last axis stays near 1.
  Tensor weights(const Shape& sizes, DataType dtype = BFloat16) {
    return randn(sizes, dtype, 1 / std::sqrt(sizes.back()));
  }
};
BRAZE_INSTANTIATE(StreamingTest, kAllBackends);

TensorView* like(TensorView* model, TensorView* tensor) { return castOp(model->dtype(), tensor); }

TEST_P(StreamingTest, BackToBackInEachType) {
  for (const DataType dtype : {Half, BFloat16, Float}) {
    checkAs(Streaming, {randn({200, 48}, dtype), weights({48, 264}, dtype), weights({264, 72}, dtype)},
            OUTPUTS(matmul(like(x[0], relu(matmul(x[0], x[1]))), x[2])));
  }
}

TEST_P(StreamingTest, TheInnerProductMayBeTheRightOperand) {
  checkAs(Streaming, {weights({24, 256}, Half), weights({256, 32}, Half), randn({32, 136}, Half)},
          OUTPUTS(matmul(x[0], matmul(x[1], x[2]))));
}

TEST_P(StreamingTest, TransposedOperandsInBatches) {
  checkAs(Streaming, {randn({3, 40, 136}, BFloat16), weights({3, 200, 40}), weights({64, 200})},
          OUTPUTS(linear(like(x[0], tanh(matmul(transpose(x[0]), transpose(x[1])))), x[2])));
}

TEST_P(StreamingTest, RaggedAndMisalignedWithBiasesAndAnEpilogue) {
  checkAs(Streaming,
          {randn({131, 37}, Half), weights({203, 37}, Half), randn({203}, Half), weights({45, 203}, Half),
           randn({45}, Half), randn({131, 45}, Half)},
          OUTPUTS(like(x[0], add(linear(like(x[0], gelu(linear(x[0], x[1], x[2]))), x[3], x[4]), x[5]))));
}

TEST_P(StreamingTest, NothingPastTheEndIsAdded) {
  // There the inner product is 0, and its reciprocal infinite.
  checkAs(Streaming, {randint({20, 8}, 1, 3, Float), randint({8, 70}, 1, 3, Float), randn({70, 8})},
          OUTPUTS(matmul(reciprocal(matmul(x[0], x[1])), x[2])));
}

TEST_P(StreamingTest, AGatedMlpHasTwoInnerProducts) {
  checkAs(Streaming, {randn({2, 70, 64}, BFloat16), weights({176, 64}), weights({176, 64}), weights({64, 176})},
          OUTPUTS(linear(like(x[0], mul(silu(linear(x[0], x[1])), linear(x[0], x[2]))), x[3])));
}

TEST_P(StreamingTest, MulSums) {
  const auto product = [](TensorView* a, TensorView* b) { return sum(mul(unsqueeze(a, 1), unsqueeze(b, 0)), {2}); };
  checkAs(Streaming, {randn({50, 24}), randn({90, 24}), randn({20, 90})},
          OUTPUTS(product(sigmoid(product(x[0], x[1])), x[2])));
}

TEST_P(StreamingTest, DeepRowsAndWideOutputs) {
  checkAs(Streaming, {randn({70, 328}, BFloat16), weights({136, 328}), weights({296, 136})},
          OUTPUTS(linear(linear(x[0], x[1]), x[2])));
}

TEST_P(StreamingTest, TheInnerProductMayBeWrittenToo) {
  checkAs(Streaming,
          {randn({70, 32}, Half), weights({32, 136}, Half), weights({136, 32}, Half), randn({70, 136}, Half)},
          [](const TensorViews& x) {
            TensorView* hidden = like(x[0], where(gt(x[3], 0), matmul(x[0], x[1]), 0));
            return TensorViews{matmul(hidden, x[2]), hidden};
          });
}

TEST_P(StreamingTest, ReductionsOverTheColumns) {
  checkAs(Streaming,
          {randint({150, 40}, -3, 4, BFloat16), randint({333, 40}, -3, 4, BFloat16), randint({333}, -9, 9, Float)},
          [](const TensorViews& x) {
            TensorView* distances = sub(x[2], mul(linear(x[0], x[1]), 2));
            return TensorViews{min(distances, {1}), argmin(distances, {1}), sqrt(sum(abs(distances), {1}))};
          });
}

TEST_P(StreamingTest, ReductionsOverTheRows) {
  checkAs(Streaming, {randint({3, 100, 24}, -3, 4, Half), randint({72, 24}, -3, 4, Half)}, [](const TensorViews& x) {
    TensorView* product = linear(x[0], x[1]);
    return TensorViews{max(product, {0, 1}), argmax(product, {0, 1})};
  });
}

TEST_P(StreamingTest, LogSumExpOfShortAndLongRows) {
  for (const int64_t length : {int64_t{500}, int64_t{onGpu() ? 16'400 : 131'100}})
    checkAs(Streaming, {randn({9, 8}, BFloat16), randn({length, 8}, BFloat16)},
            OUTPUTS(logSumExp(linear(x[0], x[1]), {1})));
}

TEST_P(StreamingTest, LogSumExpOfInfinities) {
  const Outcome outcome =
      checkAs(Streaming, {randn({4, 8}), randn({300, 8}), tensorOf({4, 1}, {INFINITY, -INFINITY, 3e38, NAN})},
              OUTPUTS(logSumExp(add(linear(x[0], x[1]), x[2]), {1})));
  EXPECT_EQ(outcome.outputs[0].values()[0], INFINITY);
  EXPECT_EQ(outcome.outputs[0].values()[1], -INFINITY);
}

TEST_P(StreamingTest, CrossEntropy) {
  const Outcome outcome = check({randn({70, 64}, BFloat16), weights({1003, 64}), randint({70, 1}, -1003, 1003)},
                                OUTPUTS(neg(takeAlongAxis(logSoftmax(linear(x[0], x[1]), 1), x[2], 1))));
  // The targets may be checked beforehand.
  EXPECT_EQ(outcome.schedulers().back(), Streaming);
  EXPECT_LT(outcome.report.bytes(), 2 * (70 + 1003) * 64 + 70 * 32);
}

TEST_P(StreamingTest, CrossEntropyChecksItsTargets) {
  if (onGpu()) GTEST_SKIP() << "an assertion on the device ends the process";
  EXPECT_TRUE(failsWith(
      [&] {
        run({randn({2, 8}), randn({300, 8}), tensorOf({2, 1}, {5, 300}, Int)},
            OUTPUTS(gather(logSoftmax(linear(x[0], x[1]), 1), 1, x[2])));
      },
      {"gather", "300"}));
}

TEST_P(StreamingTest, ANormalisationOfRowsThatFitATileOrACluster) {
  if (!onGpu()) GTEST_SKIP() << "it takes the Hopper main loop";
  shimGpu().processors = 16;
  const int64_t many = backend() == Backend::Shim ? 700 : 5200;
  for (const int64_t width : {40, 256, 768, 1001}) {
    const Tensors inputs{randn({width < 300 ? 300 : many, 24}, BFloat16), weights({width, 24}),
                         randn({width}, BFloat16), randn({width < 300 ? 300 : many, width}, BFloat16)};
    checkAs(Streaming, inputs, [](const TensorViews& x) {
      TensorView* hidden = like(x[0], add(linear(x[0], x[1], x[2]), x[3]));
      return TensorViews{like(x[0], layerNorm(hidden, 1, x[2], x[2])), hidden, mean(hidden, {1})};
    });
  }
  checkAs(Streaming, {randn({3, 200, 64}, Half), weights({3, 64, 500}, Half)},
          OUTPUTS(softmax(matmul(x[0], x[1]), -1)));
}

// What the first pass keeps for the later ones is a product, which an FMA must not compute again.
TEST_P(StreamingTest, TheGradientOfAnRmsNormWithAFrozenScale) {
  if (!onGpu()) GTEST_SKIP() << "it takes the Hopper main loop";
  for (const int64_t width : {64, 512}) {
    const Outcome outcome = checkAs(
        Streaming, {randn({200, 32}, BFloat16), weights({32, width}), randn({200, width}, BFloat16), randn({200, 1})},
        [](const TensorViews& x) {
          TensorView* gradient = matmul(x[0], x[1]);
          return TensorViews{like(x[0], add(mul(gradient, x[3]), mul(mean(mul(gradient, x[2]), {1}, true), x[2])))};
        });
    EXPECT_TRUE(mentions(outcome.parameters(), {"whole rows"}));
  }
}

TEST_P(StreamingTest, AReductionWaitsForAnotherThatDoesNotNeedTheProduct) {
  if (!onGpu()) GTEST_SKIP() << "it takes the Hopper main loop";
  const Outcome outcome = checkAs(
      Streaming, {randn({200, 32}, BFloat16), weights({32, 64}), randn({200, 64}, BFloat16)}, [](const TensorViews& x) {
        TensorView* gradient = matmul(x[0], x[1]);
        TensorView* normalised = rmsNorm(x[2], 1, nullptr);
        return TensorViews{sub(gradient, mul(normalised, mean(mul(gradient, normalised), {1}, true)))};
      });
  EXPECT_TRUE(mentions(outcome.parameters(), {"whole rows"}));
}

TEST_P(StreamingTest, ATanhOfTheProductIsAccurateWhereItsResultCancels) {
  for (const double deviation : {0.01, 0.3, 4.0}) {
    const Tensors inputs{randn({70, 16}, BFloat16, deviation), randn({200, 16}, BFloat16)};
    checkAs(Streaming, inputs, OUTPUTS(like(x[0], sub(1, max(tanh(div(linear(x[0], x[1]), 8)), {1})))));
    checkAs(Streaming, inputs, [](const TensorViews& x) {
      TensorView* product = linear(x[0], x[1]);
      return TensorViews{like(x[0], sum(abs(sub(tanh(product), product)), {1}))};
    });
  }
}

TEST_P(StreamingTest, AnOperandThatNoStridesDescribe) {
  const Tensors inputs{randn({2, 4, 64, 16}, BFloat16), randn({128, 64}, BFloat16)};
  const Outcome outcome = check(inputs, [](const TensorViews& x) {
    return TensorViews{max(linear(reshape(permute(x[0], {0, 2, 1, 3}), {2, 64, 64}), x[1]), {2})};
  });
  EXPECT_EQ(outcome.schedulers().back(), Streaming);
}

TEST_P(StreamingTest, AMisalignedOperandThatIsExpanded) {
  checkAs(Streaming, {randn({4, 3, 16, 7}, BFloat16), randn({1, 7, 83}, BFloat16)},
          OUTPUTS(max(matmul(x[0], expand(x[1], {3, 7, 83})), {3})));
}

TEST_P(StreamingTest, AnOptionKeepsTheTwoMatmulsApart) {
  generateEveryMatmul();
  disable(DisableOption::B2bGemm);
  const Outcome outcome =
      check({randn({64, 16}), randn({16, 128}), randn({128, 16})}, OUTPUTS(matmul(matmul(x[0], x[1]), x[2])));
  EXPECT_EQ(outcome.report.segments.size(), 2);
  EXPECT_TRUE(mentions(toString(outcome.report), {"b2b_gemm is disabled"}));
}

// Small whole numbers make every schedule's sums exact, so that one validated result serves for all.
TEST_P(StreamingTest, EveryScheduleAgreesWithTheFirst) {
  if (!onGpu()) GTEST_SKIP() << "there is one schedule";
  shimGpu().processors = 8;
  const int64_t batches = backend() == Backend::Shim ? 1 : 9;
  const size_t step = std::getenv("BRAZE_ALL_CANDIDATES") != nullptr ? 1 : 13;
  for (const int64_t depth : {40, 328}) {
    const Tensors inputs{randint({batches, 400, depth}, -1, 2, Half), randint({depth, 1096}, -1, 2, Half),
                         randint({batches, 1096, 72}, -1, 2, Half)};
    FusionDefinition fusion =
        defineFusion(inputs, OUTPUTS(matmul(castOp(Half, clamp(matmul(x[0], x[1]), 0, 1)), x[2])));
    streamEveryChain(SIZE_MAX);
    const Outcome last = check(fusion, argumentsOf(inputs));
    for (size_t rank = 0;; rank += step) {
      streamEveryChain(rank);
      const Outcome outcome = run(fusion, argumentsOf(inputs));
      EXPECT_TRUE(outcome.outputs[0].values() == last.outputs[0].values()) << outcome.parameters();
      if (outcome.parameters() == last.parameters()) break;
    }
  }
}

Report explainChain(int64_t m, int64_t k, int64_t streamed, int64_t n) {
  const EnableOptionsGuard enabled(EnableOption::FuseMatmul);
  const Tensors inputs{describedOnGpu({m, k}, Half), describedOnGpu({k, streamed}, Half),
                       describedOnGpu({streamed, n}, Half)};
  return defineFusion(inputs, OUTPUTS(matmul(castOp(Half, relu(matmul(x[0], x[1]))), x[2])))
      .explain(argumentsOf(inputs), {}, DeviceInfo::h100());
}

TEST(StreamingModelTest, NarrowChainsFuseAndMoveOnlyTheirOperands) {
  const Report report = explainChain(16'384, 48, 4096, 96);
  EXPECT_EQ(report.schedulers(), Schedulers{Streaming});
  EXPECT_EQ(report.launches, 1);
  EXPECT_EQ(report.bytes(), 2 * (16'384 + 4096) * (48 + 96));
  EXPECT_TRUE(mentions(toString(report), {"us together", "us apart"}));
}

TEST(StreamingModelTest, ARowNormalisationReadsMergedHeadsOnlyOnceTheyAreWritten) {
  const EnableOptionsGuard enabled(EnableOption::FuseMatmul);
  const Tensors inputs{describedOnGpu({8, 8, 64, 64}, BFloat16), describedOnGpu({512, 512}, BFloat16)};
  const auto definition = [](const TensorViews& x) {
    TensorView* merged = reshape(permute(x[0], {0, 2, 1, 3}), {8, 64, 512});
    return TensorViews{castOp(BFloat16, layerNorm(linear(merged, x[1]), 1, nullptr, nullptr))};
  };
  EXPECT_GE(defineFusion(inputs, definition).explain(argumentsOf(inputs), {}, DeviceInfo::h100()).segments.size(), 2);
}

TEST(StreamingModelTest, LargeSquareChainsStayApart) {
  const Report report = explainChain(4096, 4096, 4096, 4096);
  EXPECT_EQ(report.segments.size(), 2);
  EXPECT_TRUE(mentions(toString(report), {"it would be slower", "us together", "us apart"}));
}

}  // namespace
}  // namespace braze::test
