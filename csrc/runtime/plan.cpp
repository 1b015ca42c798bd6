#include "braze/runtime/plan.h"

#include <iostream>
#include <utility>

#include "braze/base/containers.h"
#include "braze/codegen/printer.h"
#include "braze/ir/printer.h"
#include "braze/lower/lower.h"
#include "braze/passes/passes.h"
#include "braze/runtime/horizontal_fusion.h"
#include "braze/runtime/reference_fusions.h"
#include "braze/runtime/updates.h"
#include "braze/scheduler/cost.h"
#include "braze/scheduler/segmenter.h"

namespace braze {
namespace {

constexpr bool kIsDebugBuild = BRAZE_DEBUG_BUILD;

// Scalars and constants are left out: they say nothing about what a segment does.
std::vector<std::string> opNamesOf(const Segment& segment) {
  return mapped(filter(segment.exprs, [](const Expr* expr) { return !expr->output()->isScalar(); }),
                [](const Expr* expr) { return std::string(nameOf(expr->op())); });
}

// The scheduler and the most telling ops: what a profiler shows.
std::string kernelNameOf(SchedulerType scheduler, const Segment& segment) {
  constexpr size_t kMostOps = 4;
  std::vector<std::string_view> names;
  for (const bool telling : {true, false}) {
    for (const Expr* expr : segment.exprs) {
      const auto* op = expr->as<ElementwiseOp>();
      const bool tells = op != nullptr ? infoOf(op->kind).has(kCostly)
                                       : expr->is<ReductionOp, CumSumOp, LinearOp, GatherOp, PadOp, CatOp, RandomOp>();
      if (names.size() < kMostOps && !expr->output()->isScalar() && (telling ? tells : op != nullptr))
        addUnique(names, nameOf(expr->op()));
    }
  }
  return format("braze_{}{}{}", scheduler, names.empty() ? "" : "_", join(names, "_"));
}

class Planner {
 public:
  Planner(std::unique_ptr<Fusion> fusion, const std::vector<InputDescription>& inputs, const Target& target)
      : plan_{std::move(fusion)}, target_(target) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].overlaps) overlapping_.insert(plan_.fusion->inputs()[i]);
    }
  }

  Plan run(std::vector<SegmentedGroup> groups) {
    Updates updates = placeUpdates(*plan_.fusion, groups, overlapping_, target_);
    plan_.in_place = std::move(updates.in_place);
    if (target_.options.has(EnableOption::Verify)) prepareVerifications(groups);
    const bool shares_launches = chooseGrouping(*plan_.fusion, groups, target_);
    if (!target_.options.has(DisableOption::NarrowKernels)) markLoneKernels(groups);
    // Each is freed once it is planned, so that a large fusion works in memory that is still in the cache.
    for (SegmentedGroup& group : groups) addSegment(SegmentedGroup(std::move(group)));
    for (const auto& [tensor, updated] : updates.late) addWriteBack(tensor, updated);
    plan_.launches = groupLaunches(
        std::move(plan_.launches), [&](const TensorView* tensor) { return memoryOf(tensor); }, shares_launches,
        target_);
    if (!verifications_.empty()) addVerifications();
    if (kIsDebugBuild || target_.options.has(EnableOption::KernelDebug)) boundWaits();
    assertReadsFollowWrites();
    for (const Launch& launch : plan_.launches) {
      if (std::holds_alternative<Allocation>(launch.work) || launch.segments.empty()) continue;
      for (const int segment : launch.segments) {
        plan_.report.segments[segment].launches.push_back(plan_.report.launches);
        if (const auto* kernel = std::get_if<KernelLaunch>(&launch.work))
          plan_.report.segments[segment].kernels.push_back(kernel->source);
      }
      ++plan_.report.launches;
    }
    return std::move(plan_);
  }

 private:
  // Before they are scheduled, which rewrites them.
  void prepareVerifications(const std::vector<SegmentedGroup>& groups) {
    for (int i = 0; i < std::ssize(groups); ++i) {
      const Segment& segment = groups[i].problem.segment;
      if (groups[i].scheduler == SchedulerType::NoOp || !groups[i].problem.device.compiles ||
          segment.outputs[0]->isScalar())
        continue;
      verifications_[i] = {"", segment.device(), standaloneCopyOf(segment), segment.inputs, segment.outputs, target_};
    }
  }

  // The segments' own launches stay as they are. A check reads an input that the call updates from a copy.
  void addVerifications() {
    std::map<int, size_t> last_launches;
    for (size_t i = 0; i < plan_.launches.size(); ++i) {
      for (const int segment : plan_.launches[i].segments) last_launches[segment] = i;
    }
    std::vector<Launch> own = std::exchange(plan_.launches, {});
    std::map<const TensorView*, TensorView*> copies;
    for (const auto& [tensor, input] : plan_.in_place) {
      if (input->numel() > 0 && !copies.contains(input)) copies[input] = addSnapshot(input);
    }
    for (size_t i = 0; i < own.size(); ++i) {
      const std::vector<int> segments = own[i].segments;
      plan_.launches.push_back(std::move(own[i]));
      for (const int segment : segments) {
        auto check =
            last_launches[segment] == i ? verifications_.extract(segment) : decltype(verifications_)::node_type();
        if (check.empty()) continue;
        Verification& verification = check.mapped();
        const SegmentReport& report = plan_.report.segments[segment];
        verification.name =
            format("segment {} ({}: {}; {})", segment, report.scheduler, join(report.ops), report.parameters);
        for (TensorView*& input : verification.inputs) input = copies.contains(input) ? copies[input] : input;
        plan_.launches.push_back({verification, concatenated(verification.inputs, verification.outputs)});
      }
    }
  }

  TensorView* addSnapshot(TensorView* input) {
    Schedule schedule;
    const Strides strides = denseStrides(input->shape(), memoryOrder(input->shape(), input->storage.strides));
    TensorView* copy = scheduleCopy(input, {input->storage.device, strides}, target_, schedule);
    const SegmentReport report{SchedulerType::PointWise, input->storage.device, {"set"}};
    const auto memory = [](const TensorView* tensor) { return tensor->id(); };
    append(plan_.launches, groupLaunches(launchesOf(schedule, "braze_snapshot", report), memory, false, target_));
    return copy;
  }

  void boundWaits() {
    for (Launch& launch : plan_.launches) {
      if (auto* kernel = std::get_if<KernelLaunch>(&launch.work); kernel != nullptr && kernel->device.isCuda())
        kernel->source.insert(0, "#define BRAZE_KERNEL_DEBUG\n");
    }
  }

  void assertReadsFollowWrites() const {
    std::vector<bool> written(plan_.fusion->tensorCount());
    for (const Launch& launch : plan_.launches) {
      for (const TensorView* tensor : launch.writes) written[tensor->id()] = true;
      for (const TensorView* tensor : launch.reads)
        BRAZE_ASSERT(written[tensor->id()] || tensor->isFusionInput(), "segments {} read {}, which nothing has written",
                     launch.segments, tensor);
    }
  }

  int memoryOf(const TensorView* tensor) const {
    if (const auto input = plan_.in_place.find(tensor); input != plan_.in_place.end()) tensor = input->second;
    return overlapping_.contains(tensor) ? -1 : tensor->id();
  }

  void addSegment(const SegmentedGroup& group) {
    const Problem& problem = group.problem;
    const SchedulerType scheduler = chooseLibraryOrOurs(problem, group.scheduler);
    SegmentReport report{scheduler, problem.segment.device(), opNamesOf(problem.segment)};
    report.bytes = bytesOf(problem);
    report.flops = flopsOf(problem);
    report.producers = group.producers;
    report.refusals = group.refusals;
    if (target_.options.has(DumpOption::SegmentedFusion)) {
      std::cout << format("segment {}: {} on {}\n  {}\n", plan_.report.segments.size(), scheduler, report.device,
                          join(problem.segment.exprs, "\n  "));
    }
    const std::string name = kernelNameOf(scheduler, problem.segment);
    addSchedule(schedule(scheduler, problem), name, std::move(report));
    if (!group.estimates.empty()) plan_.report.segments.back().parameters += "; " + group.estimates;
  }

  void addWriteBack(TensorView* temporary, TensorView* input) {
    Schedule schedule{"writes an output back into its input"};
    plan_.in_place[scheduleCopy(temporary, input->storage, target_, schedule)] = input;
    SegmentReport report{SchedulerType::PointWise, input->storage.device, {"set"}};
    report.bytes = 2 * input->bytes();
    report.refusals = {"with its producer: the input's old values are needed until every other segment has run"};
    addSchedule(std::move(schedule), "braze_write_back", std::move(report));
  }

  void addSchedule(Schedule schedule, const std::string& name, SegmentReport report) {
    report.parameters = schedule.parameters;
    if (target_.options.has(DumpOption::SchedulerParams))
      std::cout << format("segment {}: {}: {}\n", plan_.report.segments.size(), report.scheduler, report.parameters);
    for (Launch& launch : launchesOf(schedule, name, report)) {
      launch.segments = {static_cast<int>(plan_.report.segments.size())};
      plan_.launches.push_back(std::move(launch));
    }
    plan_.report.segments.push_back(std::move(report));
  }

  std::vector<Launch> launchesOf(Schedule& schedule, const std::string& name, const SegmentReport& report) const {
    std::vector<Launch> launches;
    for (size_t i = 0; i < schedule.steps.size(); ++i) {
      const auto generated = [&](auto& kernel) {
        return launchOf(lower(kernel, report.device),
                        schedule.steps.size() == 1 ? name : format("{}_step{}", name, i + 1), report);
      };
      launches.push_back(
          std::visit(Overloaded{generated,
                                [](LibraryCall& call) {
                                  std::vector<TensorView*> reads{call.a.base, call.b.base};
                                  if (call.bias) reads.push_back(call.bias->base);
                                  return Launch{call, reads, {call.output}};
                                },
                                [](Evaluation& evaluation) {
                                  return Launch{evaluation, evaluation.segment.inputs, evaluation.segment.outputs};
                                },
                                [](Allocation& allocation) {
                                  return Launch{allocation, {}, allocation.outputs};
                                }},
                     schedule.steps[i]));
    }
    return launches;
  }

  Launch launchOf(kir::Kernel kernel, std::string name, const SegmentReport& report) const {
    kernel.name = std::move(name);
    BRAZE_ASSERT(!report.device.isCuda() ||
                     kernel.launch.shared_bytes <= target_.describe(report.device).shared_memory_per_block,
                 "{} needs {} bytes of shared memory, more than {} has", kernel.name, kernel.launch.shared_bytes,
                 report.device);
    kernel.summary = {format("{}: {}", report.scheduler, join(report.ops)), report.parameters};
    Launch launch{.body = printBody(kernel)};
    kernel.functions.clear();
    if (target_.options.has(DumpOption::KernelIr)) std::cout << format("{} {{\n{}}}\n", kernel.name, launch.body);
    for (const kir::TensorMapArgument& map : kernel.tensor_maps)
      (map.written ? launch.writes : launch.reads).push_back(map.tensor);
    for (const kir::Argument& argument : kernel.arguments) {
      if (const auto* pointer = std::get_if<kir::Argument::Pointer>(&argument.source))
        (pointer->written ? launch.writes : launch.reads).push_back(pointer->tensor);
      if (const auto* value = std::get_if<kir::Argument::HostValue>(&argument.source))
        launch.reads.push_back(value->tensor);
    }
    std::get<KernelLaunch>(launch.work).members.push_back(std::move(kernel));
    return launch;
  }

  Plan plan_;
  const Target& target_;
  std::set<const TensorView*> overlapping_;
  // By segment.
  std::map<int, Verification> verifications_;
};

