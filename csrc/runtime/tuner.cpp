#include "braze/runtime/tuner.h"

#include "braze/base/locks.h"
#include "braze/cache/decision_cache.h"
#include "braze/device/devices.h"
#include "braze/runtime/decision_key.h"
#include "braze/runtime/trial_plan.h"
#include "braze/runtime/trial_timer.h"
#include "braze/runtime/tuning.h"

namespace braze {
namespace {

// The estimate's choice stays unless another takes at most this share of its time, which noise does not bring about.
constexpr double kClearWin = 0.97;

// Never destroyed: it may hold an object of an interpreter that has ended by then.
struct ReplacedTimer {
  Mutex mutex;
  Timer timer;

  static ReplacedTimer& get() {
    return processWide([] { return ReplacedTimer(); });
  }
};

// Two plans that launch the same need no race.
bool runAlike(const Plan& a, const Plan& b) {
  return std::ranges::equal(a.report.segments, b.report.segments, [](const SegmentReport& x, const SegmentReport& y) {
    return x.parameters == y.parameters && x.kernels == y.kernels && x.launches == y.launches;
  });
}

// A trial is planned by a copy of this that has the trial's answer fixed. The decisions within a candidate are thus
// made first, and each candidate is timed at its best.
struct Tuner {
  std::shared_ptr<DecisionCache> cache;
  Target target;
  DeclaredSizes sizes;
  Host* host;
  bool described;
  Timer timer;
  Decisions fixed;

  size_t operator()(const Decision& decision) const {
    const std::string key = keyOf(decision, sizes, target.options, modelOf(deviceOf(decision)));
    const auto positionOf = [&](const std::string& value, const std::string& source) {
      const std::optional<size_t> position = matchCandidate(decision.candidates, value, sizes.dynamic);
      BRAZE_CHECK(position, "the decision '{}' is '{}' in {}; expected {}. Remove it there, and tune again", key,
                  value.substr(0, 200), source, expectedOf(decision));
      return *position;
    };
    if (fixed.contains(key)) return positionOf(fixed.at(key), "a trial");
    const std::optional<std::string> value = cache->record(
        key, [&] { return tune(decision, key); }, positionOf);
    return value ? positionOf(*value, "memory") : 0;
  }

  // The GPU, if any part runs on one.
  static Device deviceOf(const Decision& decision) {
    for (const Expr* expr : decision.segment.exprs) {
      if (expr->output()->storage.device.isCuda()) return expr->output()->storage.device;
    }
    return Device::cpu();
  }

  static std::string expectedOf(const Decision& decision) {
    const std::vector<std::string>& all = decision.candidates;
    return all.size() == 2 ? format("'{}' or '{}'", all[0], all[1])
                           : format("one of {} candidates, such as '{}'", all.size(), all[0]);
  }

  std::string modelOf(Device device) const {
    const DeviceInfo info = target.describe(device);
    if (!device.isCuda()) return format("{}, {}-byte vectors", modelNameOf(device), info.vector_bytes);
    return format("{}, sm_{} x {}", described ? "a described GPU" : modelNameOf(device), info.compute_capability,
                  info.processors);
  }

  std::optional<std::string> tune(const Decision& decision, const std::string& key) const {
    if (!target.options.has(EnableOption::Autotune) || (!timer && described && deviceOf(decision).isCuda()))
      return std::nullopt;
    if (decision.contenders == 1 || !runsOnMadeUpInputs(decision.segment)) return decision.candidates[0];
    std::vector<Plan> plans;
    std::vector<std::string> names;
    for (size_t i = 0; i < std::min(decision.contenders, decision.candidates.size()); ++i) {
      Plan plan = planOf(decision, key, i);
      if (anyOf(plans, [&](const Plan& earlier) { return runAlike(earlier, plan); })) continue;
      plans.push_back(std::move(plan));
      names.push_back(decision.candidates[i]);
    }
    if (plans.size() == 1) return names[0];
    std::vector<double> times;
    if (timer) {
      for (size_t i = 0; i < plans.size(); ++i)
        times.push_back(timer({std::string(decision.kind.name), key, names[i], plans[i].report}));
    } else {
      times = timeTrials(std::move(plans), target.options, *host, decision.kind.name);
    }
    times[0] *= kClearWin;
    return names[std::min_element(times.begin(), times.end()) - times.begin()];
  }

  Plan planOf(const Decision& decision, const std::string& key, size_t candidate) const {
    Tuner inner = *this;
    inner.sizes = sizes.forInputs(decision.segment.inputs);
    inner.fixed[key] = decision.candidates[candidate];
    return planTrial(decision.segment, decision.cuts.empty() ? std::vector{decision.segment} : decision.cuts[candidate],
                     {target.options, target.describe, std::move(inner)});
  }
};

}  // namespace

std::function<size_t(const Decision&)> deciderFor(const Fusion& fusion, const Target& target, Host& host,
                                                  bool described) {
  const DecisionSettings settings = DecisionSettings::fromEnvironment();
  if (!target.options.has(EnableOption::Autotune) && settings == DecisionSettings()) return nullptr;
  const bool remembers = !target.options.has(DisableOption::DecisionCache);
  BRAZE_CHECK(remembers || settings.mode == DecisionSettings::Mode::Open,
              "BRAZE_DECISIONS_MODE needs the decision cache, but decision_cache is disabled");
  const DecisionSettings stores = settings.withSharedStores();
  const bool records =
      remembers && target.options.has(EnableOption::Autotune) && stores.mode == DecisionSettings::Mode::Open;
  BRAZE_CHECK(!records || !stores.folder.empty() || !stores.remote.empty(),
              "autotune: there is no folder through which processes could agree on decisions; set BRAZE_CACHE_DIR");
  Tuner tuner{remembers ? DecisionCache::shared(stores) : std::make_shared<DecisionCache>(DecisionSettings()), target,
              DeclaredSizes::of(fusion), &host, described};
  tuner.target.options.dump = {};
  const std::lock_guard lock(ReplacedTimer::get().mutex);
  tuner.timer = ReplacedTimer::get().timer;
  return tuner;
}

void setTimer(Timer timer) {
  const std::lock_guard lock(ReplacedTimer::get().mutex);
  ReplacedTimer::get().timer.swap(timer);
}

void saveDecisions() { DecisionCache::saveShared(); }

}  // namespace braze
