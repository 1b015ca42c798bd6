#include "race.h"

#include <chrono>
#include <iostream>
#include <map>
#include <thread>

#include "braze/base/containers.h"
#include "braze/base/format.h"
#include "braze/device/cuda_graph.h"
#include "braze/runtime/executable.h"

namespace braze::benchmarks {
namespace {

// Hands out the same memory on each pass, as a framework's allocator does inside a graph.
class ReplayingHost : public Host {
 public:
  void rewind(Stream stream) {
    next_ = 0;
    stream_ = stream;
  }
  Stream stream(Device /*device*/) override { return stream_; }

  Tensor allocateOutput(const Shape& sizes, const Strides& strides, DataType dtype, Device device) override {
    if (next_ == kept_.size()) kept_.push_back(Host::allocateOutput(sizes, strides, dtype, device));
    return kept_[next_++];
  }
  std::shared_ptr<void> allocateScratch(int64_t bytes, Device device) override {
    return allocateOutput({bytes}, {1}, DataType::UInt8, device).owner;
  }

 private:
  std::vector<Tensor> kept_;
  size_t next_ = 0;
  Stream stream_ = nullptr;
};

Arguments argumentsOf(const Workload& workload) {
  return mapped(workload.makeInputs(), [](const Tensor& tensor) { return Argument(tensor); });
}

Plan planOf(const Workload& workload, const Contestant& contestant, FusionDefinition& fd) {
  const Arguments arguments = define(workload, fd);
  const Options options{OptionSet<EnableOption>::parse(contestant.enable),
                        OptionSet<DisableOption>::parse(contestant.disable), Options::current().dump};
  const Signature signature = SignatureReader(*fd.fusion()).read({*fd.fusion(), arguments, {}}, {});
  return makePlan(*fd.fusion(), signature, {options, [](Device device) { return infoOf(device); }, contestant.decide});
}

class Runner {
 public:
  Runner(const Workload& workload, const Contestant& contestant)
      : executable_(counted(planOf(workload, contestant, fd_)),
                    [](const auto& launches) { return loadKernels(launches, {}); }, {}) {}

  const Report& report() const { return executable_.report(); }

  int64_t neededBytes() const { return std::min(outer_bytes_, report().bytes()); }

  void prepare(const std::vector<Arguments>& sets) {
    sets_ = &sets;
    pass();
    if (benchmarkDevice().isCuda()) graph_.emplace(benchmarkDevice(), [&](Stream stream) { pass(stream); });
  }

  // The microseconds of one call.
  double burst(int passes) {
    const auto calls = static_cast<double>(passes * sets_->size());
    if (graph_) return graph_->time(passes, nullptr) / calls;
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < passes; ++i) pass();
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / calls;
  }

 private:
  Plan counted(Plan plan) {
    for (const TensorView* input : plan.fusion->inputs()) outer_bytes_ += input->bytes();
    for (const Fusion::Output& output : plan.fusion->outputs()) outer_bytes_ += output.tensor->bytes();
    return plan;
  }

  void pass(Stream stream = nullptr) {
    host_.rewind(stream);
    for (const Arguments& arguments : *sets_) executable_.run({*fd_.fusion(), arguments, {}}, host_);
  }

  FusionDefinition fd_;
  int64_t outer_bytes_ = 0;
  Executable executable_;
  ReplayingHost host_;
  const std::vector<Arguments>* sets_ = nullptr;
  std::optional<CudaGraph> graph_;
};

Tensor generate(int64_t count, const std::function<TensorView*()>& define) {
  FusionDefinition fd;
  const FusionGuard guard(fd.fusion());
  fd.addOutput(define());
  Tensor tensor = fd.execute({}, {.device = benchmarkDevice()})[0];
  synchronize(tensor.device);
  return tensor.view({count}, {1});
}

void compileAhead(const std::vector<Race>& races) {
  std::vector<KernelLaunch> launches;
  for (const auto& [label, workload, contestants] : races) {
    for (const Contestant& contestant : contestants) {
      FusionDefinition fd;
      const Plan plan = planOf(workload, contestant, fd);
      for (const KernelLaunch* kernel : plan.kernels())
        launches.push_back({kernel->name, kernel->source, kernel->device});
    }
  }
  loadKernels(mapped(launches, [](const KernelLaunch& launch) { return &launch; }), {});
}

}  // namespace

