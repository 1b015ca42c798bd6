#include "braze/runtime/trial_timer.h"

#include <chrono>
#include <cmath>
#include <deque>

#include "braze/base/containers.h"
#include "braze/base/format.h"
#include "braze/base/locks.h"
#include "braze/base/progress_bar.h"
#include "braze/device/cuda_graph.h"
#include "braze/device/devices.h"
#include "braze/device/memory.h"
#include "braze/runtime/executable.h"

namespace braze {
namespace {

// Calls take turns over enough sets of inputs that none finds its own in a GPU's cache.
constexpr int64_t kRotatedBytes = int64_t{128} << 20;
constexpr int64_t kMostSets = 16;
constexpr int kRounds = 9;
constexpr double kBurstMicroseconds = 1000;
// Past this much time in all, three rounds do.
constexpr double kAmpleMicroseconds = 1e6;

// The bytes from a tensor's lowest address to its highest, and from the lowest to its first element.
struct Span {
  Span(const Shape& sizes, const Strides& strides, DataType dtype) {
    const auto [low, high] = offsetRange(sizes, strides);
    first = roundUp(-low * sizeOf(dtype), 256);
    bytes = roundUp(first + (high + 1) * sizeOf(dtype) + 16, 256);
  }
  int64_t first;
  int64_t bytes;
};

// Sets of inputs with a fusion's layouts: normal floats, since a chip's clock depends on the values, and integers of 0.
// They are only read, so those of one type overlap in one bounded pool.
class MadeUpInputs {
 public:
  MadeUpInputs(const Fusion& fusion, Host& host) {
    const auto tensors = filter(fusion.inputs(), [](const TensorView* input) { return !input->isScalar(); });
    int64_t total = 1;
    for (const TensorView* input : tensors) total += spanOf(input).bytes;
    const int64_t count = std::min(kMostSets, ceilDiv(kRotatedBytes, total));
    for (const TensorView* input : tensors) {
      int64_t& bytes = poolOf(input).bytes;
      bytes = std::max({bytes, spanOf(input).bytes, std::min(bytes + count * spanOf(input).bytes, 2 * kRotatedBytes)});
    }
    for (int64_t set = 0; set < count; ++set)
      sets_.push_back(mapped(fusion.inputs(), [&](const TensorView* input) { return next(input, host); }));
  }

  const std::vector<Arguments>& sets() const { return sets_; }

 private:
  struct Pool {
    int64_t bytes = 0;
    int64_t used = 0;
    std::shared_ptr<void> memory;
  };

  static Span spanOf(const TensorView* input) { return {input->shape(), input->storage.strides, input->dtype()}; }
  Pool& poolOf(const TensorView* input) { return pools_[{toString(input->storage.device), input->dtype()}]; }

  static void fill(char* memory, int64_t bytes, DataType dtype, Device device) {
    const Tensor start = Tensor::randn({std::min<int64_t>(bytes / sizeOf(dtype), 1 << 16)}, dtype, Device::cpu(), 0,
                                       isFloating(dtype) ? 1 : 0);
    int64_t filled = start.numel() * sizeOf(dtype);
    synchronize(device);
    copyBytes(memory, device, start.data, start.device, filled);
    for (; filled < bytes; filled *= 2)
      copyBytes(memory + filled, device, memory, device, std::min(filled, bytes - filled));
  }

  Argument next(const TensorView* input, Host& host) {
    if (input->isScalar()) return Scalar(isFloating(input->dtype()) ? 1 : 0).castTo(input->dtype());
    const auto& [device, strides, misalignment, inlined] = input->storage;
    Pool& pool = poolOf(input);
    if (pool.memory == nullptr) {
      pool.memory = host.allocateScratch(pool.bytes, device);
      fill(static_cast<char*>(pool.memory.get()), pool.bytes, input->dtype(), device);
    }
    const Span span = spanOf(input);
    if (pool.used + span.bytes > pool.bytes) pool.used = 0;
    // Whole elements, or the values would be noise. Only a CPU's tensors can be off by less, and it does not care.
    const int64_t shift = misalignment - misalignment % sizeOf(input->dtype());
    char* data = static_cast<char*>(pool.memory.get()) + pool.used + span.first + shift;
    pool.used += span.bytes;
    return Tensor{data, input->dtype(), device, input->shape(), strides};
  }

  std::map<std::pair<std::string, DataType>, Pool> pools_;
  std::vector<Arguments> sets_;
};

// Keeps what it has borrowed and lends it again, so that a CUDA graph's addresses stay valid and no call allocates.
class RecyclingHost : public Host {
 public:
  explicit RecyclingHost(Host& lender) : lender_(lender) {}

  // Sends work to `stream` rather than the lender's, or with nothing to the lender's again.
  void divert(std::optional<Stream> stream) { diverted_ = stream; }
  Stream stream(Device device) override { return diverted_ ? *diverted_ : lender_.stream(device); }

