// Each of the CPU's main loops and register tiles. Small whole numbers make every sum exact, in any order.
#include "braze/codegen/printer.h"
#include "braze/device/compilers.h"
#include "braze/runtime/executable.h"
#include "support/amx_emulator.h"
#include "support/fixture.h"

namespace braze::test {
namespace {

struct Product {
  // Batches, M, N and K.
  Shape sizes;
  // Bit 0 transposes A, and bit 1 transposes B.
  int layout;
  DataType dtype;
  // Something that the kernel's text must say with AVX-512.
  std::string sign;
};
std::string toString(const Product& product) {
  return format("{} {} layout {}", product.dtype, product.sizes, product.layout);
}

class CpuMatmulFixture : public Fixture {
 protected:
  CpuMatmulFixture() : Fixture(Backend::Cpu) { generateEveryMatmul(); }

  Tensors operandsOf(const Product& product) {
    const auto operand = [&](int64_t rows, int64_t columns, bool transposed) {
      return transposed ? randint({product.sizes[0], columns, rows}, -3, 4, product.dtype).permuted({0, 2, 1})
                        : randint({product.sizes[0], rows, columns}, -3, 4, product.dtype);
    };
    return {operand(product.sizes[1], product.sizes[3], (product.layout & 1) != 0),
            operand(product.sizes[3], product.sizes[2], (product.layout & 2) != 0)};
  }

  static void expectExact(const FusionDefinition& fusion, const Tensors& inputs, const Tensor& output) {
    const Tensor exact = evaluateReference(*fusion.fusion(), argumentsOf(inputs))[0];
    EXPECT_TRUE(output.values() == Tensor::fromValues(exact.sizes, exact.values(), output.dtype).values());
  }

  Outcome checkExactly(const Tensors& inputs, const Definition& definition) {
    FusionDefinition fusion = defineFusion(inputs, definition);
    Outcome outcome = run(fusion, argumentsOf(inputs));
    EXPECT_EQ(outcome.schedulers(), Schedulers{Matmul});
    expectExact(fusion, inputs, outcome.outputs[0]);
    return outcome;
  }
};

class CpuMatmulLoopsTest : public CpuMatmulFixture, public testing::WithParamInterface<Product> {};
INSTANTIATE_TEST_SUITE_P(, CpuMatmulLoopsTest,
                         testing::Values(Product{{1, 131, 150, 1100}, 0, Float, "kRowsInPlace = 1"},
                                         Product{{1, 131, 150, 601}, 3, Float, "kRowsInPlace = 0"},
                                         Product{{9, 30, 64, 33}, 0, Float, "kColumnsInPlace = 1"},
                                         Product{{1, 50, 37, 70}, 1, Double, "kRowsAlongK = 0"},
                                         Product{{2, 7, 131, 301}, 2, Float, "dot products"},
                                         Product{{1, 3, 131, 301}, 3, BFloat16, "dot products"},
                                         Product{{2, 5, 203, 77}, 1, Float, "kFewRows = 1"},
                                         Product{{1, 1, 700, 2001}, 0, Float, "parts"},
                                         Product{{1, 40, 30, 20001}, 2, Half, "parts"},
                                         Product{{1, 77, 99, 1061}, 0, BFloat16, "kFewRows = 0"},
                                         Product{{1, 77, 99, 1061}, 3, BFloat16, "kFewRows = 0"}),
                         NameOfTest());

TEST_P(CpuMatmulLoopsTest, IsExact) {
  const Outcome outcome = checkExactly(operandsOf(GetParam()), OUTPUTS(matmul(x[0], x[1])));
  if (infoOf(Device::cpu()).vector_bytes != 64) return;
  const std::string text = GetParam().sign == "parts" ? outcome.parameters() : outcome.report.segments[0].kernels[0];
  EXPECT_TRUE(mentions(text, {GetParam().sign}));
}

class CpuMatmulTest : public CpuMatmulFixture {};

TEST_F(CpuMatmulTest, RandomShapesAreExact) {
  std::mt19937 bits(7);
  const auto size = [&](int doublings) { return 2 + static_cast<int64_t>(bits() % (4U << bits() % doublings)); };
  for (int i = 0; i < 24; ++i) {
    const Product product{
        {1 + i % 2, size(7), size(8), size(10)}, i / 2 % 4, std::array{Float, BFloat16, Double}[i % 3]};
    SCOPED_TRACE(toString(product));
    checkExactly(operandsOf(product), OUTPUTS(matmul(x[0], x[1])));
  }
}

TEST_F(CpuMatmulTest, SeveralProductsShareEitherOperand) {
  enable(EnableOption::FuseMultipleMatmuls);
  for (const int64_t rows : {3, 70}) {
    const Tensors inputs{randint({rows, 600}, -3, 4, Float), randint({600, 90}, -3, 4, Float),
                         randint({600, 90}, -3, 4, Float), randint({rows, 600}, -3, 4, Float)};
    checkExactly(inputs, OUTPUTS(sub(matmul(x[0], x[1]), matmul(x[0], x[2]))));
    checkExactly(inputs, OUTPUTS(sub(matmul(x[0], x[1]), matmul(x[3], x[1]))));
  }
}

// On a chip with AMX the instructions run as they are.
class CpuAmxTest : public CpuMatmulFixture {
 protected:
  void SetUp() override {
    if (infoOf(Device::cpu()).vector_bytes != 64) GTEST_SKIP() << "the code around AMX needs AVX-512";
  }

