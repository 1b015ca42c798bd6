// GPU kernels compile for each architecture, and matmul kernels keep their values in registers. No GPU is needed.
#include <regex>

#include "braze/codegen/printer.h"
#include "braze/device/compilers.h"
#include "braze/device/shared_library.h"
#include "support/random_fusion.h"

namespace braze::test {
namespace {

// The assembler's reports.
std::vector<std::string> compileAll(const Report& report, const DeviceInfo& gpu) {
  std::vector<std::string> sources;
  for (const SegmentReport& segment : report.segments) {
    for (const std::string& kernel : segment.kernels) addUnique(sources, kernel);
  }
  return mapped(sources, [&](const std::string& source) {
    return CudaCompiler(gpu.compute_capability).compile(source, kernelHeaders()).log;
  });
}

struct Workload {
  std::string name;
  std::vector<Shape> sizes;
  Definition definition;
  SchedulerType scheduler;

  Report explain(const DeviceInfo& gpu) const {
    const Tensors inputs = mapped(sizes, [](const Shape& each) { return describedOnGpu(each, BFloat16); });
    const EnableOptionsGuard enabled(EnableOption::FuseMatmul);
    EnableOptionsGuard::getCurOptions().set(EnableOption::FuseMultipleMatmuls);
    const DisableOptionsGuard disabled(DisableOption::MatmulExprEval);
    Report report = defineFusion(inputs, definition).explain(argumentsOf(inputs), {}, gpu);
    EXPECT_EQ(report.schedulers(), Schedulers{scheduler});
    return report;
  }
};
std::string toString(const Workload& workload) { return workload.name; }

void PrintTo(const Workload& workload, std::ostream* stream) { *stream << workload.name; }

TensorView* narrow(TensorView* tensor) { return castOp(BFloat16, tensor); }

std::vector<Workload> bandwidthWorkloads() {
  return {{"gelu", {{4096, 4096}, {4096}}, OUTPUTS(narrow(gelu(add(x[0], x[1])))), PointWise},
          {"dropout", {{4096, 1737}}, OUTPUTS(narrow(dropout(x[0], 0.1))), PointWise},
          {"gather", {{1000, 768}, {77}}, OUTPUTS(indexSelect(x[0], 0, castOp(Int, x[1]))), PointWise},
          {"transpose", {{3000, 2000}}, OUTPUTS(strideOrder(x[0], {0, 1})), Transpose},
          {"column sums", {{50'000, 1024}}, OUTPUTS(sum(x[0], {0}), argmin(x[0], {0})), Reduction},
          {"variance", {{3000, 1001}}, OUTPUTS(varMean(x[0], {0, 1}).var), Reduction},
          {"layer norm", {{8192, 4096}, {4096}}, OUTPUTS(narrow(layerNorm(x[0], 1, x[1], x[1]))), Normalization},
          {"wide softmax", {{512, 128'256}}, OUTPUTS(narrow(softmax(x[0], 1))), Normalization}};
}

std::vector<Workload> matmulWorkloads() {
  const Shape square{4096, 4096};
  const Shape heads{64, 2048, 128};
  return {
      {"TT", {square, square}, OUTPUTS(matmul(x[0], x[1])), Matmul},
      {"TN", {square, square}, OUTPUTS(matmul(x[0], transpose(x[1]))), Matmul},
      {"NT", {square, square}, OUTPUTS(matmul(transpose(x[0]), x[1])), Matmul},
      {"NN", {square, square}, OUTPUTS(matmul(transpose(x[0]), transpose(x[1]))), Matmul},
      {"bias and gelu", {{8192, 768}, {3072, 768}, {3072}}, OUTPUTS(narrow(gelu(linear(x[0], x[1], x[2])))), Matmul},
      {"residual", {square, square, square}, OUTPUTS(narrow(add(linear(x[0], x[1]), x[2]))), Matmul},
      {"gated",
       {{2048, 4096}, {11'008, 4096}, {11'008, 4096}},
       OUTPUTS(narrow(mul(silu(linear(x[0], x[1])), linear(x[0], x[2])))),
       Matmul},
      {"few rows", {{16, 4096}, {11'008, 4096}}, OUTPUTS(linear(x[0], x[1])), Matmul},
      {"long k", {{128, 16'384}, {16'384, 128}}, OUTPUTS(matmul(x[0], x[1])), Matmul},
      {"ragged batches", {{12, 504, 248}, {12, 248, 136}}, OUTPUTS(relu(matmul(x[0], x[1]))), Matmul},
      {"back to back",
       {{65'536, 64}, {64, 4096}, {4096, 64}},
       OUTPUTS(matmul(narrow(relu(matmul(x[0], x[1]))), x[2])),
       Streaming},
      {"nearest", {{65'536, 128}, {4000, 128}, {4000}}, OUTPUTS(min(sub(x[2], linear(x[0], x[1])), {1})), Streaming},
      {"soft cap",
       {heads, heads, heads},
       OUTPUTS(matmul(narrow(softmax(mul(tanh(div(matmul(x[0], transpose(x[1])), 240)), 30), -1)), x[2])),
       Streaming},
      {"attention",
       {heads, heads, heads},
       OUTPUTS(matmul(narrow(softmax(matmul(x[0], transpose(x[1])), -1)), x[2])),
       Streaming}};
}

class NvrtcTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!CudaCompiler::exists()) GTEST_SKIP() << "there is no NVRTC";
  }

  static constexpr const char* kEmptyKernel = "__global__ void nothing() {}";
};

TEST_F(NvrtcTest, AChipThatItDoesNotKnowGetsTheCodeOfItsGeneration) {
  EXPECT_TRUE(mentions(CudaCompiler(86).compile(kEmptyKernel, {}).log, {"sm_86"}));
  EXPECT_TRUE(mentions(CudaCompiler(85).compile(kEmptyKernel, {}).log, {"sm_80"}));
  EXPECT_TRUE(failsWith([] { CudaCompiler(990); }, {"99.0", "a newer NVRTC"}));
}

TEST_F(NvrtcTest, AFailedCompileShowsItsLogAndLeavesItUsable) {
  const CudaCompiler compiler(80);
  EXPECT_TRUE(failsWith([&] { compiler.compile("int value = undeclared;", {}); }, {"could not compile", "undeclared"}));
  EXPECT_FALSE(compiler.compile(kEmptyKernel, {}).cubin.empty());
}

TEST_F(NvrtcTest, TheKeyOfItsKernelsHoldsTheChip) {
  EXPECT_NE(CudaCompiler(80).identity(), CudaCompiler(90).identity());
}

TEST(ToolkitTest, ALibraryThatIsTooNewForTheDriverIsPassedOver) {
  EXPECT_EQ(toolkitLibraryNames("nvrtc", 13000).at(0), "libnvrtc.so.13");
  EXPECT_EQ(countOf(join(toolkitLibraryNames("nvrtc", 12080)), ".so.13"), 0);
}

template <typename Case>
class NvrtcCaseTest : public NvrtcTest, public testing::WithParamInterface<Case> {};

using NvrtcBandwidthTest = NvrtcCaseTest<Workload>;
INSTANTIATE_TEST_SUITE_P(, NvrtcBandwidthTest, testing::ValuesIn(bandwidthWorkloads()), NameOfTest());

TEST_P(NvrtcBandwidthTest, CompilesForAmpereAndHopper) {
  for (const DeviceInfo& gpu : {DeviceInfo::a100(), DeviceInfo::h100()})
    EXPECT_TRUE(mentions(compileAll(GetParam().explain(gpu), gpu).at(0), {format("sm_{}", gpu.compute_capability)}));
}

using NvrtcMatmulTest = NvrtcCaseTest<Workload>;
INSTANTIATE_TEST_SUITE_P(, NvrtcMatmulTest, testing::ValuesIn(matmulWorkloads()), NameOfTest());

TEST_P(NvrtcMatmulTest, SpillsNothingAndKeepsWgmmaAsynchronous) {
  for (const DeviceInfo& gpu : {DeviceInfo::a100(), DeviceInfo::h100()}) {
    const std::string log = join(compileAll(GetParam().explain(gpu), gpu));
    EXPECT_TRUE(mentions(log, {format("sm_{}", gpu.compute_capability), " 0 bytes spill stores"}));
    EXPECT_FALSE(std::regex_search(log, std::regex("[1-9][0-9]* bytes spill|Potential Performance Loss"))) << log;
  }
}

TEST_F(NvrtcTest, KernelsWithBoundedWaitsCompile) {
  const EnableOptionsGuard debug(EnableOption::KernelDebug);
  for (const Workload& workload : {matmulWorkloads().front(), matmulWorkloads().back()}) {
    const Report report = workload.explain(DeviceInfo::h100());
    EXPECT_TRUE(report.segments[0].kernels[0].starts_with("#define BRAZE_KERNEL_DEBUG"));
    EXPECT_TRUE(mentions(compileAll(report, DeviceInfo::h100()).at(0), {"sm_90"}));
  }
}

using NvrtcRandomTest = NvrtcCaseTest<int64_t>;
INSTANTIATE_TEST_SUITE_P(, NvrtcRandomTest, testing::ValuesIn(fuzzSeeds()), NameOfTest());

TEST_P(NvrtcRandomTest, Compiles) {
  const RandomFusion random = randomFusion(GetParam());
  EXPECT_NO_THROW(compileAll(random.explain(DeviceInfo::h100()), DeviceInfo::h100())) << toString(random);
}

}  // namespace
}  // namespace braze::test
