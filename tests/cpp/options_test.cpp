// Options by environment, guard and call, and what NVFUSER_DUMP prints.
#include <thread>

#include "support/fixture.h"

namespace braze::test {
namespace {

class OptionsTest : public BackendTest {
 protected:
  void SetUp() override {
    BackendTest::SetUp();
    if (IsSkipped()) return;
    inputs_ = {randn({64, 40}, Half), randn({40, 72}, Half)};
    fusion_ = defineFusion(inputs_, OUTPUTS(relu(matmul(x[0], x[1]))));
  }

  bool fuses() { return check(fusion_, argumentsOf(inputs_)).schedulers() == Schedulers{Matmul}; }
  size_t plans() { return fusion_.executorCache().countPlans(); }

  std::string dumped(const char* option) {
    const ScopedVariable variable("NVFUSER_DUMP", option);
    testing::internal::CaptureStdout();
    run(fusion_, argumentsOf(inputs_));
    return testing::internal::GetCapturedStdout();
  }

 private:
  Tensors inputs_;
  FusionDefinition fusion_;
};
BRAZE_INSTANTIATE(OptionsTest, kRealBackends);

TEST_P(OptionsTest, ByEnvironment) {
  const ScopedVariable variable("NVFUSER_ENABLE", "tf32, fuse_matmul");
  EXPECT_TRUE(fuses());
}

TEST_P(OptionsTest, ByCall) {
  enable(EnableOption::FuseMatmul);
  EXPECT_TRUE(fuses());
}

TEST_P(OptionsTest, GuardsNestAndOverrideTheEnvironment) {
  const ScopedVariable variable("NVFUSER_ENABLE", "fuse_matmul");
  {
    const EnableOptionsGuard outer;
    EXPECT_TRUE(fuses());
    EnableOptionsGuard::getCurOptions().unset(EnableOption::FuseMatmul);
    {
      const EnableOptionsGuard inner(EnableOption::FuseMatmul);
      EXPECT_TRUE(fuses());
    }
    EXPECT_FALSE(fuses());
  }
  EXPECT_TRUE(fuses());
}

TEST_P(OptionsTest, ArePartOfThePlansKey) {
  EXPECT_FALSE(fuses());
  {
    const EnableOptionsGuard guard(EnableOption::FuseMatmul);
    EXPECT_TRUE(fuses());
    const DisableOptionsGuard second(DisableOption::MatmulExprEval);
    EXPECT_TRUE(fuses());
  }
  EXPECT_FALSE(fuses());
  EXPECT_EQ(plans(), 3);
}

TEST_P(OptionsTest, EachDumpPrintsItsStage) {
  EXPECT_EQ(dumped(""), "");
  EXPECT_TRUE(mentions(dumped("fusion_ir"), {"input T0", "matmul(T0, T1)"}));
  EXPECT_TRUE(mentions(dumped("segmented_fusion"), {"segment 0: expr_eval", "segment 1: pointwise"}));
  EXPECT_TRUE(mentions(dumped("segmenter_logging"), {"segmenter:", "fuse_matmul is off"}));
  EXPECT_TRUE(mentions(dumped("scheduler_params"), {"pointwise", "Vectorize"}));
  EXPECT_TRUE(mentions(dumped("kernel_ir"), {"braze_pointwise_relu", "struct Arguments"}));
  EXPECT_TRUE(mentions(dumped("cuda_kernel"), {"// pointwise:", "extern \"C\""}));
  EXPECT_TRUE(mentions(dumped("python_definition"), {"fd.define_tensor", "fd.ops.matmul"}));
  EXPECT_EQ(countOf(dumped("ptx"), ".entry"), onGpu() ? 1 : 0);
}

TEST(OptionListTest, TakesSpacesAndAnyCase) {
  const auto options = OptionSet<EnableOption>::parse(" Fuse_Matmul( ) ,,tf32");
  EXPECT_TRUE(options.has(EnableOption::FuseMatmul));
  EXPECT_TRUE(options.has(EnableOption::Tf32));
  EXPECT_FALSE(options.has(EnableOption::FuseMultipleMatmuls));
}

TEST(OptionListTest, AnArgumentIsAnErrorThatNamesIt) {
  EXPECT_TRUE(failsWith([] { OptionSet<EnableOption>::parse("autotune, TF32(false)"); }, {"tf32", "(false)"}));
  EXPECT_TRUE(failsWith([] { OptionSet<DisableOption>::parse("wgmma(0, 1)"); }, {"wgmma", "(0,1)"}));
  EXPECT_TRUE(failsWith([] { OptionSet<DumpOption>::parse("ptx()x"); }, {"ptx", "no arguments"}));
  EXPECT_TRUE(failsWith([] { OptionSet<EnableOption>::parse("tf32=0"); }, {"'tf32=0' is no option"}));
}

TEST(OptionListTest, AWithheldOptionIsOffWhateverEnablesIt) {
  const ScopedVariable variable("NVFUSER_ENABLE", "tf32, fuse_matmul");
  const auto [disabled, withheld] = parseTurnedOff("wgmma, TF32, autotune");
  const Options options =
      RunOptions{.enable = OptionSet<EnableOption>::parse("autotune"), .disable = disabled, .withheld = withheld}
          .inForce();
  EXPECT_EQ(join(options.enable.names()), "fuse_matmul");
  EXPECT_EQ(join(options.disable.names()), "wgmma");
}

TEST(OptionListTest, AnUnknownNameListsTheValidOnes) {
  const ScopedVariable variable("NVFUSER_DISABLE", "matmul_eval");
  EXPECT_TRUE(failsWith(Options::current, {"NVFUSER_DISABLE", "'matmul_eval'", "matmul_expr_eval, horizontal_fusion"}));
  EXPECT_TRUE(failsWith([] { OptionSet<DumpOption>::parse("ptx(1"); }, {"NVFUSER_DUMP", "parentheses"}));
}

template <typename Option>
void fuzzLists(Option last) {
  OptionSet<Option> all;
  for (int i = 0; i <= static_cast<int>(last); ++i) all.set(static_cast<Option>(i));
  const std::vector<std::string_view> names = all.names();
  std::mt19937 bits(1);
  int refused = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string list;
    OptionSet<Option> meant;
    for (size_t count = bits() % 4; count > 0; --count) {
      const size_t option = bits() % names.size();
      meant.set(static_cast<Option>(option));
      list += std::array{"", "", " ", "\t", ","}[bits() % 5];
      for (const char letter : names[option])
        list += bits() % 4 == 0 ? static_cast<char>(std::toupper(letter)) : letter;
      list += std::array{",", " ,", "\r\n,", "(), ", " ( ),"}[bits() % 5];
    }
    ASSERT_EQ(OptionSet<Option>::parse(list).bits(), meant.bits()) << list;

    for (size_t edits = 1 + bits() % 3; edits > 0; --edits) {
      const size_t position = bits() % (list.size() + 1);
      const char any = bits() % 2 == 0 ? "(), "[bits() % 4] : static_cast<char>(bits());
      list.replace(position, bits() % 2, 1, any);
    }
    try {
      const auto parsed = OptionSet<Option>::parse(list);
      ASSERT_EQ(OptionSet<Option>::parse(join(parsed.names())).bits(), parsed.bits()) << list;
    } catch (const Error& error) {
      ASSERT_TRUE(mentions(error.what(), {"NVFUSER_"}));
      ++refused;
    }
  }
  EXPECT_TRUE(1000 < refused && refused < 4900) << refused;
}

TEST(OptionListTest, AnySpellingIsReadAndAnyOtherTextIsReadOrRefused) {
  fuzzLists(EnableOption::CudaGraphs);
  fuzzLists(DisableOption::DecisionCache);
  fuzzLists(DumpOption::PythonDefinition);
}

TEST(OptionListTest, AGuardBelongsToItsThread) {
  const EnableOptionsGuard guard(EnableOption::FuseMatmul);
  std::thread([] { EXPECT_FALSE(Options::current().has(EnableOption::FuseMatmul)); }).join();
}

}  // namespace
}  // namespace braze::test