// Beside a GPU, a few CPU scalars are not worth starting the C++ compiler for.
Target withoutNeedlessCompiler(Target target, const Fusion& fusion) {
  const auto tensors =
      concatenated(fusion.inputs(), mapped(fusion.exprs(), [](const Expr* expr) { return expr->output(); }));
  const bool has_gpu = anyOf(tensors, [](const TensorView* tensor) { return tensor->storage.device.isCuda(); });
  if (has_gpu && allOf(tensors, [](const TensorView* tensor) {
        return tensor->storage.device.isCuda() || tensor->numel() <= 1;
      })) {
    target.describe = [describe = target.describe](Device device) {
      return device.isCuda() ? describe(device) : DeviceInfo{.compiles = false};
    };
  }
  return target;
}

}  // namespace

std::vector<const KernelLaunch*> Plan::kernels() const {
  std::vector<const KernelLaunch*> generated;
  for (const Launch& launch : launches) {
    if (const auto* kernel = std::get_if<KernelLaunch>(&launch.work)) generated.push_back(kernel);
  }
  return generated;
}

Plan makePlan(const Fusion& fusion, const Signature& signature, const Target& given) {
  if (given.options.has(DumpOption::PythonDefinition)) std::cout << pythonDefinitionOf(fusion);
  if (given.options.has(DumpOption::FusionIr)) std::cout << toString(fusion);
  std::unique_ptr<Fusion> concrete = concretize(fusion, signature.inputs, signature.default_device);
  const Target target = withoutNeedlessCompiler(given, *concrete);
  runPasses(*concrete, target);
  std::vector<SegmentedGroup> groups = segmentFusion(*concrete, target);
  Plan plan = Planner(std::move(concrete), signature.inputs, target).run(std::move(groups));
  if (target.options.has(DumpOption::CudaKernel)) {
    for (const KernelLaunch* kernel : plan.kernels()) std::cout << kernel->source;
  }
  std::cout.flush();
  return plan;
}

Plan planSegments(std::unique_ptr<Fusion> concrete, const std::vector<Segment>& segments, const Target& given) {
  Target target = withoutNeedlessCompiler(given, *concrete);
  target.options.enable.unset(EnableOption::Verify);
  return Planner(std::move(concrete), {}, target).run(mapped(segments, [&](const Segment& segment) {
    Problem problem(segment, target);
    const SchedulerType scheduler = proposeScheduler(problem).scheduler.value();
    return SegmentedGroup{std::move(problem), scheduler};
  }));
}

}  // namespace braze
