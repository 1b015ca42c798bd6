// The verify option passes right kernels, and names a wrong one.
#include <regex>

#include "braze/base/files.h"
#include "support/fixture.h"

namespace braze::test {
namespace {

class VerifyTest : public BackendTest {
 protected:
  VerifyTest() {
    enable(EnableOption::Verify);
    generateEveryMatmul();
  }
};
BRAZE_INSTANTIATE(VerifyTest, kAllBackends);

TEST_P(VerifyTest, PassesAChainAndLeavesItsBits) {
  streamEveryChain();
  const Tensors inputs{randn({70, 32}, BFloat16), randn({136, 32}, BFloat16), randn({136, 16}, BFloat16)};
  const auto attention = OUTPUTS(matmul(castOp(BFloat16, softmax(linear(x[0], x[1]), 1)), x[2]));
  const Outcome verified = checkAs(Streaming, inputs, attention);
  options().enable.unset(EnableOption::Verify);
  const Outcome plain = run(inputs, attention);
  EXPECT_EQ(verified.outputs[0].values(), plain.outputs[0].values());
  EXPECT_EQ(verified.report.launches, plain.report.launches);
}

TEST_P(VerifyTest, ReadsAnUpdatedInputAsItWas) {
  const Outcome outcome = check({randn({300}), randn({300})}, OUTPUTS(add(x[0], x[1])), {{0, 0}});
  EXPECT_EQ(outcome.schedulers(), Schedulers{PointWise});
}

TEST_P(VerifyTest, PassesInfinitiesNaNAndOverflow) {
  checkAs(PointWise, {tensorOf({6}, {1, INFINITY, -INFINITY, NAN, 1e30, 0})}, OUTPUTS(div(mul(x[0], x[0]), x[0])));
}

class WrongKernelTest : public VerifyTest {};
BRAZE_INSTANTIATE(WrongKernelTest, std::array{Backend::Shim});

TEST_P(WrongKernelTest, IsNamedWithAScript) {
  streamEveryChain();
  // One lane's share of each row's sum is lost.
  mutateKernels({"mergeInWarp<decltype(reducer), 1, 4>(state); });\n    if",
                 "mergeInWarp<decltype(reducer), 1, 2>(state); });\n    if"});
  std::string message;
  try {
    run({randn({64, 32}, BFloat16), randn({64, 32}, BFloat16)},
        OUTPUTS(castOp(BFloat16, rmsNorm(linear(x[0], x[1]), 1, nullptr))));
  } catch (const Error& error) {
    message = error.what();
  }
  ASSERT_TRUE(mentions(message, {"verify: segment 0 (streaming: linear", "whole rows", "elements are off"}));
  std::smatch script;
  ASSERT_TRUE(std::regex_search(message, script, std::regex("run (.*repro\\.py)")));
  EXPECT_TRUE(mentions(readFile(script.str(1)).value(), {"fd.ops.linear(", "input1.bin", "\"verify\""}));
  std::filesystem::remove_all(std::filesystem::path(script.str(1)).parent_path());
}

}  // namespace
}  // namespace braze::test
