// What the CPU back end promises about threads, memory and its own vector functions.
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <bit>

#include "braze/device/threads.h"
#include "braze/runtime/plan.h"
#include "support/fixture.h"

namespace braze::test {
namespace {

// Sets the thread count as PyTorch does, in the OpenMP runtime that the process has.
class ThreadCount {
 public:
  explicit ThreadCount(int count) { set_(count); }
  ~ThreadCount() { set_(earlier_); }
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;

 private:
  void (*set_)(int) = reinterpret_cast<void (*)(int)>(dlsym(RTLD_DEFAULT, "omp_set_num_threads"));
  int earlier_ = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "omp_get_max_threads"))();
};

class CpuBackendTest : public Fixture {
 protected:
  CpuBackendTest() : Fixture(Backend::Cpu) {}
};

TEST_F(CpuBackendTest, EveryTaskRunsOnceAndTheEarliestFailureIsThrown) {
  for (const int threads : {1, 3, 7}) {
    const ThreadCount scope(threads);
    for (const int count : {1, 2, 7, 1000}) {
      std::vector<std::atomic<int>> runs(count);
      parallelFor(count, [&](int64_t first, int64_t last) {
        for (; first < last; ++first) ++runs[first];
      });
      EXPECT_EQ(std::count(runs.begin(), runs.end(), 1), count);
    }
    const auto failLate = [](int64_t first, int64_t last) {
      for (; first < last; ++first) BRAZE_CHECK(first < 617, "task {} failed", first);
    };
    EXPECT_TRUE(failsWith([&] { parallelFor(1000, failLate); }, {"task 617 failed"}));
  }
}

TEST_F(CpuBackendTest, AnyThreadCountGivesTheSameBits) {
  generateEveryMatmul();
  const Tensors inputs{randn({300, 2000}), randn({2000, 200}), randn({1, 2000})};
  const auto valuesWith = [&](int threads) {
    const ThreadCount scope(threads);
    const Outcome outcome = run(
        inputs, OUTPUTS(matmul(x[0], x[1]), matmul(x[2], x[1]), sum(x[0], {0}), sum(x[1], {0, 1}), softmax(x[0], 1)));
    return mapped(outcome.outputs, [](const Tensor& output) { return output.values(); });
  };
  const auto alone = valuesWith(1);
  for (const int threads : {2, 5}) EXPECT_TRUE(valuesWith(threads) == alone) << threads;
}

TEST_F(CpuBackendTest, AnyThreadCountGivesTheSameBitsInAStreamedChain) {
  streamEveryChain();
  // With few queries the keys are what threads could share.
  for (const auto& [queries, dtype] : {std::pair{200, Float}, {3, BFloat16}}) {
    const Tensors inputs{randn({3, queries, 32}, dtype), randn({3, 32, 1500}, dtype), randn({3, 1500, 32}, dtype)};
    const auto valuesWith = [&](int threads) {
      const ThreadCount scope(threads);
      const Outcome outcome =
          run(inputs, OUTPUTS(matmul(castOp(x[0]->dtype(), softmax(matmul(x[0], x[1]), -1)), x[2])));
      EXPECT_EQ(outcome.schedulers(), Schedulers{Streaming});
      return outcome.outputs[0].values();
    };
    const Values alone = valuesWith(1);
    for (const int threads : {2, 5}) EXPECT_TRUE(valuesWith(threads) == alone) << threads;
  }
}

TEST_F(CpuBackendTest, SmallWorkIsOneTask) {
  generateEveryMatmul();
  const auto tasksOf = [&](int64_t side, SchedulerType scheduler, const Definition& definition) {
    const Tensors inputs{Tensor::empty({side, side}, Float)};
    const Arguments arguments = argumentsOf(inputs);
    const FusionDefinition defined = defineFusion(inputs, definition);
    const Fusion& fusion = *defined.fusion();
    const Plan plan = makePlan(fusion, SignatureReader(fusion).read({fusion, arguments, {}}, {}),
                               {{options().enable, options().disable}, [](Device device) { return infoOf(device); }});
    EXPECT_EQ(plan.report.schedulers(), Schedulers{scheduler});
    return plan.kernels().at(0)->shape.blocks;
  };
  for (const auto& [scheduler, definition] :
       std::map<SchedulerType, Definition>{{PointWise, OUTPUTS(add(x[0], 1))},
                                           {Reduction, OUTPUTS(sum(x[0], {0}))},
                                           {Normalization, OUTPUTS(softmax(x[0], 1))},
                                           {Matmul, OUTPUTS(matmul(x[0], x[0]))}}) {
    EXPECT_EQ(tasksOf(32, scheduler, definition), 1) << toString(scheduler);
    EXPECT_GT(tasksOf(1024, scheduler, definition), 1) << toString(scheduler);
  }
}

TEST_F(CpuBackendTest, ASteadyCallFaultsNoPagesIn) {
  generateEveryMatmul();
  const ThreadCount scope(1);
  const Tensors inputs{randn({2048, 8}), randn({8, 5000})};
  FusionDefinition fusion = defineFusion(inputs, OUTPUTS(softmax(matmul(x[0], x[1]), 0)));
  const auto faultsOfACall = [&] {
    rusage before{};
    rusage after{};
    getrusage(RUSAGE_THREAD, &before);
    fusion.execute(argumentsOf(inputs), options());
    getrusage(RUSAGE_THREAD, &after);
    return after.ru_minflt - before.ru_minflt;
  };
  EXPECT_GT(faultsOfACall(), 20);
  EXPECT_LT(faultsOfACall(), 20);
}

