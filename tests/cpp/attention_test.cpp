// softmax(g(Q @ K^T)) @ V, written in plain ops, is one kernel.
#include "support/fixture.h"

namespace braze::test {
namespace {

using Scoring = std::function<TensorView*(TensorView* scores, const TensorViews& x)>;

TensorView* scoresOf(const TensorViews& x) {
  return div(matmul(x[0], transpose(x[1])), sqrt(castOp(Float, size(x[0], -1))));
}

Definition attention(const Scoring& scoring = [](TensorView* scores, const TensorViews&) { return scores; }) {
  return [=](const TensorViews& x) {
    return TensorViews{matmul(castOp(x[0]->dtype(), softmax(scoring(scoresOf(x), x), -1)), x[2])};
  };
}

// How far each key lies before its query, where the last of each are level.
TensorView* distancesOf(TensorView* scores) {
  return sub(unsqueeze(iota(size(scores, -2), sub(size(scores, -1), size(scores, -2))), 1), iota(size(scores, -1)));
}

TensorView* causal(TensorView* scores, const TensorViews& /*x*/) {
  return where(ge(distancesOf(scores), 0), scores, -INFINITY);
}

class AttentionTest : public BackendTest {
 protected:
  AttentionTest() { streamEveryChain(); }

  Tensors heads(int64_t count, int64_t queries, int64_t keys, int64_t size, DataType dtype = BFloat16) {
    return {randn({count, queries, size}, dtype), randn({count, keys, size}, dtype), randn({count, keys, size}, dtype)};
  }
};
BRAZE_INSTANTIATE(AttentionTest, kAllBackends);

TEST_P(AttentionTest, HeadSizes) {
  for (const int64_t size : {32, 80, 256}) checkAs(Streaming, heads(2, 70, 200, size), attention());
}

TEST_P(AttentionTest, InHalfAndFloat) {
  for (const DataType dtype : {Half, Float}) checkAs(Streaming, heads(2, 130, 256, 64, dtype), attention());
}

TEST_P(AttentionTest, SoftCapAndAlibi) {
  checkAs(Streaming, concatenated(heads(3, 100, 150, 64), {randn({3, 1, 1}, Float, 0.1)}),
          attention([](TensorView* scores, const TensorViews& x) {
            return sub(mul(tanh(div(scores, 2)), 2), mul(x[3], abs(distancesOf(scores))));
          }));
}

TEST_P(AttentionTest, AnAdditiveBiasAndABooleanMask) {
  checkAs(
      Streaming, concatenated(heads(2, 90, 141, 32), {randn({90, 141}, BFloat16), randint({2, 1, 141}, 0, 2, Bool)}),
      attention([](TensorView* scores, const TensorViews& x) { return where(x[4], add(scores, x[3]), -INFINITY); }));
}

TEST_P(AttentionTest, CausalWithUnequalLengths) {
  for (const int64_t queries : {300, 500}) checkAs(Streaming, heads(1, queries, 391, 32), attention(causal));
}

TEST_P(AttentionTest, TilesOutsideASlidingWindowAreNotRead) {
  const Definition windowed = attention([](TensorView* scores, const TensorViews&) {
    TensorView* distances = distancesOf(scores);
    return add(scores, castOp(Float, where(logical_or(lt(distances, 0), gt(distances, 99)), -INFINITY, 0.0)));
  });
  Tensors inputs = heads(1, 200, 1000, 32);
  const Values expected = checkAs(Streaming, inputs, windowed).outputs[0].values();
  Values values = inputs[2].values();
  std::fill_n(values.begin(), 256 * 32, NAN);
  inputs[2] = tensorOf(inputs[2].sizes, values, BFloat16);
  EXPECT_EQ(run(inputs, windowed).outputs[0].values(), expected);
}

// Two layers, causal within each of several packed sequences.
TensorViews packedLayers(const TensorViews& x) {
  TensorView* positions = indexSelect(iota(size(x[0], -2), 5), 0, iota(size(x[0], -2)));
  TensorView* allowed = logical_and(le(positions, unsqueeze(positions, 1)), eq(x[3], transpose(x[3])));
  const Definition layer =
      attention([=](TensorView* scores, const TensorViews&) { return where(allowed, scores, -INFINITY); });
  return layer({layer(x)[0], x[1], x[2]});
}

TEST_P(AttentionTest, AMaskInMemoryKeepsItsBand) {
  const Outcome outcome =
      check(concatenated(heads(2, 300, 300, 32), {randint({2, 1, 300}, 0, 9, Int32)}), packedLayers);
  EXPECT_EQ(outcome.schedulers().back(), Streaming);
  EXPECT_TRUE(mentions(outcome.report.segments.back().parameters, {"in a band"}));
}

TEST(AttentionPlanTest, NoLayerHasToWriteALargeSharedMask) {
  const EnableOptionsGuard enabled(EnableOption::FuseMatmul);
  const Tensor heads = describedOnGpu({4, 16, 1024, 64}, BFloat16);
  const Tensors inputs{heads, heads, heads, describedOnGpu({4, 1, 1, 1024}, Int32)};
  const Report report = defineFusion(inputs, packedLayers).explain(argumentsOf(inputs), {}, DeviceInfo::h100());
  EXPECT_EQ(report.schedulers(), (Schedulers{PointWise, Streaming, Streaming}));
  EXPECT_EQ(countOf(toString(report), "in a band"), 2);
}

TEST_P(AttentionTest, ALowerTriangleOfPlainWeights) {
  checkAs(Streaming, heads(2, 300, 300, 32, Half), [](const TensorViews& x) {
    TensorView* scores = scoresOf(x);
    return TensorViews{matmul(castOp(Half, where(ge(distancesOf(scores), 0), scores, 0)), x[2])};
  });
}

TEST_P(AttentionTest, AFullyMaskedRowGivesWhatTheProgramSays) {
  constexpr double kLeast = -3.4028234663852886e38;
  const Tensors inputs = concatenated(heads(1, 3, 200, 32, Half), {tensorOf({3, 1}, {0, -INFINITY, kLeast})});
  const auto masked = [](TensorView* scores, const TensorViews& x) { return add(scores, x[3]); };
  const Values plain = run(inputs, attention(masked)).outputs[0].values();
  const Values values = inputs[2].values();
  double mean = 0;
  for (size_t key = 0; key < 200; ++key) mean += values[32 * key] / 200;
  EXPECT_TRUE(std::isnan(plain[32]));
  EXPECT_NEAR(plain[64], mean, 1e-3);

  const Outcome safe = run(inputs, [&](const TensorViews& x) {
    TensorView* scores = masked(scoresOf(x), x);
    return TensorViews{
        matmul(castOp(Half, where(eq(max(scores, {-1}, true), -INFINITY), 0, softmax(scores, -1))), x[2])};
  });
  EXPECT_EQ(safe.schedulers(), Schedulers{Streaming});
  EXPECT_EQ(safe.outputs[0].values()[0], plain[0]);
  EXPECT_EQ(safe.outputs[0].values()[32], 0);
}

TEST_P(AttentionTest, GroupedHeadsAreReadInPlace) {
  const auto repeated = [](TensorView* tensor) {
    return reshape(expand(unsqueeze(tensor, 2), {2, 2, 3, 136, 64}), {2, 6, 136, 64});
  };
  const Outcome outcome = checkAs(
      Streaming, {randn({2, 6, 72, 64}, BFloat16), randn({2, 2, 136, 64}, BFloat16), randn({2, 2, 136, 64}, BFloat16)},
      [&](const TensorViews& x) {
        return attention()({x[0], repeated(x[1]), repeated(x[2])});
      });
  EXPECT_EQ(outcome.report.launches, 1);
}

TEST_P(AttentionTest, OneQuery) { checkAs(Streaming, heads(3, 1, 2100, 128), attention()); }

TEST_P(AttentionTest, InterleavedHeadsWithDropoutAndTheLogSumExp) {
  options().seed = Scalar(7);
  checkAs(Streaming, {randn({2, 72, 3, 2, 32}, BFloat16)}, [](const TensorViews& x) {
    const auto part = [&](int64_t i) { return transpose(squeeze(sliceAxis(x[0], 2, {i, i + 1}), {2}), 1, 2); };
    TensorView* scores = scoresOf({part(0), part(1)});
    TensorView* mixed = matmul(castOp(BFloat16, dropout(softmax(scores, -1), 0.25)), part(2));
    return TensorViews{reshape(transpose(mixed, 1, 2), {2, 72, 64}), logSumExp(scores, {-1})};
  });
}

TEST_P(AttentionTest, ReturnedProbabilitiesTakeASecondPass) {
  generateEveryMatmul();
  const Outcome outcome = check(heads(1, 16, 2200, 16), [](const TensorViews& x) {
    TensorView* probabilities = castOp(BFloat16, softmax(scoresOf(x), -1));
    return TensorViews{matmul(probabilities, x[2]), probabilities};
  });
  EXPECT_TRUE(contains(outcome.schedulers(), Normalization)) << toString(outcome.report);
}

// The rounding of the scores is skipped, and near 0 the hardware's tanh costs less than that would have.
TEST_P(AttentionTest, ASoftCapTakesTheHardwaresTanhOnlyOnSmallScores) {
  for (const double cap : {30.0, 1.0}) {
    const Outcome outcome = checkAs(Streaming, heads(1, 70, 300, 32), [&](const TensorViews& x) {
      TensorView* capped = mul(tanh(div(matmul(x[0], transpose(x[1])), cap)), 20);
      return TensorViews{matmul(castOp(BFloat16, softmax(capped, -1)), x[2])};
    });
    EXPECT_EQ(countOf(outcome.report.segments[0].kernels[0], "TanhNearZero"), onGpu() ? 1 : 0);
  }
}

TEST_P(AttentionTest, OtherSchedulesOfACausalMask) {
  if (!onGpu()) GTEST_SKIP() << "there is one schedule";
  const Tensors inputs = heads(2, 400, 1000, 64);
  for (size_t rank = 1; rank < 90; rank += 11) {
    streamEveryChain(rank);
    checkAs(Streaming, inputs, attention(causal));
  }
}

}  // namespace
}  // namespace braze::test
