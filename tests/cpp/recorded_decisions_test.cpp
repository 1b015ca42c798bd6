// A decision is timed once, and then holds for every compile and process. These plan for an H100 with a fake timer.
#include <iostream>

#include "braze/cache/decision_file.h"
#include "braze/runtime/decision_key.h"
#include "support/processes.h"
#include "support/tuning.h"

namespace braze::test {
namespace {

bool pads(const Report& report) { return countOf(toString(report), "padded in a copy") > 0; }

// With `dynamic`, M is symbolic.
Report compileMatmul(const RunOptions& options, int64_t m = 2048, bool dynamic = false, int64_t n = 2048,
                     DeviceInfo gpu = DeviceInfo::h100()) {
  FusionDefinition fusion;
  TensorView* a = fusion.defineTensor({dynamic ? kSymbolic : m, 1737}, Half);
  fusion.addOutput(matmul(a, fusion.defineTensor({1737, n}, Half)));
  return fusion.explain({describedOnGpu({m, 1737}, Half), describedOnGpu({1737, n}, Half)}, options, gpu);
}

class RecordedDecisionsTest : public testing::Test, public TuningScope {
 protected:
  // Whether a compile pads, if the timer gives these times.
  bool padsWith(double unpadded, double padded, const RunOptions& options = withOptions("autotune,fuse_matmul")) {
    timeBy([=](const Trial& trial) { return pads(trial.report) ? padded : unpadded; });
    const Report report = compileMatmul(options);
    EXPECT_EQ(report.schedulers(), Schedulers{options.enable.has(EnableOption::FuseMatmul) ? Matmul : ExprEval});
    return pads(report);
  }

  std::string inAnotherProcess(double unpadded, double padded) {
    return Child([&] { std::cout << (padsWith(unpadded, padded) ? "padded" : "unpadded"); }).output();
  }

  // Rewrites the recorded value of each key that ends so.
  void edit(const std::string& ending, const std::string& value) const {
    Decisions decisions = readDecisionFile(file_);
    for (auto& entry : decisions) entry.second = entry.first.ends_with(ending) ? value : entry.second;
    std::filesystem::remove(file_);
    mergeIntoDecisionFile(file_, decisions);
  }