  Tensor allocateOutput(const Shape& sizes, const Strides& strides, DataType dtype, Device device) override {
    const Span span(sizes, strides, dtype);
    std::shared_ptr<void> memory = allocateScratch(span.bytes, device);
    return {static_cast<char*>(memory.get()) + span.first, dtype, device, sizes, strides, std::move(memory)};
  }

  std::shared_ptr<void> allocateScratch(int64_t bytes, Device device) override {
    std::vector<std::shared_ptr<void>>& blocks = blocks_[{toString(device), bytes}];
    for (const std::shared_ptr<void>& block : blocks) {
      if (block.use_count() == 1) return block;
    }
    const std::shared_ptr<void> memory = lender_.allocateScratch(bytes, device);
    // With a count of its own, whatever else holds the lender's.
    return blocks.emplace_back(memory.get(), [memory](void* /*data*/) {});
  }

 private:
  Host& lender_;
  std::optional<Stream> diverted_;
  std::map<std::pair<std::string, int64_t>, std::vector<std::shared_ptr<void>>> blocks_;
};

class Contestant {
 public:
  Contestant(Plan plan, const Options& options, const MadeUpInputs& inputs, RecyclingHost& host)
      : fusion_(*plan.fusion),
        executable_(std::move(plan), [&](const auto& launches) { return loadKernels(launches, options); }, {}),
        inputs_(inputs),
        host_(host) {
    for (const SegmentReport& segment : executable_.report().segments) addUnique(devices_, segment.device);
    executable_.run({fusion_, inputs.sets()[0], {}}, host_);
    // A graph, or launching a short kernel would take longer than running it.
    if (devices_.size() == 1 && devices_[0].isCuda()) {
      graph_.emplace(devices_[0], [&](Stream stream) {
        host_.divert(stream);
        pass();
        host_.divert(std::nullopt);
      });
    }
    passes_ = static_cast<int>(std::clamp(kBurstMicroseconds / burst(), 1.0, 1000.0));
  }

  // Returns the microseconds that it took.
  double sample() {
    const double taken = burst();
    samples_.push_back(taken / (passes_ * static_cast<double>(inputs_.sets().size())));
    std::sort(samples_.begin(), samples_.end());
    return taken;
  }
  double fastest() const { return samples_[0]; }
  // A GPU's clock strays both ways. Other programs only ever slow a CPU.
  double typical() const { return graph_ ? samples_[(samples_.size() - 1) / 2] : fastest(); }

 private:
  void pass() {
    for (const Arguments& arguments : inputs_.sets()) executable_.run({fusion_, arguments, {}}, host_);
  }

  double burst() {
    if (graph_) return graph_->time(passes_, host_.stream(devices_[0]));
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < passes_; ++i) pass();
    for (const Device device : devices_) synchronize(device);
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }

  const Fusion& fusion_;
  Executable executable_;
  const MadeUpInputs& inputs_;
  RecyclingHost& host_;
  std::vector<Device> devices_;
  std::optional<CudaGraph> graph_;
  int passes_ = 1;
  std::vector<double> samples_;
};

}  // namespace

std::vector<double> timeTrials(std::vector<Plan> plans, const Options& options, Host& host, std::string_view title) {
  for (const SegmentReport& segment : plans[0].report.segments) {
    BRAZE_CHECK(!segment.device.isCuda() || !isCapturing(segment.device, host.stream(segment.device)),
                "autotune: nothing can be timed while a CUDA graph is captured; make this call once before capturing");
  }
  // Two races at once would spoil each other's times.
  static constinit WorkMutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  // Compiling takes about as long as all the rounds.
  ProgressBar bar(format("braze: tuning {} among {} candidates", title, plans.size()), 2 * kRounds);
  std::vector<const KernelLaunch*> launches;
  for (const Plan& plan : plans) append(launches, plan.kernels());
  const auto compiled = loadKernels(launches, options);
  bar.advance(kRounds);

  const MadeUpInputs inputs(*plans[0].fusion, host);
  RecyclingHost recycling(host);
  std::deque<Contestant> contestants;
  for (Plan& plan : plans) contestants.emplace_back(std::move(plan), options, inputs, recycling);
  // In turns, so that a change of clock or load falls on all alike. Those far behind drop out.
  double best = INFINITY;
  double spent = 0;
  for (int round = 0; round < kRounds && (round < 3 || spent < kAmpleMicroseconds); ++round) {
    for (Contestant& contestant : contestants) {
      if (round < 2 || contestant.fastest() < 1.5 * best) spent += contestant.sample();
      best = std::min(best, contestant.fastest());
    }
    bar.advance(1);
  }
  return mapped(contestants, [](const Contestant& contestant) { return contestant.typical(); });
}

}  // namespace braze
