// Matmuls on operands of every layout and of awkward sizes, in the library and in generated kernels.
#include "support/fixture.h"

namespace braze::test {
namespace {

// `Tiled` is the main loop that an H100 takes only for some problems, and other GPUs for all.
enum class Path : uint8_t { Library, Generated, Tiled };
std::string toString(Path path) { return std::array{"library", "generated", "tiled"}[static_cast<int>(path)]; }

class MatmulOperandsTest : public CaseTest<Path> {
 protected:
  MatmulOperandsTest() {
    if (given() != Path::Library) generateEveryMatmul();
    if (given() == Path::Tiled) disable(DisableOption::Wgmma);
  }
  SchedulerType scheduler() const { return given() == Path::Library ? ExprEval : Matmul; }

  Outcome checkProduct(const Tensors& inputs, const Definition& definition) {
    Outcome outcome = check(inputs, definition);
    EXPECT_TRUE(contains(outcome.schedulers(), scheduler())) << toString(outcome.report);
    EXPECT_TRUE(given() != Path::Tiled ||
                countOf(outcome.parameters(), "tiled") + countOf(outcome.parameters(), "direct") > 0)
        << outcome.parameters();
    return outcome;
  }
  Outcome checkProduct(const Tensors& inputs) { return checkProduct(inputs, OUTPUTS(matmul(x[0], x[1]))); }
};
INSTANTIATE_TEST_SUITE_P(
    , MatmulOperandsTest,
    testing::Values(std::tuple(Backend::Cpu, Path::Library), std::tuple(Backend::Cpu, Path::Generated),
                    std::tuple(Backend::Cuda, Path::Library), std::tuple(Backend::Cuda, Path::Generated),
                    std::tuple(Backend::Cuda, Path::Tiled), std::tuple(Backend::Shim, Path::Generated),
                    std::tuple(Backend::Shim, Path::Tiled)),
    NameOfTest());

TEST_P(MatmulOperandsTest, AllFourLayouts) {
  for (const Tensor& a : {randn({200, 72}, BFloat16), randn({72, 200}, BFloat16).permuted({1, 0})}) {
    for (const Tensor& b : {randn({72, 136}, BFloat16), randn({136, 72}, BFloat16).permuted({1, 0})})
      checkProduct({a, b});
  }
}

TEST_P(MatmulOperandsTest, OddSizes) { checkProduct({randn({301, 67}, Half), randn({67, 131}, Half)}); }

TEST_P(MatmulOperandsTest, FewRowsAndALongK) {
  checkProduct({randn({3, 4104}, BFloat16), randn({200, 4104}, BFloat16)}, OUTPUTS(linear(x[0], x[1])));
}

TEST_P(MatmulOperandsTest, UnalignedStartsAndSteps) {
  checkProduct({randn({66, 67}, Half).view({65, 64}, {67, 1}, 70), randn({64, 90}, Half).view({64, 45}, {90, 2}, 1)});
}

TEST_P(MatmulOperandsTest, ExpandedAndReversedOperands) {
  checkProduct({randn({24}, Half).view({4, 40, 24}, {0, 0, 1}), randn({24, 56}, Half)});
  checkProduct({randn({40, 24}, Half), randn({24, 56}, Half).view({24, 56}, {-56, 1}, 23 * 56)});
}

TEST_P(MatmulOperandsTest, BatchesThatBroadcastInPart) {
  checkProduct({randn({3, 1, 50, 24}, Half), randn({2, 24, 16}, Half)});
}

TEST_P(MatmulOperandsTest, AnOperandIsUsedThreeTimes) {
  checkProduct({randn({48, 48}, Half)}, OUTPUTS(add(matmul(x[0], transpose(x[0])), x[0])));
}

TEST_P(MatmulOperandsTest, PermutedAndSeveralOutputs) {
  checkProduct({randn({136, 40}, Half), randn({40, 72}, Half)}, [](const TensorViews& x) {
    TensorView* product = matmul(x[0], x[1]);
    return TensorViews{strideOrder(relu(product), {0, 1}), product};
  });
}

TEST_P(MatmulOperandsTest, PaddingKeepsAnInfinityInItsRow) {
  Values a(130 * 67, 1);
  a[5 * 67 + 66] = a[9 * 67] = INFINITY;
  const Values product =
      checkProduct({tensorOf({130, 67}, a, BFloat16), randn({67, 72}, BFloat16)}).outputs[0].values();
  for (size_t i = 0; i < product.size(); ++i) ASSERT_EQ(std::isfinite(product[i]), i / 72 != 5 && i / 72 != 9) << i;
}

TEST(MatmulOperandsModelTest, PaddedRowsOfAnOddLengthDoNotGoToTheLibrary) {
  const EnableOptionsGuard enabled(EnableOption::FuseMatmul);
  const Tensors inputs{describedOnGpu({8192, 30'001}, BFloat16), describedOnGpu({30'001, 1024}, BFloat16)};
  const Report report = defineFusion(inputs, OUTPUTS(matmul(castOp(BFloat16, softmax(x[0], 1)), x[1])))
                            .explain(argumentsOf(inputs), {}, DeviceInfo::h100());
  EXPECT_EQ(report.schedulers(), (Schedulers{Normalization, Matmul}));
}

TEST_P(MatmulOperandsTest, OneRowAgainstABatchOfNarrowMatrices) {
  for (const size_t rank : {0, 2, 5}) {
    takeMatmulCandidate(rank);
    checkProduct({randn({1, 8}, BFloat16), randn({22, 8, 16}, BFloat16)});
  }
}

TEST_P(MatmulOperandsTest, AVectorThatIsAlsoTheResidual) {
  for (const size_t rank : {0, 1, 2}) {
    takeMatmulCandidate(rank);
    checkProduct({randn({67}, Float), randn({67, 67}, Float)}, OUTPUTS(add(x[0], linear(x[0], x[1]))));
  }
}

TEST_P(MatmulOperandsTest, AComputedOperandIsWrittenWithAlignedRows) {
  const Outcome outcome = checkProduct({randn({520, 333}, Half), randn({333, 136}, Half)},
                                       OUTPUTS(matmul(castOp(Half, softmax(x[0], 1)), x[1])));
  EXPECT_EQ(outcome.report.launches, 2) << toString(outcome.report);
}

TEST_P(MatmulOperandsTest, SizesPassThroughOneAndZero) {
  FusionDefinition fusion = defineFusion({randn({2, 2}, Half), randn({2, 2}, Half), randn({2}, Half)},
                                         OUTPUTS(cos(add(matmul(x[0], x[1]), x[2]))));
  for (const auto& [m, k] : {std::pair{16, 32}, {17, 33}, {1, 33}, {9, 1}, {0, 8}, {5, 0}}) {
    const Outcome outcome = check(fusion, {randn({m, k}, Half), randn({k, 24}, Half), randn({24}, Half)});
    EXPECT_EQ(contains(outcome.schedulers(), scheduler()), m > 0 && k > 1) << m << " x " << k;
  }
}

TEST_P(MatmulOperandsTest, WideFloatsKeepTheirPrecision) {
  for (const DataType dtype : {Float, Double}) {
    checkProduct({randn({101, 76}, dtype), randn({77, 76}, dtype), randn({77}, dtype)},
                 OUTPUTS(relu(linear(x[0], x[1], x[2]))));
    checkProduct({randn({35, 41}, dtype).permuted({1, 0}), randn({35, 40}, dtype)});
  }
}

TEST_P(MatmulOperandsTest, Tf32RoundsTheOperandsOnAGpu) {
  enable(EnableOption::Tf32);
  // TF32 holds small whole numbers exactly.
  checkProduct({randint({72, 40}, -9, 9, Float), randint({40, 48}, -9, 9, Float)});
  const Outcome outcome = run({tensorOf({64, 64}, Values(4096, 1 + 0x1p-14)), tensorOf({64, 64}, Values(4096, 1))},
                              OUTPUTS(matmul(x[0], x[1])));
  // The library is free to keep more bits.
  if (onGpu() && given() == Path::Library) return;
  EXPECT_EQ(outcome.outputs[0].values()[0], onGpu() ? 64 : 64 + 0x1p-8);
}

BRAZE_SUITE(MatmulTypesTest, kAllBackends);

TEST_P(MatmulTypesTest, IntegersAreExact) {
  const Outcome outcome =
      check({randint({17, 33}, 0, 1 << 28), randint({33, 19}, 0, 1 << 28)}, OUTPUTS(matmul(x[0], x[1])));
  EXPECT_EQ(outcome.schedulers(), Schedulers{Reduction});
}

}  // namespace
}  // namespace braze::test