  const std::string file_ = pathOf("decisions.json");
  const RunOptions untuned_ = withOptions("fuse_matmul");
};

TEST_F(RecordedDecisionsTest, TheFirstTimingHoldsInOneProcess) {
  EXPECT_FALSE(padsWith(0.1, 0.2));
  EXPECT_EQ(trialsOf("pad").size(), 2);
  EXPECT_FALSE(padsWith(0.4, 0.3));
  EXPECT_TRUE(trials().empty());
}

TEST_F(RecordedDecisionsTest, TheFirstTimingHoldsAcrossProcesses) {
  EXPECT_EQ(inAnotherProcess(0.1, 0.2), "unpadded");
  EXPECT_EQ(inAnotherProcess(0.4, 0.3), "unpadded");
}

TEST_F(RecordedDecisionsTest, TheFirstTimingHoldsAcrossMachinesThroughRedis) {
  const RedisServer server;
  if (!server.isRunning()) GTEST_SKIP() << "redis-server is not installed";
  const ScopedVariable remote("BRAZE_REMOTE_CACHE", server.url());
  EXPECT_EQ(inAnotherProcess(0.1, 0.2), "unpadded");
  const ScopedVariable other_disk("BRAZE_CACHE_DIR", pathOf("other"));
  EXPECT_EQ(inAnotherProcess(0.4, 0.3), "unpadded");
}

TEST_F(RecordedDecisionsTest, WithTheCacheOffEachCompileIsTimed) {
  const RunOptions options = withOptions("autotune,fuse_matmul", "decision_cache");
  EXPECT_FALSE(padsWith(0.1, 0.2, options));
  EXPECT_TRUE(padsWith(0.4, 0.3, options));
  EXPECT_FALSE(exists(pathOf("decisions")));
}

TEST_F(RecordedDecisionsTest, AutotuneAloneWeighsOurKernelAgainstTheLibrary) {
  EXPECT_FALSE(padsWith(0.1, 0.2, withOptions("autotune")));
  EXPECT_EQ(trialsOf("library").size(), 2);
  timeBy([](const Trial& trial) { return pads(trial.report) ? 0.3 : 0.4; });
  EXPECT_TRUE(pads(compileMatmul(withOptions("autotune", "decision_cache"))));
}

TEST_F(RecordedDecisionsTest, TuningNeedsAStoreThatProcessesShare) {
  const ScopedVariable unset[] = {{"BRAZE_CACHE_DIR", ""}, {"XDG_CACHE_HOME", ""}, {"HOME", ""}};
  EXPECT_TRUE(failsWith([&] { padsWith(0.1, 0.2); }, {"set BRAZE_CACHE_DIR"}));
}

TEST_F(RecordedDecisionsTest, ADefaultRunReadsNothing) {
  EXPECT_TRUE(padsWith(0.2, 0.1));
  const DeadPort port(false);
  const ScopedVariable remote("BRAZE_REMOTE_CACHE", format("redis://127.0.0.1:{}", port.number()));
  EXPECT_FALSE(padsWith(0.2, 0.1, untuned_));
  EXPECT_TRUE(trials().empty());
  EXPECT_TRUE(failsWith([&] { padsWith(0.1, 0.2); }, {"remote cache", "refused"}));
}

TEST_F(RecordedDecisionsTest, AFileIsWrittenAtExitAndServesFrozen) {
  const ScopedVariable file("BRAZE_DECISIONS", file_);
  EXPECT_EQ(inAnotherProcess(0.2, 0.1), "padded");
  const ScopedVariable mode("BRAZE_DECISIONS_MODE", "frozen");
  EXPECT_TRUE(padsWith(0.3, 0.4, untuned_));
  EXPECT_TRUE(failsWith([&] { compileMatmul(withOptions("autotune,fuse_matmul"), 1024); },
                        {"Half[1024, 1737]", "library v1", file_, "frozen"}));
  EXPECT_TRUE(trials().empty());
}

TEST_F(RecordedDecisionsTest, ADecisionHoldsWhereverTheSeedIs) {
  timeBy([](const Trial& trial) { return pads(trial.report) ? 0.1 : 0.2; });
  const auto compileWith = [&](const Tensor& seed) {
    FusionDefinition fusion;
    TensorView* a = fusion.defineTensor({2048, 1737}, Half);
    TensorView* product = matmul(a, fusion.defineTensor({1737, 2048}, Half));
    fusion.addOutput(castOp(Half, dropout(product, 0.5)));
    RunOptions options = withOptions("autotune,fuse_matmul");
    options.seed = seed;
    const Arguments inputs{describedOnGpu({2048, 1737}, Half), describedOnGpu({1737, 2048}, Half)};
    EXPECT_EQ(fusion.explain(inputs, options, DeviceInfo::h100()).schedulers(), Schedulers{Matmul});
  };
  compileWith(describedOnGpu({}, Int));
  const size_t timed = trials().size();
  EXPECT_GT(timed, 0);
  compileWith(Tensor::fromValues({}, {7}, Int));
  EXPECT_EQ(trials().size(), timed);
}

// A change that fails this makes people's files miss. Raise the decision's version only if its meaning has changed.
TEST_F(RecordedDecisionsTest, AFileOfTheFirstVersionStillServes) {
  const std::string key =
      "a described GPU, sm_90 x 132 | fuse_matmul | matmul of Half[2048, 1737], Half[1737, 2048] -> Half[2048, 2048] "
      "#9d927607ed2e7e99";
  writeFile(file_, format(R"({{"version": 1, "decisions": {{"{0} | library v1": "ours", "{0} | pad v1": "unpadded",
                             "{0} | unpadded tile v1": "tiled 64x64x32, 2 stages"}}}})",
                          key));
  const ScopedVariable file("BRAZE_DECISIONS", file_);
  const ScopedVariable mode("BRAZE_DECISIONS_MODE", "frozen");
  EXPECT_EQ(compileMatmul(untuned_).segments.at(0).parameters, "tiled 64x64x32, 2 stages");
}

TEST_F(RecordedDecisionsTest, AFileWithoutAutotuneLeavesTheRestToTheEstimates) {
  const ScopedVariable file("BRAZE_DECISIONS", file_);
  EXPECT_FALSE(padsWith(0.2, 0.1, untuned_));
  saveDecisions();
  EXPECT_FALSE(std::filesystem::exists(file_));
  EXPECT_TRUE(padsWith(0.2, 0.1));
  saveDecisions();
  EXPECT_TRUE(mentions(readFile(file_).value(), {"pad v1\": \"padded\""}));
}

TEST_F(RecordedDecisionsTest, CachedUsesTheStoresAndFrozenDoesNot) {
  EXPECT_EQ(inAnotherProcess(0.2, 0.1), "padded");
  const ScopedVariable cached("BRAZE_DECISIONS_MODE", "cached");
  EXPECT_TRUE(padsWith(0.3, 0.4, untuned_));
  EXPECT_TRUE(
      failsWith([] { compileMatmul(withOptions("autotune,fuse_matmul"), 1024); }, {"Half[1024, 1737]", "cached"}));
  EXPECT_TRUE(trials().empty());
  const ScopedVariable file("BRAZE_DECISIONS", file_);
  const ScopedVariable frozen("BRAZE_DECISIONS_MODE", "frozen");
  EXPECT_TRUE(failsWith([&] { compileMatmul(untuned_); }, {"Half[2048, 1737]", "frozen"}));
}