Arguments define(const Workload& workload, FusionDefinition& fd) {
  Arguments arguments = argumentsOf(workload);
  const FusionGuard guard(fd.fusion());
  const Views inputs = mapped(arguments, [&](const Argument& argument) {
    return fd.defineTensor(std::get<Tensor>(argument).sizes, std::get<Tensor>(argument).dtype);
  });
  for (TensorView* output : workload.define(inputs)) fd.addOutput(output);
  return arguments;
}

Device benchmarkDevice() {
  const char* chosen = std::getenv("BRAZE_BENCHMARK_DEVICE");
  return chosen != nullptr ? parseDevice(chosen) : defaultDevice();
}

Tensor randomTensor(const Shape& shape, DataType dtype, int64_t offset) {
  struct Pool {
    Tensor values;
    int64_t next = 0;
  };
  static auto& pools = *new std::map<DataType, Pool>;
  Pool& pool = pools[dtype];
  const int64_t needed = roundUp(numelOf(shape) + offset, 512);
  if (pool.values.data == nullptr || pool.values.sizes[0] < 3 * needed) {
    const int64_t count = std::max(3 * needed, int64_t{1} << (benchmarkDevice().isCuda() ? 29 : 26));
    pool = {generate(count,
                     [&] { return castOp(dtype, normal({count}, 0, isFloating(dtype) ? 1 : 40, DataType::Float)); })};
  }
  if (pool.next + needed > pool.values.sizes[0]) pool.next = 0;
  pool.next += needed;
  return pool.values.view(shape, contiguousStrides(shape), pool.next - needed + offset);
}

Strides matrixStrides(const Shape& shape, bool row_major) {
  Axes order = allAxes(shape.size());
  if (!row_major) std::swap(order[order.size() - 2], order.back());
  return denseStrides(shape, order);
}

Tensor randomMatrix(const Shape& shape, DataType dtype, bool row_major) {
  return randomTensor(shape, dtype).view(shape, matrixStrides(shape, row_major));
}

Tensor randomIndices(const Shape& shape, int64_t bound) {
  const int64_t count = numelOf(shape);
  return generate(count, [&] { return remainder(castOp(DataType::Int, mul(rand({count}), 0x1p24)), bound); })
      .view(shape, contiguousStrides(shape));
}

Tensor describedOnGpu(const Shape& shape, const Strides& strides) {
  alignas(16) static char never_read;
  return {&never_read, DataType::BFloat16, Device::cuda(), shape, strides};
}

std::vector<Timing> race(const Workload& workload, const std::vector<Contestant>& contestants, const Pace& pace) {
  constexpr int64_t kRotatedBytes = 200'000'000;
  constexpr int64_t kMostSets = 24;
  const auto runners =
      mapped(contestants, [&](const Contestant& contestant) { return std::make_unique<Runner>(workload, contestant); });
  int64_t fewest_bytes = INT64_MAX;
  for (const auto& runner : runners) fewest_bytes = std::min(fewest_bytes, runner->report().bytes());
  const auto sets = mapped(allAxes(std::min(kMostSets, 1 + kRotatedBytes / fewest_bytes)),
                           [&](int64_t) { return argumentsOf(workload); });
  std::vector<int> passes;
  for (const auto& runner : runners) {
    runner->prepare(sets);
    passes.push_back(
        std::max(1, static_cast<int>(pace.burst_us / (runner->burst(1) * static_cast<double>(sets.size())))));
  }
  std::vector<std::vector<double>> samples(runners.size());
  for (int round = 0; round < pace.rounds; ++round) {
    for (size_t i = 0; i < runners.size(); ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(pace.pause_ms));
      samples[i].push_back(runners[i]->burst(passes[i]));
    }
  }
  return mapped(allAxes(runners.size()), [&](int64_t i) {
    std::sort(samples[i].begin(), samples[i].end());
    return Timing{samples[i][(samples[i].size() - 1) / 2], runners[i]->report(), runners[i]->neededBytes()};
  });
}

void sweep(const std::vector<Race>& races, const Pace& pace, size_t most_segments) {
  compileAhead(races);
  for (const auto& [label, workload, contestants] : races) {
    const std::vector<Timing> timings = race(workload, contestants, pace);
    for (size_t i = 0; i < timings.size(); ++i) {
      auto schedules =
          mapped(timings[i].report.segments, [](const SegmentReport& segment) { return segment.parameters; });
      schedules.resize(std::min(schedules.size(), most_segments));
      std::cout << format("{} {} {:.2f} {}\n", label, contestants[i].name, timings[i].microseconds,
                          join(schedules, " | "))
                << std::flush;
    }
  }
}

}  // namespace braze::benchmarks
