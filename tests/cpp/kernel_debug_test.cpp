// Under kernel_debug, a wait that would hang a GPU is an error.
#include <unistd.h>

#include "braze/codegen/printer.h"
#include "braze/device/compilers.h"
#include "braze/device/loaded_kernel.h"
#include "support/fixture.h"

namespace braze::test {
namespace {

class KernelDebugTest : public BackendTest {
 protected:
  void SetUp() override {
    BackendTest::SetUp();
    if (!IsSkipped() && infoOf(device()).compute_capability != 90)
      GTEST_SKIP() << "only Hopper's kernels have mbarriers";
  }
};
BRAZE_INSTANTIATE(KernelDebugTest, std::array{Backend::Cuda});

TEST_P(KernelDebugTest, LeavesResultsAsTheyAre) {
  generateEveryMatmul();
  enable(EnableOption::KernelDebug);
  const Outcome outcome =
      checkAs(Matmul, {randn({512, 256}, BFloat16), randn({512, 256}, BFloat16)}, OUTPUTS(linear(x[0], x[1])));
  EXPECT_TRUE(mentions(outcome.report.segments[0].kernels[0], {"BRAZE_KERNEL_DEBUG", "hopperMatmul"}));
}

TEST_P(KernelDebugTest, ADeadlockNamesItsBarrier) {
  const auto hang = [&] {
    const std::string source = R"(
        #define BRAZE_KERNEL_DEBUG
        #include "braze/codegen/kernels/hopper_instructions.h"
        using namespace braze::math;
        extern "C" __global__ void hang(int) {
          barrierInit(sharedAddressOf(sharedMemory()) + 24, 1);
          barrierWait(sharedAddressOf(sharedMemory()) + 24, 0);
        })";
    const int argument = 0;
    loadKernel(CudaCompiler(90).compile(source, kernelHeaders()).cubin, "hang", device())
        ->launch({.shared_bytes = 32}, &argument, nullptr);
    synchronize(device());
  };
  // A device assertion ruins the CUDA context, so it gets a new process. The kernel prints to standard output.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(
      {
        dup2(STDERR_FILENO, STDOUT_FILENO);
        const bool failed = failsWith(hang, {"assert"});
        std::fflush(stdout);
        _exit(failed ? 0 : 1);
      },
      testing::ExitedWithCode(0), "warp 0 of block 0 waits for the mbarrier at offset 24");
}

}  // namespace
}  // namespace braze::test