TEST_F(CpuBackendTest, RowsThatAnIndexPicksHaveALoopOfTheirOwn) {
  const Tensors inputs{randn({50, 203}), randint({41}, 0, 50)};
  const auto definition = OUTPUTS(neg(indexSelect(x[0], 0, x[1])), add(x[1], 1));
  const Outcome outcome = check(inputs, definition);
  EXPECT_TRUE(allOf(outcome.schedulers(), [](SchedulerType type) { return type == PointWise; }));
  EXPECT_TRUE(mentions(outcome.parameters(), {"Serial, Serial"}));

  Values indices(41, 1);
  indices[2] = 77;
  indices[11] = 99;
  EXPECT_TRUE(failsWith([&] { run({inputs[0], tensorOf({41}, indices, Int)}, definition); }, {"index 77"}));
}

TEST_F(CpuBackendTest, SpacedLoadsStayBetweenTheFirstElementAndTheLast) {
  const auto page = static_cast<int64_t>(getpagesize());
  const std::shared_ptr<void> mapping(mmap(nullptr, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                                      [page](void* start) { munmap(start, 3 * page); });
  char* middle = static_cast<char*>(mapping.get()) + page;
  ASSERT_EQ(mprotect(middle, page, PROT_READ | PROT_WRITE), 0);
  for (const DataType dtype : {Float, BFloat16, Double}) {
    const int64_t count = page / sizeOf(dtype);
    const Tensor memory{middle, dtype, Device::cpu(), {count}, {1}};
    copyOnHost(randn({count}, dtype), memory);
    for (const int64_t step : {2, 3, 7}) {
      for (const int64_t length : {48, 53}) {
        const Tensors inputs{memory.view({length}, {step}),
                             memory.view({length}, {step}, count - 1 - (length - 1) * step)};
        checkAs(PointWise, inputs, OUTPUTS(add(pad(x[0], {3, 0}), pad(x[1], {0, 3}))));
        checkAs(Reduction, inputs, OUTPUTS(sum(mul(x[0], x[1]), {0})));
      }
    }
  }
}

TEST_F(CpuBackendTest, ShortRowsArePaddedAndJoined) {
  for (const DataType dtype : {Float, BFloat16}) {
    for (const int64_t width : {1, 3, 5, 8, 21, 60}) {
      checkAs(PointWise, {randn({37, width}, dtype), randn({35, width}, dtype)},
              OUTPUTS(cat({x[0], pad(x[1], {1, 0, 2, 0})}, 1)));
    }
  }
}

TEST_F(CpuBackendTest, ShortRowsAreReducedSideBySide) {
  // The larger is prefetched.
  for (const int64_t rows : {37, 150'001}) {
    const Tensors inputs{randn({rows, 22})};
    const Outcome outcome = checkAs(Normalization, inputs, OUTPUTS(softmax(x[0], 1)));
    EXPECT_TRUE(mentions(outcome.parameters(), {"rows in registers"}));
    checkAs(Reduction, inputs, OUTPUTS(argmax(x[0], {1})));
    checkAs(Scan, inputs, OUTPUTS(cumsum(x[0], 1)));
  }
}

TEST_F(CpuBackendTest, BFloat16RoundsToEvenAndKeepsSubnormalNumbers) {
  Values given;
  Values expected;
  for (uint32_t kept = 0; kept < 0x7F80; kept += 3) {
    const uint32_t sign = kept << 30 & 0x80000000;
    for (const uint32_t dropped : {0x7FFF, 0x8000, 0x8001}) {
      given.push_back(std::bit_cast<float>(sign | kept << 16 | dropped));
      expected.push_back(std::bit_cast<float>(sign | (kept + (dropped + kept % 2 > 0x8000 ? 1 : 0)) << 16));
    }
  }
  const Outcome outcome = run({tensorOf({std::ssize(given)}, given)}, OUTPUTS(castOp(BFloat16, x[0])));
  ASSERT_EQ(outcome.schedulers(), Schedulers{PointWise});
  EXPECT_TRUE(outcome.outputs[0].values() == expected);
}

struct Function {
  std::string_view name;
  TensorView* (*op)(TensorView*);
  double (*exact)(double);
  double most_ulps;
};
std::string toString(const Function& function) { return std::string(function.name); }

class CpuFunctionTest : public CpuBackendTest, public testing::WithParamInterface<Function> {};
INSTANTIATE_TEST_SUITE_P(, CpuFunctionTest,
                         testing::Values(Function{"exp", [](TensorView* x) { return exp(x); }, std::exp, 1.1},
                                         Function{"tanh", [](TensorView* x) { return tanh(x); }, std::tanh, 3},
                                         Function{"erf", [](TensorView* x) { return erf(x); }, std::erf, 3}),
                         NameOfTest());

TEST_P(CpuFunctionTest, IsWithinItsBoundForFloatsOfEverySize) {
  Values given{0.0, -0.0, INFINITY, -INFINITY};
  for (uint32_t bits = 1; bits < 0x7F800000; bits += 4099) given.push_back(std::bit_cast<float>(bits | bits << 31));
  const Outcome outcome = run({tensorOf({std::ssize(given)}, given)}, OUTPUTS(GetParam().op(x[0])));
  ASSERT_EQ(outcome.schedulers(), Schedulers{PointWise});
  const Values got = outcome.outputs[0].values();
  for (size_t i = 0; i < given.size(); ++i) {
    const double exact = GetParam().exact(given[i]);
    ASSERT_EQ(std::signbit(got[i]), std::signbit(exact)) << given[i];
    if (got[i] == static_cast<float>(exact)) continue;
    const double ulp = std::ldexp(1.0, std::max(std::ilogb(exact), -126) - 23);
    ASSERT_LE(std::abs(got[i] - exact) / ulp, GetParam().most_ulps) << given[i];
  }
}

}  // namespace
}  // namespace braze::test
