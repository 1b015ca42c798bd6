// How fusions with matmuls are cut under each choice of schedulers.
#include "support/fixture.h"

namespace braze::test {
namespace {

class Llama2FfnTest : public BackendTest {
 protected:
  Schedulers schedulers() {
    return check({randn({200, 256}, Half), randn({256, 344}, Half, 0.06), randn({256, 344}, Half, 0.06)},
                 OUTPUTS(castOp(Half, mul(silu(matmul(x[0], x[1])), matmul(x[0], x[2])))))
        .schedulers();
  }
};
BRAZE_INSTANTIATE(Llama2FfnTest, kRealBackends);

TEST_P(Llama2FfnTest, ThreeSegmentsByDefault) { EXPECT_EQ(schedulers(), (Schedulers{ExprEval, ExprEval, PointWise})); }

TEST_P(Llama2FfnTest, TwoWithFuseMatmul) {
  enable(EnableOption::FuseMatmul);
  const Schedulers chosen = schedulers();
  ASSERT_EQ(chosen.size(), 2);
  EXPECT_EQ(chosen[1], Matmul);
}

TEST_P(Llama2FfnTest, OneWithFuseMultipleMatmuls) {
  enable(EnableOption::FuseMatmul);
  enable(EnableOption::FuseMultipleMatmuls);
  EXPECT_EQ(schedulers(), Schedulers{Matmul});
}

struct Allowed {
  bool matmul;
  bool expr_eval;
};
std::string toString(const Allowed& given) {
  return format("{} {}", given.matmul ? "matmul" : "", given.expr_eval ? "expr_eval" : "");
}
constexpr Allowed kCombinations[] = {{false, true}, {true, true}, {true, false}};

class SegmentPrologueTest : public CaseTest<Allowed> {
 protected:
  void checkSegments(const Tensors& inputs, const Definition& definition) {
    if (given().matmul) enable(EnableOption::FuseMatmul);
    if (!given().expr_eval) disable(DisableOption::MatmulExprEval);
    const Schedulers chosen = check(inputs, definition).schedulers();
    const Schedulers apart{PointWise, given().expr_eval ? ExprEval : Matmul};
    EXPECT_EQ(chosen, given().matmul ? Schedulers{Matmul} : apart);
  }
};
BRAZE_INSTANTIATE_CASES(SegmentPrologueTest, kRealBackends, kCombinations);

TEST_P(SegmentPrologueTest, MatmulOp) {
  checkSegments({randn({504, 248}, Half), randn({248, 136}, Half)}, OUTPUTS(matmul(x[0], castOp(Half, sin(x[1])))));
}

TEST_P(SegmentPrologueTest, LinearOp) {
  checkSegments({randn({504, 248}, Half), randn({136, 248}, Half), randn({136}, Half)},
                OUTPUTS(linear(x[0], castOp(Half, sin(x[1])), x[2])));
}

BRAZE_SUITE(MatmulSegmentsTest, kRealBackends);

TEST_P(MatmulSegmentsTest, WithBothSchedulersOffTheErrorSaysSo) {
  disable(DisableOption::MatmulExprEval);
  EXPECT_TRUE(failsWith(
      [&] {
        run({randn({16, 24}, Half), randn({24, 8}, Half)}, OUTPUTS(matmul(x[0], x[1])));
      },
      {"fuse_matmul is off", "matmul_expr_eval is disabled"}));
}

TEST_P(MatmulSegmentsTest, TheReportSaysWhySegmentsStayApart) {
  const Report report = check({randn({16, 24}, Half), randn({24, 8}, Half)}, OUTPUTS(relu(matmul(x[0], x[1])))).report;
  EXPECT_TRUE(report.isSegmented());
  EXPECT_EQ(report.segments[0].ops, std::vector<std::string>{"matmul"});
  EXPECT_EQ(report.segments[0].flops, 2 * 16 * 24 * 8);
  EXPECT_EQ(report.segments[0].bytes, 2 * (16 * 24 + 24 * 8 + 16 * 8));
  EXPECT_TRUE(mentions(toString(report), {"expr_eval", "pointwise", "not joined", "fuse_matmul is off"}));
  EXPECT_TRUE(mentions(toGraphviz(report), {"digraph", "s0 -> s1"}));
}

TEST_P(MatmulSegmentsTest, ThreeProductsOfOneInputShareAKernel) {
  enable(EnableOption::FuseMatmul);
  enable(EnableOption::FuseMultipleMatmuls);
  const Outcome outcome = check({randn({150, 128}, BFloat16), randn({192, 128}, BFloat16), randn({192, 128}, BFloat16),
                                 randn({192, 128}, BFloat16)},
                                OUTPUTS(linear(x[0], x[1]), linear(x[0], x[2]), linear(x[0], x[3])));
  EXPECT_EQ(outcome.schedulers(), Schedulers{Matmul});
}

TEST_P(MatmulSegmentsTest, ViewsAroundALinearDoNotCutIt) {
  enable(EnableOption::FuseMatmul);
  const Outcome outcome =
      check({randn({4, 50, 64}, BFloat16), randn({72, 64}, BFloat16, 0.1), randn({72}, BFloat16),
             randn({4, 50, 72}, BFloat16)},
            OUTPUTS(castOp(
                BFloat16,
                add(gelu(reshape(add(matmul(reshape(x[0], {200, 64}), transpose(x[1])), x[2]), {4, 50, 72})), x[3]))));
  EXPECT_EQ(outcome.schedulers(), Schedulers{Matmul});
}

BRAZE_SUITE(SmallMatricesTest, kAllBackends);

TEST_P(SmallMatricesTest, ManyRunAsAReductionOnAGpu) {
  generateEveryMatmul();
  for (const DataType dtype : {Float, BFloat16}) {
    const Outcome outcome = checkAs(Matmul, {randn({3001, 5, 7}, dtype), randn({3001, 3, 7}, dtype), randn({3}, dtype)},
                                    OUTPUTS(relu(add(matmul(x[0], transpose(x[1], 1, 2)), x[2]))));
    EXPECT_EQ(countOf(outcome.parameters(), "as a reduction"), onGpu() ? 1 : 0) << outcome.parameters();
  }
}

}  // namespace
}  // namespace braze::test
