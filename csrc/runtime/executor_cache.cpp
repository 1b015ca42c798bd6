#include "braze/runtime/executor_cache.h"

#include "braze/base/format.h"
#include "braze/base/hash.h"
#include "braze/base/locks.h"
#include "braze/cache/lru_cache.h"
#include "braze/device/cuda_context.h"
#include "braze/device/devices.h"
#include "braze/runtime/executable.h"
#include "braze/runtime/tuner.h"

namespace braze {
namespace {

constexpr size_t kMostPlans = 512;

// The schedulers count on what every GPU has.
DeviceInfo checked(const DeviceInfo& gpu) {
  constexpr int64_t kLeastSharedBytes = int64_t{48} << 10;
  BRAZE_CHECK(gpu.isCuda() && gpu.compiles, "explain: the described GPU is expected to have type Cuda, and to compile");
  BRAZE_CHECK(gpu.processors > 0, "explain: the described GPU has {} processors; expected at least 1", gpu.processors);
  BRAZE_CHECK(gpu.vector_bytes == 16, "explain: the described GPU has vectors of {} bytes; expected 16",
              gpu.vector_bytes);
  BRAZE_CHECK(gpu.shared_memory_per_block >= kLeastSharedBytes,
              "explain: the described GPU has {} bytes of shared memory for a block; expected at least {}",
              gpu.shared_memory_per_block, kLeastSharedBytes);
  return gpu;
}

Plan planFor(const Fusion& fusion, const Signature& signature, const Options& options, Host& host,
             const std::optional<DeviceInfo>& gpu = {}) {
  Target target{options, [gpu](Device device) { return gpu && device.isCuda() ? checked(*gpu) : infoOf(device); }};
  target.decide = deciderFor(fusion, target, host, gpu.has_value());
  return makePlan(fusion, signature, target);
}

}  // namespace

struct FusionExecutorCache::State {
  std::unique_ptr<Fusion> fusion;
  Lazy<SignatureReader> reader;
  LruCache<std::vector<int64_t>, Executable, IntegersHash> plans{kMostPlans};
  Mutex latest_mutex;
  std::shared_ptr<const Executable> latest;
};

FusionExecutorCache::FusionExecutorCache(std::unique_ptr<Fusion> fusion) : state_(std::make_unique<State>()) {
  BRAZE_CHECK(fusion != nullptr, "FusionExecutorCache: the fusion is null");
  state_->fusion = std::move(fusion);
}

FusionExecutorCache::~FusionExecutorCache() = default;
FusionExecutorCache::FusionExecutorCache(FusionExecutorCache&&) noexcept = default;
FusionExecutorCache& FusionExecutorCache::operator=(FusionExecutorCache&&) noexcept = default;

Fusion* FusionExecutorCache::fusion() const { return state_->fusion.get(); }

std::vector<Tensor> FusionExecutorCache::runFusionWithInputs(const Arguments& arguments,
                                                             const RunOptions& run_options) {
  Fusion& fusion = *state_->fusion;
  const CallInputs inputs(fusion, arguments, run_options);
  const SignatureReader& reader = state_->reader.get([&] {
    fusion.freeze();
    return SignatureReader(fusion);
  });
  const Options options = run_options.inForce();
  thread_local std::vector<int64_t> key;
  key = {cuda::callersContextNumber(), options.enable.bits(), options.disable.bits(), options.dump.bits()};
  reader.appendKey(inputs, run_options, key);

  Host own;
  Host& host = run_options.host != nullptr ? *run_options.host : own;
  std::shared_ptr<const Executable> executable = state_->plans.find(key);
  if (executable == nullptr) {
    // A host or a timer may run another fusion on this thread meanwhile.
    std::vector<int64_t> own_key = key;
    auto made = std::make_shared<Executable>(
        planFor(fusion, reader.read(inputs, run_options), options, host),
        [options](const auto& launches) { return loadKernels(launches, options); },
        Executable::Settings{options.has(EnableOption::CudaGraphs)});
    // The context is known only once its GPU is open, and planning may have opened it.
    own_key[0] = cuda::callersContextNumber();
    executable = state_->plans.insert(own_key, std::move(made));
  }
  {
    const std::lock_guard lock(state_->latest_mutex);
    if (state_->latest != executable) state_->latest = executable;
  }
  return executable->run(inputs, host);
}

std::shared_ptr<const Report> FusionExecutorCache::getMostRecentKernelRuntime() const {
  const std::lock_guard lock(state_->latest_mutex);
  BRAZE_CHECK(state_->latest != nullptr, "getMostRecentKernelRuntime: the fusion has not run yet");
  return {state_->latest, &state_->latest->report()};
}

Report FusionExecutorCache::explain(const Arguments& arguments, const RunOptions& given,
                                    std::optional<DeviceInfo> gpu) const {
  RunOptions run_options = given;
  // Asking must not use up a seed.
  if (!run_options.seed) run_options.seed = Scalar(0);
  const Fusion& fusion = *state_->fusion;
  const Signature signature = SignatureReader(fusion).read(CallInputs(fusion, arguments, run_options), run_options);
  Host own;
  return planFor(fusion, signature, run_options.inForce(), given.host != nullptr ? *given.host : own, gpu).report;
}

size_t FusionExecutorCache::countPlans() const { return state_->plans.size(); }

}  // namespace braze
