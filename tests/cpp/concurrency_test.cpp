// Several threads and streams at once.
#include <latch>
#include <thread>

#include "braze/device/cuda_context.h"
#include "braze/runtime/graph_replay.h"
#include "support/tuning.h"

namespace braze::test {
namespace {

// Runs work(0), work(1), ... in threads that start together.
void atOnce(int count, const std::function<void(int)>& work) {
  std::latch start(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) {
    threads.emplace_back([&, i] {
      start.arrive_and_wait();
      EXPECT_NO_THROW(work(i));
    });
  }
}

Schedulers latestOf(FusionDefinition& fusion) {
  return fusion.executorCache().getMostRecentKernelRuntime()->schedulers();
}

BRAZE_SUITE(ThreadsTest, kRealBackends);

TEST_P(ThreadsTest, EightCompileAndRunSharedAndSeparateFusions) {
  const TemporaryFolder folder;
  const ScopedVariable empty_cache("BRAZE_CACHE_DIR", folder.path());
  const Tensors inputs = mapped(Shape{20, 20, 20, 21, 21, 22, 23, 24}, [&](int64_t rows) {
    return randn({rows, 3000});
  });
  // The constants make kernels that no other test has loaded.
  const auto define = [&](int scale) {
    return defineFusion({inputs[0]}, OUTPUTS(softmax(mul(x[0], scale + 0.28125), 1)));
  };
  FusionDefinition shared = define(-1);
  const size_t kernels = countKernels();
  atOnce(8, [&](int thread) {
    FusionDefinition own = define(thread / 2);
    for (int call = 0; call < 10; ++call) {
      FusionDefinition& fusion = (thread + call) % 2 == 0 ? shared : own;
      const Arguments arguments{inputs[(thread + call) % 8]};
      testValidate(fusion.fusion(), fusion.execute(arguments), arguments);
      EXPECT_EQ(latestOf(fusion), Schedulers{Normalization});
    }
  });
  EXPECT_GE(countKernels() - kernels, 5);
}

TEST_P(ThreadsTest, EightThatTuneAdoptOneDecision) {
  const TuningScope scope;
  const ScopedVariable file("BRAZE_DECISIONS", scope.pathOf("file.json"));
  const Tensors inputs{randn({64, 40}, Half), randn({40, 72}, Half)};
  thread_local const char* favoured = nullptr;
  setTimer([](const Trial& trial) { return trial.candidate == favoured ? 1 : 2; });
  std::vector<Schedulers> chosen(8);
  atOnce(8, [&](int thread) {
    favoured = thread % 2 == 0 ? "library" : "ours";
    FusionDefinition fusion = defineFusion(inputs, OUTPUTS(matmul(x[0], x[1])));
    testValidate(fusion.fusion(), fusion.execute(argumentsOf(inputs), withOptions("autotune")), argumentsOf(inputs));
    chosen[thread] = latestOf(fusion);
    saveDecisions();
  });
  EXPECT_EQ(chosen, std::vector(8, chosen[0]));
  EXPECT_TRUE(mentions(readFile(scope.pathOf("file.json")).value(),
                       {chosen[0] == Schedulers{Matmul} ? "ours" : "\"library\""}));
}

BRAZE_CASE_SUITE(StreamsTest, std::string, std::array{Backend::Cuda}, (std::array<std::string, 2>{"", "cuda_graphs"}));

// Each call adds to its stream's own totals, so one that met the other stream's partial sums would show in the end.
TEST_P(StreamsTest, TwoRunOneFusionAtOnce) {
  const auto newInputs = [&] {
    return Tensors{tensorOf({64}, Values(64)), tensorOf({64, 64}, Values(4096)), randn({100'000, 64}),
                   randn({64, 16'384}), randn({16'384, 64})};
  };
  const std::vector<Tensors> inputs{newInputs(), newInputs()};
  FusionDefinition fusion =
      defineFusion(inputs[0], OUTPUTS(add(x[0], sum(x[2], {0})), add(x[1], matmul(x[3], x[4]))), {{0, 0}, {1, 1}});
  const auto accumulate = [&](const Tensors& tensors, const RunOptions& options) {
    for (int call = 0; call < 100; ++call) fusion.execute(argumentsOf(tensors), options);
  };
  std::vector<Tensors> alone = inputs;
  for (Tensors& tensors : alone) {
    for (const int total : {0, 1}) tensors[total] = place(snapshotOf(tensors[total]));
    accumulate(tensors, {});
  }
  synchronize(device());

  const cuda::ContextGuard guard(device());
  Stream streams[2] = {};
  for (Stream& stream : streams)
    cuda::check(cuda::driver().streamCreate(&stream, cuda::kStreamNonBlocking), "creating a stream");
  const size_t graphs = countGraphs();
  atOnce(2, [&](int thread) {
    StreamHost host(streams[thread]);
    accumulate(inputs[thread], {.enable = OptionSet<EnableOption>::parse(given()), .host = &host});
  });
  for (const int thread : {0, 1}) {
    for (const int total : {0, 1}) EXPECT_EQ(inputs[thread][total].values(), alone[thread][total].values());
    cuda::driver().streamDestroy(streams[thread]);
  }
  EXPECT_EQ(countGraphs() > graphs, !given().empty());
  const Report report = *fusion.executorCache().getMostRecentKernelRuntime();
  EXPECT_TRUE(contains(report.schedulers(), ExprEval));
  EXPECT_TRUE(anyOf(report.segments, [](const SegmentReport& segment) {
    return segment.scheduler == Reduction && segment.launches.size() > 1;
  })) << toString(report);
}

}  // namespace
}  // namespace braze::test
