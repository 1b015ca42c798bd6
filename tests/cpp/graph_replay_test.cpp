// The cuda_graphs option.
#include "braze/runtime/graph_replay.h"

#include <thread>

#include "braze/device/cuda_context.h"
#include "support/fixture.h"

namespace braze::test {
namespace {

TEST(ArenaTest, LivePiecesNeverOverlapAndRoomIsReused) {
  std::mt19937 bits(3);
  Arena arena;
  std::map<int64_t, int64_t> live;
  for (int step = 0; step < 2000; ++step) {
    if (live.size() == 8) {
      const auto ended = std::next(live.begin(), static_cast<int>(bits() % 8));
      arena.release(ended->first);
      live.erase(ended);
    }
    const auto bytes = static_cast<int64_t>(bits() % 4096);
    const int64_t offset = arena.take(bytes);
    ASSERT_EQ(offset % 256, 0);
    ASSERT_LE(offset + bytes, arena.bytes());
    for (const auto& [start, size] : live)
      ASSERT_TRUE(start != offset && (start + size <= offset || offset + bytes <= start));
    live[offset] = bytes;
  }
  EXPECT_LE(arena.bytes(), 2 * 8 * 4096);
}

BRAZE_SUITE(GraphReplayTest, kRealBackends);

TEST_P(GraphReplayTest, FollowsNewTensorsAndScalarsAndKeepsEarlierOutputs) {
  enable(EnableOption::CudaGraphs);
  FusionDefinition fusion;
  TensorView* x = fusion.defineTensor({-1, 64});
  TensorView* weight = fusion.defineTensor({64, 64});
  Val* scale = fusion.defineScalar(Double);
  TensorView* shift = fusion.defineTensor({}, Float, {.is_cpu = true});
  TensorView* hidden = add(mul(linear(softmax(x, 1), weight), scale), shift);
  fusion.addOutput(softmax(linear(hidden, weight), 1));

  const Tensors xs{randn({48, 64}), randn({48, 64})};
  const Tensor weights = randn({64, 64});
  const Tensor shifts = Tensor::fromValues({}, {0}, Float);
  const Outcome first = check(fusion, {xs[0], weights, 1.0, shifts});
  ASSERT_GT(first.report.launches, 2);
  const Values first_values = first.outputs[0].values();
  const size_t graphs = countGraphs();
  // Each combination comes up often enough to be queued, captured and replayed.
  for (int call = 0; call < 40; ++call) {
    *static_cast<float*>(shifts.data) = static_cast<float>(call / 4 % 2);
    check(fusion, {xs[call % 2], weights, 1.0 + (call / 2 % 2), shifts});
  }
  EXPECT_EQ(first.outputs[0].values(), first_values);
  EXPECT_EQ(countGraphs() > graphs, onGpu());
}

TEST_P(GraphReplayTest, UpdatesAnInputOnceInEachCall) {
  enable(EnableOption::CudaGraphs);
  const Tensors inputs{tensorOf({2, 2}, {1, 2, 3, 4}), tensorOf({2, 2}, {1, 0, 0, 1})};
  FusionDefinition fusion = defineFusion(inputs, OUTPUTS(add(matmul(x[0], x[1]), 1)), {{0, 0}});
  const size_t graphs = countGraphs();
  for (int call = 0; call < 5; ++call) ASSERT_GT(run(fusion, argumentsOf(inputs)).report.launches, 1);
  EXPECT_EQ(inputs[0].values(), (Values{6, 7, 8, 9}));
  EXPECT_EQ(countGraphs() > graphs, onGpu());
}

BRAZE_SUITE(CaptureTest, std::array{Backend::Cuda});

TEST_P(CaptureTest, OneThatAnotherThreadSpoilsIsQueuedDirectly) {
  GraphCache graphs(device());
  int direct = 0;
  const auto spoil = [&] {
    const cuda::ContextGuard guard(device());
    EXPECT_NE(cuda::driver().contextSynchronize(), 0);
  };
  const auto enqueue = [&](Stream stream) { stream == nullptr ? void(++direct) : std::thread(spoil).join(); };
  for (int call = 0; call < 2; ++call) graphs.run({}, nullptr, enqueue);
  EXPECT_EQ(direct, 2);
  checkAs(PointWise, {randn({9})}, OUTPUTS(neg(x[0])));
}

TEST_P(CaptureTest, ACopyInAnotherThreadWaitsForItsEnd) {
  const Tensor tensor = tensorOf({2}, {1, 2});
  std::jthread copier;
  EXPECT_NO_THROW(CudaGraph(device(), [&](Stream) {
    copier = std::jthread([&] { EXPECT_NO_THROW(EXPECT_EQ(tensor.values(), (Values{1, 2}))); });
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }));
}

TEST_P(CaptureTest, BrazesOwnMemoryIsRefused) {
  const auto allocate = [&](Stream stream) { Tensor::empty({8}, Float, device(), stream); };
  EXPECT_TRUE(failsWith([&] { CudaGraph(device(), allocate); }, {"captured", "Host"}));
  checkAs(PointWise, {randn({9})}, OUTPUTS(neg(x[0])));
}

}  // namespace
}  // namespace braze::test