TEST_F(RecordedDecisionsTest, AConflictAtExitFailsTheProcessAndKeepsTheFile) {
  const ScopedVariable file("BRAZE_DECISIONS", file_);
  Child slow([&] {
    padsWith(0.1, 0.2);
    const std::string key = trialsOf("pad").at(0).key;
    mergeIntoDecisionFile(file_, {{key, "padded"}});
  });
  EXPECT_FALSE(slow.succeeded());
  EXPECT_TRUE(mentions(slow.output(), {"pad v1' is 'padded'", "used 'unpadded'"}));
  EXPECT_EQ(readDecisionFile(file_).size(), 1);
}

TEST_F(RecordedDecisionsTest, AValueThatIsNoCandidateIsRefused) {
  const ScopedVariable file("BRAZE_DECISIONS", file_);
  inAnotherProcess(0.1, 0.2);
  edit("unpadded tile v1", "tiled 4096x4096x32, 2 stages");
  EXPECT_TRUE(failsWith([&] { compileMatmul(untuned_); }, {"tile v1", "'tiled 4096x4096x32, 2 stages'", file_}));
}

TEST_F(RecordedDecisionsTest, AFrozenFileServesEverySizeOfABucket) {
  const ScopedVariable file("BRAZE_DECISIONS", file_);
  // Each trial is faster than those before, so the tiles are ones that the estimate would not take.
  timeBy([&](const Trial& trial) {
    return trial.candidate == "library" || trial.candidate == "unpadded" ? 1 : std::pow(0.9, trials().size());
  });
  const auto tileOf = [](const Report& report) {
    const std::string& parameters = report.segments.at(0).parameters;
    return parameters.substr(0, parameters.find(','));
  };
  std::map<int64_t, std::string> tiles;
  for (const int64_t most : {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048})
    tiles[most] = tileOf(compileMatmul(withOptions("autotune,fuse_matmul"), most, true, 520));
  saveDecisions();
  const ScopedVariable mode("BRAZE_DECISIONS_MODE", "frozen");
  for (int64_t m = 1; m <= 2048; m += 1 + m / 37)
    ASSERT_EQ(tileOf(compileMatmul(untuned_, m, true, 520)), tiles.lower_bound(m)->second) << m;
  EXPECT_TRUE(failsWith([&] { compileMatmul(untuned_, 2049, true, 520); }, {"Half[<=4096, 1737]"}));
  EXPECT_TRUE(failsWith([&] { compileMatmul(untuned_, 100, true, 528); }, {"Half[1737, 528]"}));
}

TEST_F(RecordedDecisionsTest, AFrozenFileServesAWholeBlockAtAnyLength) {
  const ScopedVariable file("BRAZE_DECISIONS", file_);
  FusionDefinition block;
  const auto narrow = [](TensorView* value) { return castOp(BFloat16, value); };
  TensorView* x = block.defineTensor({-1, 512}, BFloat16);
  TensorView* scale = block.defineTensor({512}, BFloat16);
  TensorView* gate = block.defineTensor({1408, 512}, BFloat16);
  TensorView* up = block.defineTensor({1408, 512}, BFloat16);
  TensorView* down = block.defineTensor({512, 1408}, BFloat16);
  TensorView* normal = narrow(mul(rmsNorm(x, 1, nullptr), add(scale, 1)));
  TensorView* y = narrow(add(x, linear(narrow(mul(silu(linear(normal, gate)), linear(normal, up))), down)));
  block.addOutput(narrow(layerNorm(y, 1, scale, nullptr)));
  block.addOutput(sum(x, {0}));
  block.addOutput(sum(down, {1}));
  const auto plan = [&](int64_t tokens, const char* enable) {
    const auto shapes = std::vector<Shape>{{tokens, 512}, {512}, {1408, 512}, {1408, 512}, {512, 1408}};
    return block.explain(
        argumentsOf(mapped(shapes, [](const Shape& shape) { return describedOnGpu(shape, BFloat16); })),
        withOptions(enable), DeviceInfo::h100());
  };
  std::mt19937 bits(1);
  timeBy([&](const Trial&) { return 1 + static_cast<double>(bits() % 100) / 100; });
  for (int64_t most = 1; most <= 16384; most *= 2) plan(most - most / 4, "autotune,fuse_matmul,fuse_multiple_matmuls");
  saveDecisions();
  EXPECT_TRUE(mentions(readFile(file_).value(), {"fuse v1", "library v1", "tile v1", "group v1"}));
  const ScopedVariable mode("BRAZE_DECISIONS_MODE", "frozen");
  for (int64_t tokens = 1; tokens <= 16384; tokens += 1 + tokens / 29)
    plan(tokens, "fuse_matmul,fuse_multiple_matmuls");
}

