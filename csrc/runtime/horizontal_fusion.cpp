#include "braze/runtime/horizontal_fusion.h"

#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "braze/base/containers.h"
#include "braze/base/format.h"
#include "braze/codegen/printer.h"
#include "braze/scheduler/decision.h"

namespace braze {
namespace {

// CUDA allows 32764 bytes of arguments.
constexpr size_t kMostArgumentBytes = 32000;
// Each distinct body adds to the time to compile.
constexpr size_t kMostBodies = 12;
// How many ready launches are looked at for one group.
constexpr size_t kMostCandidates = 1024;

struct Member {
  const kir::Kernel* kernel = nullptr;
  std::string_view body;
  size_t argument_bytes = 0;
  int64_t bytes_written = 0;
  // All its blocks are resident at once even at a heavy neighbour's occupancy, so that costs it nothing.
  bool small = false;
};

Member memberOf(const Launch& launch, const Target& target) {
  const auto* single = std::get_if<KernelLaunch>(&launch.work);
  if (single == nullptr) return {};
  const kir::Kernel& kernel = single->members[0];
  Member member{&kernel, launch.body, 8};
  for (const kir::Argument& argument : kernel.arguments)
    member.argument_bytes += std::holds_alternative<kir::Argument::Divisor>(argument.source) ? 16 : 8;
  for (const TensorView* tensor : launch.writes) member.bytes_written += tensor->bytes();
  member.small = kernel.launch.blocks <= 2 * int64_t{target.describe(kernel.device).processors} &&
                 (!kernel.device.isCuda() || kernel.launch.shared_bytes <= 16384);
  return member;
}

class Group {
 public:
  explicit Group(const Member& first) : first_(first) { add(first); }

  bool accepts(const Member& member) const {
    // Running a large kernel early would only hold its outputs for longer.
    constexpr int64_t kMostBytes = int64_t{64} << 20;
    if (member.kernel == nullptr || member.kernel->device != first_.kernel->device) return false;
    for (const Member* each : {&first_, &member}) {
      if (!each->kernel->main_loop.empty() || each->kernel->launch.cluster > 1 || each->bytes_written > kMostBytes)
        return false;
    }
    if (member.kernel->launch.threads != first_.kernel->launch.threads ||
        argument_bytes_ + member.argument_bytes > kMostArgumentBytes)
      return false;
    if (blocks_ + member.kernel->launch.blocks > INT32_MAX) return false;
    if (bodies_.contains(member.body)) return member.small || bodies_.size() == 1;
    return member.small && all_small_ && bodies_.size() < kMostBodies;
  }

  void add(const Member& member) {
    bodies_.insert(member.body);
    argument_bytes_ += member.argument_bytes;
    all_small_ &= member.small;
    if (member.kernel != nullptr) blocks_ += member.kernel->launch.blocks;
  }

