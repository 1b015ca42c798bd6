// The shim notices mistakes in Hopper's kernels. Each test plants one in a kernel that is right without it.
#include "support/fixture.h"

namespace braze::test {
namespace {

class PlantedMistakeTest : public BackendTest {
 protected:
  // Each block takes several tiles, and its ring goes round.
  void multiply() {
    generateEveryMatmul();
    shimGpu().processors = 1;
    const Outcome outcome =
        checkAs(Matmul, {randn({384, 640}, BFloat16), randn({256, 640}, BFloat16)}, OUTPUTS(linear(x[0], x[1])));
    EXPECT_TRUE(mentions(outcome.report.segments[0].kernels[0], {"hopperMatmul"}));
  }

  std::string errorWith(const std::string& from, const std::string& to) {
    mutateKernels({from, to});
    try {
      multiply();
    } catch (const std::exception& error) {
      return error.what();
    }
    return "no error";
  }
};
BRAZE_INSTANTIATE(PlantedMistakeTest, std::array{Backend::Shim});

TEST_P(PlantedMistakeTest, None) { multiply(); }

TEST_P(PlantedMistakeTest, NoWaitForALoad) {
  EXPECT_TRUE(
      mentions(errorWith("barrierWait(ring_.full(), ring_.parity);", ""), {"mbarrier", "more than its 1 arrivals"}));
}

TEST_P(PlantedMistakeTest, NoWaitForAFreeBuffer) {
  EXPECT_TRUE(mentions(errorWith("barrierWait(ring.empty(), ring.parity ^ 1);", ""), {"mbarrier"}));
}

TEST_P(PlantedMistakeTest, ABufferIsReleasedWhileAWgmmaReadsIt) {
  EXPECT_TRUE(mentions(errorWith("wgmmaWait<1>();", ""), {"testValidate"}));
}

TEST_P(PlantedMistakeTest, NoWaitForTheLastWgmma) {
  EXPECT_TRUE(mentions(errorWith("wgmmaWait<0>();", ""), {"before its wgmmas are complete"}));
}

TEST_P(PlantedMistakeTest, NoWaitForAStoresBuffer) {
  EXPECT_TRUE(mentions(errorWith("if (leads) awaitStoreReads<1>();", ""), {"testValidate"}));
}

TEST_P(PlantedMistakeTest, NoFenceBeforeAStore) {
  EXPECT_TRUE(mentions(errorWith("    fenceAsyncProxy();", ""), {"no fenceAsyncProxy"}));
}

TEST_P(PlantedMistakeTest, AnotherSwizzle) {
  EXPECT_TRUE(mentions(errorWith("(group ^ (row % 8))", "(group ^ (row % 4))"), {"testValidate"}));
}

TEST_P(PlantedMistakeTest, ADeadlockNamesItsBarrier) {
  EXPECT_TRUE(mentions(errorWith("ring.kRowBytes + columns", "16 + ring.kRowBytes + columns"),
                       {"deadlock", "waits for the mbarrier at offset", "lacks 0 of 1 arrivals and 16 bytes"}));
}

}  // namespace
}  // namespace braze::test
