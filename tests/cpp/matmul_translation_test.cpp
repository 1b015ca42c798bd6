// Every form of matmul reaches the matmul scheduler, and what is no matmul does not.
#include "support/fixture.h"

namespace braze::test {
namespace {

constexpr int64_t kM = 504;
constexpr int64_t kN = 136;
constexpr int64_t kK = 248;
constexpr int64_t kBatch = 3;

struct Ranks {
  bool is_linear;
  int a;
  int b;
  bool transposed = false;
  // -1 for none.
  int bias = -1;
  bool fused = false;
};

std::string toString(const Ranks& given) {
  return format("{} {}d{} by {}d {} {}", given.is_linear ? "linear" : "matmul", given.a, given.transposed ? "T" : "",
                given.b, given.bias < 0 ? "" : format("bias {}d", given.bias), given.fused ? "fused" : "unfused");
}

std::vector<Ranks> allRanks() {
  struct Operands {
    int a;
    int b;
    bool transposed = false;
  };
  std::vector<Ranks> all;
  for (const bool fused : {false, true}) {
    for (const auto& [a, b, transposed] : std::vector<Operands>{
             {2, 2}, {2, 2, true}, {3, 3}, {1, 2}, {2, 1}, {3, 1}, {1, 1}, {3, 2}, {2, 3}, {4, 4}, {3, 4}})
      all.push_back({false, a, b, transposed, -1, fused});
    for (const auto& [a, b, transposed] :
         std::vector<Operands>{{2, 2}, {2, 2, true}, {1, 2}, {2, 1}, {1, 1}, {3, 2}, {4, 2}}) {
      // With a 1-D weight the result has no axis for a 1-D bias.
      for (int bias = -1; bias < b; ++bias) all.push_back({true, a, b, transposed, bias, fused});
    }
  }
  return all;
}

Shape batchOf(int rank, const Shape& matrix) {
  return rank == 1 ? Shape{kK} : concatenated(Shape(rank - 2, kBatch), matrix);
}

BRAZE_CASE_SUITE(MatmulTranslationTest, Ranks, kAllBackends, allRanks());

TEST_P(MatmulTranslationTest, ProductThenSin) {
  const Ranks ranks = given();
  if (!ranks.fused && backend() == Backend::Shim) GTEST_SKIP() << "the shim has no cuBLASLt";
  if (ranks.fused) generateEveryMatmul();
  // Small products, or the sine of a rounded half could be anything.
  Tensors inputs{randn(batchOf(ranks.a, ranks.transposed ? Shape{kK, kM} : Shape{kM, kK}), Half, 0.25),
                 randn(batchOf(ranks.b, ranks.is_linear ? Shape{kN, kK} : Shape{kK, kN}), Half, 0.25)};
  if (ranks.bias >= 0) inputs.push_back(randn(Shape(ranks.bias, kN), Half));
  const Outcome outcome = check(inputs, [&](const TensorViews& x) {
    TensorView* a = ranks.transposed ? transpose(x[0]) : x[0];
    TensorView* product = ranks.is_linear ? linear(a, x[1], ranks.bias < 0 ? nullptr : x[2]) : matmul(a, x[1]);
    return TensorViews{castOp(Half, sin(product))};
  });
  EXPECT_EQ(outcome.schedulers(), ranks.fused ? Schedulers{Matmul} : (Schedulers{ExprEval, PointWise}));
}

class MulSumTest : public BackendTest {
 protected:
  Schedulers schedulersOf(const Definition& definition, DataType dtype = BFloat16) {
    return check({randn({72, 96}, dtype, 3), randn({40, 96}, dtype, 3)}, definition).schedulers();
  }
};
BRAZE_INSTANTIATE(MulSumTest, kAllBackends);

TensorView* products(const TensorViews& x) { return mul(unsqueeze(x[0], 1), unsqueeze(x[1], 0)); }

TEST_P(MulSumTest, NeedsNoOption) {
  EXPECT_EQ(schedulersOf(OUTPUTS(relu(sum(products(x), {2})))), Schedulers{Matmul});
  EXPECT_EQ(schedulersOf(OUTPUTS(fusedMultiplySum(unsqueeze(x[0], 1), unsqueeze(x[1], 0), {2}))), Schedulers{Matmul});
}

TEST_P(MulSumTest, CastsMayComeBeforeTheBroadcasts) {
  EXPECT_EQ(schedulersOf(OUTPUTS(sum(products({castOp(Float, x[0]), castOp(Float, x[1])}), {2}))), Schedulers{Matmul});
}

TEST_P(MulSumTest, OperandsMayBeExpandedAndKMayComeFirst) {
  EXPECT_EQ(schedulersOf(OUTPUTS(sum(mul(broadcastInDim(transpose(x[0]), {96, 72, 40}, {0, 1}),
                                         broadcastInDim(transpose(x[1]), {96, 72, 40}, {0, 2})),
                                     {0}))),
            Schedulers{Matmul});
}

TEST_P(MulSumTest, MayHaveBatchesAndSeveralKAxes) {
  const Outcome outcome =
      check({randn({3, 40, 1, 4, 16}, Half), randn({3, 1, 24, 4, 16}, Half)}, OUTPUTS(sum(mul(x[0], x[1]), {3, 4})));
  EXPECT_EQ(outcome.schedulers(), Schedulers{Matmul});
}

TEST_P(MulSumTest, Float32KeepsItsPrecision) {
  EXPECT_EQ(schedulersOf(OUTPUTS(sum(products(x), {2})), Float), Schedulers{Matmul});
}

TEST_P(MulSumTest, TheseAreNoMatmuls) {
  const Schedulers plain{Reduction};
  EXPECT_EQ(schedulersOf(OUTPUTS(sum(products(x), {0}))), plain) << "only one operand has the reduced axis";
  EXPECT_EQ(schedulersOf(OUTPUTS(sum(mul(x[0], x[0]), {1}))), plain) << "there is no M or N";
  EXPECT_EQ(schedulersOf(OUTPUTS(max(products(x), {2}))), plain) << "it is no sum";
  EXPECT_EQ(schedulersOf(OUTPUTS(sum(abs(products(x)), {2}))), plain) << "an op lies between";
  EXPECT_EQ(schedulersOf(OUTPUTS(sum(castOp(BFloat16, products(x)), {2}))), plain) << "each product is rounded";
  EXPECT_EQ(schedulersOf(OUTPUTS(sum(products(x), {2})), Int), plain) << "they are integers";
}

}  // namespace
}  // namespace braze::test