  void checkWithAmx(SchedulerType scheduler, const Tensors& inputs, const Definition& definition) {
    const FusionDefinition fusion = defineFusion(inputs, definition);
    const Arguments arguments = argumentsOf(inputs);
    const CallInputs call(*fusion.fusion(), arguments, options());
    const Target target{{options().enable, options().disable}, [](Device device) { return infoOf(device); }};
    const Executable executable(
        makePlan(*fusion.fusion(), SignatureReader(*fusion.fusion()).read(call, options()), target),
        [](const std::vector<const KernelLaunch*>& launches) { return mapped(launches, load); }, {});
    EXPECT_EQ(executable.report().schedulers(), Schedulers{scheduler});
    Host host;
    expectExact(fusion, inputs, executable.run(call, host)[0]);
    EXPECT_EQ(AmxEmulator::holders(), 0);
  }

 private:
  static std::shared_ptr<LoadedKernel> load(const KernelLaunch* launch) {
    constexpr std::string_view kTileRelease = "\xC4\xE2\x78\x49\xC0";
    const std::string binary = CpuCompiler::get().compile("#define BRAZE_AMX 1\n" + launch->source, kernelHeaders());
    EXPECT_EQ(binary.find(kTileRelease) != std::string::npos, !launch->members[0].main_loop.empty());
    return loadKernel(binary, launch->name, launch->device);
  }

  AmxEmulator emulator_;
};

TEST_F(CpuAmxTest, MatmulsAreExact) {
  for (const Product& product :
       {Product{{1, 70, 99, 1061}, 0}, Product{{2, 33, 20, 17}, 1}, Product{{1, 130, 64, 96}, 2},
        Product{{1, 9, 70, 515}, 3}, Product{{1, 20, 17, 9001}, 2}}) {
    SCOPED_TRACE(format("{}", product.sizes));
    checkWithAmx(Matmul, operandsOf({product.sizes, product.layout, BFloat16}), OUTPUTS(matmul(x[0], x[1])));
  }
}

TEST_F(CpuAmxTest, AChainIsExact) {
  const Tensors inputs{randint({4, 250, 27}, -3, 4, BFloat16), randint({4, 27, 601}, -3, 4, BFloat16),
                       randint({4, 601, 60}, -3, 4, BFloat16)};
  checkWithAmx(Streaming, inputs, OUTPUTS(matmul(castOp(BFloat16, relu(matmul(x[0], x[1]))), x[2])));
}

}  // namespace
}  // namespace braze::test