 private:
  const Member& first_;
  std::set<std::string_view> bodies_;
  size_t argument_bytes_ = 0;
  int64_t blocks_ = 0;
  bool all_small_ = true;
};

// For each launch, the later ones that must wait for it.
std::vector<std::set<int>> findFollowers(const std::vector<Launch>& launches,
                                         const std::function<int(const TensorView*)>& memoryOf) {
  // The last writer, and those that have read since.
  std::unordered_map<int, std::pair<std::optional<int>, std::vector<int>>> histories;
  std::vector<std::set<int>> followers(launches.size());
  for (int launch = 0; launch < std::ssize(launches); ++launch) {
    for (const TensorView* tensor : launches[launch].reads) {
      auto& [writer, readers] = histories[memoryOf(tensor)];
      if (writer) followers[*writer].insert(launch);
      readers.push_back(launch);
    }
    for (const TensorView* tensor : launches[launch].writes) {
      auto& [writer, readers] = histories[memoryOf(tensor)];
      if (writer) readers.push_back(*writer);
      for (const int earlier : std::exchange(readers, {})) {
        if (earlier != launch) followers[earlier].insert(launch);
      }
      writer = launch;
    }
  }
  return followers;
}

Launch joinLaunches(std::vector<int> chosen, std::vector<Launch>& launches, const std::vector<Member>& members) {
  if (members[chosen[0]].kernel == nullptr) return std::move(launches[chosen[0]]);
  std::stable_sort(chosen.begin(), chosen.end(), [&](int a, int b) { return members[a].body < members[b].body; });
  const kir::Kernel& first = *members[chosen[0]].kernel;
  KernelLaunch shared{chosen.size() == 1 ? first.name : format("horizontal_{}_kernels", chosen.size()), "",
                      first.device, first.launch};
  shared.shape.blocks = 0;
  std::vector<KernelRun> runs;
  for (const int index : chosen) {
    const Member& member = members[index];
    if (!runs.empty() && runs.back().body == member.body) {
      ++runs.back().count;
    } else {
      runs.push_back({member.kernel, member.body});
    }
    shared.shape.blocks += member.kernel->launch.blocks;
    shared.shape.shared_bytes = std::max(shared.shape.shared_bytes, member.kernel->launch.shared_bytes);
  }
  shared.source = printSource(shared.name, runs);
  Launch joined;
  for (const int index : chosen) {
    shared.members.push_back(std::move(std::get<KernelLaunch>(launches[index].work).members[0]));
    append(joined.reads, launches[index].reads);
    append(joined.writes, launches[index].writes);
    append(joined.segments, launches[index].segments);
  }
  joined.work = std::move(shared);
  return joined;
}

// What can be told before it has a schedule. Group::accepts has the last word.
bool mayShareALaunch(const SegmentedGroup& group) {
  return group.scheduler != SchedulerType::NoOp && group.problem.device.compiles &&
         group.problem.segment.matmuls().empty();
}

// Whether two segments that could share a launch do not depend on each other.
bool hasIndependentKernels(const std::vector<SegmentedGroup>& groups) {
  // Counts those segments, and notes for each tensor the latest of them that it needs.
  int count = 0;
  std::map<const TensorView*, int> needs;
  for (const SegmentedGroup& group : groups) {
    const Segment& segment = group.problem.segment;
    int latest = 0;
    for (const TensorView* input : segment.inputs) latest = std::max(latest, needs[input]);
    if (mayShareALaunch(group)) {
      if (latest < count) return true;
      latest = ++count;
    }
    for (const TensorView* output : segment.outputs) needs[output] = latest;
  }
  return false;
}

}  // namespace

// One decision serves the whole fusion: which kernels can share a launch changes with the sizes, and a key must not.
bool chooseGrouping(const Fusion& fusion, const std::vector<SegmentedGroup>& groups, const Target& target) {
  if (target.options.has(DisableOption::HorizontalFusion)) return false;
  if (!target.decide || !hasIndependentKernels(groups)) return true;
  std::vector<Segment> cut;
  for (const SegmentedGroup& group : groups) {
    if (group.scheduler != SchedulerType::NoOp) cut.push_back(group.problem.segment);
  }
  std::vector<TensorView*> outputs;
  for (const Fusion::Output& output : fusion.outputs()) {
    TensorView* base = baseOf(output.tensor);
    if (!base->isFusionInput() && base->numel() > 0) addUnique(outputs, base);
  }
  const Segment whole(fusion.inputs(), std::move(outputs));
  return target.decide({{"group"}, whole, {"grouped", "apart"}, "", {cut, cut}}) == 0;
}

// Segments that are equally far from the inputs are ready together, and so share a launch.
void markLoneKernels(std::vector<SegmentedGroup>& groups) {
  constexpr int kMany = 4;
  std::vector<int> depths;
  std::vector<int> counts(groups.size() + 1);
  for (const SegmentedGroup& group : groups) {
    int depth = 0;
    for (const int producer : group.producers) depth = std::max(depth, depths[producer] + 1);
    counts[depths.emplace_back(depth)] += mayShareALaunch(group) ? 1 : 0;
  }
  for (size_t i = 0; i < groups.size(); ++i) groups[i].problem.alone = counts[depths[i]] < kMany;
}

std::vector<Launch> groupLaunches(std::vector<Launch> launches, const std::function<int(const TensorView*)>& memoryOf,
                                  bool shares, const Target& target) {
  const std::vector<Member> members = mapped(launches, [&](const Launch& launch) { return memberOf(launch, target); });
  const std::vector<std::set<int>> followers = findFollowers(launches, memoryOf);
  std::vector<int> waits(launches.size());
  for (const std::set<int>& later : followers) {
    for (const int launch : later) ++waits[launch];
  }
  std::set<int> ready;
  for (int launch = 0; launch < std::ssize(launches); ++launch) {
    if (waits[launch] == 0) ready.insert(launch);
  }
  std::vector<Launch> grouped;
  while (!ready.empty()) {
    std::vector<int> chosen{*ready.begin()};
    Group group(members[chosen[0]]);
    size_t looks = members[chosen[0]].kernel == nullptr || !shares ? 0 : kMostCandidates;
    for (auto other = std::next(ready.begin()); other != ready.end() && looks > 0; ++other, --looks) {
      if (!group.accepts(members[*other])) continue;
      group.add(members[*other]);
      chosen.push_back(*other);
    }
    for (const int launch : chosen) {
      ready.erase(launch);
      for (const int follower : followers[launch]) {
        if (--waits[follower] == 0) ready.insert(follower);
      }
    }
    grouped.push_back(joinLaunches(std::move(chosen), launches, members));
  }
  return grouped;
}

}  // namespace braze