TEST_F(RecordedDecisionsTest, AFrozenFileServesAChainAtAnyLength) {
  const ScopedVariable file("BRAZE_DECISIONS", file_);
  FusionDefinition attention;
  const TensorViews x = mapped(Shape(3), [&](int64_t) { return attention.defineTensor({8, -1, 64}, BFloat16); });
  attention.addOutput(matmul(castOp(BFloat16, softmax(matmul(x[0], transpose(x[1])), -1)), x[2]));
  const auto tileAt = [&](int64_t tokens, const char* enable) {
    const Report report = attention.explain(Arguments(3, describedOnGpu({8, tokens, 64}, BFloat16)),
                                            withOptions(enable), DeviceInfo::h100());
    EXPECT_EQ(report.schedulers(), Schedulers{Streaming}) << tokens;
    return report.segments[0].parameters.substr(0, report.segments[0].parameters.find(','));
  };
  // Each trial of a main loop is faster than those before, so the estimate would not take the one that wins.
  timeBy([&](const Trial& trial) {
    return trial.kind == "stream" ? std::pow(0.9, trialsOf("stream").size()) : trial.candidate == "fused" ? 1 : 2;
  });
  const std::string estimated = tileAt(1024, "fuse_matmul");
  const std::string tuned = tileAt(1024, "autotune,fuse_matmul");
  EXPECT_NE(tuned, estimated);
  saveDecisions();
  EXPECT_TRUE(mentions(readFile(file_).value(), {"chain v1\": \"fused", "stream v1"}));
  const ScopedVariable mode("BRAZE_DECISIONS_MODE", "frozen");
  for (int64_t tokens = 520; tokens <= 1024; tokens += 24) EXPECT_EQ(tileAt(tokens, "fuse_matmul"), tuned) << tokens;
  EXPECT_TRUE(failsWith([&] { tileAt(1032, "fuse_matmul"); }, {"<=2048", "frozen"}));
}

TEST_F(RecordedDecisionsTest, AKeyHoldsWhatBearsOnTheDecision) {
  const auto keyOfRun = [&](const Tensor& a, const char* enable = "autotune", DeviceInfo gpu = DeviceInfo::h100()) {
    favour("library");
    FusionDefinition fusion;
    TensorView* x = fusion.defineTensor(a.sizes, a.dtype);
    fusion.addOutput(matmul(x, x));
    fusion.explain({a}, withOptions(enable, "decision_cache"), gpu);
    return trialsOf("library").at(0).key;
  };
  const Tensor a = describedOnGpu({256, 256}, Half);
  const std::set keys{keyOfRun(a),
                      keyOfRun(a.view({248, 248}, {248, 1})),
                      keyOfRun(a.view(a.sizes, {264, 1})),
                      keyOfRun(a.view(a.sizes, a.strides, 1)),
                      keyOfRun(a.permuted({1, 0})),
                      keyOfRun(describedOnGpu(a.sizes, BFloat16)),
                      keyOfRun(a, "autotune,tf32"),
                      keyOfRun(a, "autotune", DeviceInfo::a100())};
  EXPECT_EQ(keys.size(), 8);
  Tensor elsewhere = a.view(a.sizes, a.strides, 64);
  elsewhere.device = Device::cuda(3);
  EXPECT_EQ(keyOfRun(elsewhere, "autotune,cuda_graphs"), keyOfRun(a));
}

TEST(MatchCandidateTest, TakesTheNearestOnlyWithinABucket) {
  const std::vector<std::string> candidates{"big, split 2", "small, split 1", "small, split 1, swapped"};
  EXPECT_EQ(matchCandidate(candidates, "small, split 1", false), 1);
  EXPECT_EQ(matchCandidate(candidates, " Small,split 1 ", false), 1);
  EXPECT_EQ(matchCandidate(candidates, "small, split 2, swapped", true), 2);
  EXPECT_EQ(matchCandidate(candidates, "small, split 2, swapped", false), std::nullopt);
  EXPECT_EQ(matchCandidate(candidates, "huge, split 2", true), std::nullopt);
  EXPECT_EQ(matchCandidate(candidates, "", true), std::nullopt);
}

}  // namespace
}  // namespace braze::test
