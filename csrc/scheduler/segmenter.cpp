#include "braze/scheduler/segmenter.h"

#include <iostream>
#include <unordered_map>

#include "braze/base/containers.h"
#include "braze/scheduler/cost.h"
#include "braze/scheduler/decision.h"
#include "braze/scheduler/group_graph.h"

namespace braze {
namespace {

// With more, a kernel takes too long to compile, and its arguments may not fit.
constexpr size_t kMostOps = 160;
// How many earlier readers of a tensor each reader is offered to.
constexpr size_t kMostSiblings = 4;

// Of the schedulers that a segment is meant for, the refusal that says most.
std::string mainRefusalOf(const Problem& problem, const Proposal& proposal) {
  SchedulerType meant = problem.segment.reductions().empty() ? SchedulerType::PointWise : SchedulerType::Normalization;
  if (!problem.segment.matmuls().empty()) {
    const bool chained =
        !problem.segment.reductions().empty() || (problem.hasSpace() && problem.space().stages.back().level > 0);
    meant = chained ? SchedulerType::Streaming : SchedulerType::Matmul;
  }
  const auto refusal = std::find_if(proposal.refusals.begin(), proposal.refusals.end(),
                                    [&](const auto& entry) { return entry.first == meant; });
  return format("{}: {}", meant, refusal->second);
}

// Every op that is not inlined starts as a group. Groups are then joined wherever a scheduler accepts the result and it
// is estimated to be no slower.
class Segmenter {
 public:
  Segmenter(const Fusion& fusion, const Target& target)
      : fusion_(fusion),
        target_(target),
        ops_(filter(fusion.exprs(), [](const Expr* expr) { return !expr->output()->storage.inlined; })),
        graph_(static_cast<int>(ops_.size())),
        tensors_(fusion.tensorCount()) {
    for (const Fusion::Output& output : fusion.outputs())
      tensors_[placementOf(output.tensor).value().base->id()].returned = true;
    for (int op = 0; op < std::ssize(ops_); ++op) {
      tensors_[ops_[op]->output()->id()].writer = op;
      sources_.push_back(sourcesOf(ops_[op]->inputs()));
      groups_.push_back({{op}});
      for (const TensorView* source : sources_[op]) {
        tensors_[source->id()].readers.push_back(op);
        if (writerOf(source) >= 0) graph_.addEdge(writerOf(source), op);
      }
    }
  }

  std::vector<SegmentedGroup> run() {
    // A value that is cast down should cross a cut, if it must, in the narrow type.
    for (int op = 0; op < std::ssize(ops_); ++op) {
      const Expr& expr = *ops_[op];
      const bool narrows = expr.is<CastOp>() && sizeOf(expr.output()->dtype()) < sizeOf(expr.input(0)->dtype());
      if (narrows && sources_[op].size() == 1 && writerOf(sources_[op][0]) >= 0) tryJoin(writerOf(sources_[op][0]), op);
    }
    // From the outputs backwards, so that pointwise work goes with what reads it and the fewest values are written.
    joinProducers(Joins::Pointwise);
    // Before a matmul takes a reduction that would keep it from a chain.
    joinChains();
    joinProducers(Joins::MatmulsAndReductions);
    joinSiblings();
    // Work between two matmuls is cheaper after the first, so prologues come last.
    joinProducers(Joins::Prologues);
    return collect();
  }

 private:
  // Each allows those before it too.
  enum class Joins : uint8_t { Pointwise, MatmulsAndReductions, Prologues };

  struct TensorRole {
    int writer = -1;
    std::vector<int> readers;
    bool returned = false;
  };
  struct Group {
    std::vector<int> ops;
    // Filled in on demand.
    std::optional<double> time;
    // Counts changes, so that a refusal is asked about again only after one.
    int version = 0;
    // For a chain, the two times that made it one segment.
    std::string estimates;
  };
  struct Refusal {
    std::pair<int, int> versions;
    std::string reason;
  };

  int writerOf(const TensorView* tensor) const { return tensors_[tensor->id()].writer; }

  Problem problemOf(std::vector<int> ops) const {
    std::sort(ops.begin(), ops.end());
    const auto inside = [&](int op) { return std::binary_search(ops.begin(), ops.end(), op); };
    std::vector<TensorView*> inputs;
    std::vector<TensorView*> outputs;
    for (const int op : ops) {
      for (TensorView* source : sources_[op]) {
        if (!inside(writerOf(source))) addUnique(inputs, source);
      }
      const TensorRole& role = tensors_[ops_[op]->output()->id()];
      if (role.returned || !allOf(role.readers, inside)) outputs.push_back(ops_[op]->output());
    }
    return {{std::move(inputs), std::move(outputs)}, target_};
  }

  double timeOfGroup(int group) {
    if (!groups_[group].time) {
      const Problem problem = problemOf(groups_[group].ops);
      groups_[group].time = timeOf(problem, proposeScheduler(problem).scheduler);
    }
    return *groups_[group].time;
  }

  template <typename Predicate>
  bool holdsAny(int group, Predicate predicate) const {
    return anyOf(groups_[group].ops, [&](int op) { return predicate(*ops_[op]); });
  }
  bool holdsMatmul(int group) const { return holdsAny(group, std::mem_fn(&Expr::isMatmul)); }
  bool holdsReduction(int group) const {
    return holdsAny(group, [](const Expr& expr) { return expr.is<ReductionOp>(); });
  }

  std::vector<int> opsOf(const std::vector<int>& groups) const {
    std::vector<int> ops;
    for (const int group : groups) append(ops, groups_[group].ops);
    return ops;
  }

  // Whether a path leaves the groups, which are in their order, and comes back.
  bool hasDetour(const std::vector<int>& groups) const {
    if (groups.size() == 2) return graph_.hasDetour(groups[0], groups[1]);
    std::set<int> seen(groups.begin(), groups.end());
    for (std::vector<int> pending = groups; !pending.empty();) {
      const int group = pending.back();
      pending.pop_back();
      for (const int producer : graph_.predecessorsOf(group)) {
        if (!contains(groups, group) && contains(groups, producer)) return true;
        if (graph_.positionOf(producer) > graph_.positionOf(groups[0]) && seen.insert(producer).second) pending.push_back(producer);
      }
    }
    return false;
  }

  struct Judgement {
    // The time of the groups as one segment, if they are to be joined.
    std::optional<double> time;
    std::string reason;
  };

  Judgement judge(const std::vector<int>& groups) {
    const std::vector<int> ops = opsOf(groups);
    const auto deviceOf = [&](int op) { return ops_[op]->output()->storage.device; };
    if (anyOf(groups, [&](int group) { return deviceOf(group) != deviceOf(groups[0]); }))
      return {{}, "they are on different devices"};
    if (ops.size() > kMostOps) return {{}, format("together they have more than {} ops", kMostOps)};
    if (hasDetour(groups)) return {{}, "another segment must run between them"};
    const Problem problem = problemOf(ops);
    const Proposal proposal = proposeScheduler(problem);
    if (!proposal.scheduler) return {{}, mainRefusalOf(problem, proposal)};
    const double together = timeOf(problem, proposal.scheduler);
    double apart = 0;
    for (const int group : groups) apart += timeOfGroup(group);
    if (together <= apart && proposal.scheduler != SchedulerType::Streaming) return {together};
    const std::string estimates = format("about {:.1f} us together, against {:.1f} us apart", together, apart);
    bool joins = together <= apart;
    const auto streams = [&](int group) { return !groups_[group].estimates.empty(); };
    if (target_.decide && proposal.scheduler == SchedulerType::Streaming && !anyOf(groups, streams)) {
      Decision decision{{"chain"}, problem.segment, eitherOf("fused", "apart", joins)};
      decision.cuts.resize(2);
      decision.cuts[joins ? 1 : 0] = mapped(groups, [&](int group) { return problemOf(groups_[group].ops).segment; });
      joins = decision.candidates[target_.decide(decision)] == "fused";
    }
    return joins ? Judgement{together, estimates} : Judgement{{}, "it would be slower: " + estimates};
  }

  // More than two groups must be in their order. The last names the result.
  bool tryJoin(const std::vector<int>& groups) {
    const int last = groups.back();
    const std::pair pair = std::minmax(groups[0], last);
    const std::pair versions(groups_[pair.first].version, groups_[pair.second].version);
    const auto earlier = refusals_.find(pair);
    if (earlier != refusals_.end() && earlier->second.versions == versions) return false;
    Judgement judgement = judge(groups);
    if (target_.options.has(DumpOption::SegmenterLogging)) {
      std::cout << format("segmenter: {}: {}\n",
                          join(groups, " and ", [&](int group) { return ops_[group]->output()->name(); }),
                          judgement.time ? "joined" : judgement.reason);
    }
    if (!judgement.time) {
      refusals_[pair] = {versions, std::move(judgement.reason)};
      return false;
    }
    // What a later prologue or epilogue adds says less than what made the chain.
    for (const int group : groups) {
      if (!groups_[group].estimates.empty()) judgement.reason = groups_[group].estimates;
    }
    groups_[last] = {opsOf(groups), judgement.time, groups_[last].version + 1, std::move(judgement.reason)};
    for (size_t i = 1; i < groups.size(); ++i) graph_.merge(groups[i], groups[i - 1]);
    return true;
  }

  bool tryJoin(int first_op, int second_op) {
    const int a = graph_.groupOf(first_op);
    const int b = graph_.groupOf(second_op);
    return a != b && tryJoin({std::min(a, b), std::max(a, b)});
  }

  // The groups from the nearest matmuls before an operand up to the one that reads it, in their order.
  std::vector<int> chainBefore(TensorView* operand, int reader) {
    // Ops are numbered in their order, so one sweep backwards and one forwards do.
    std::set<int> before;
    for (const TensorView* source : sourcesOf({operand})) before.insert(writerOf(source));
    for (auto op = before.rbegin(); op != before.rend() && before.size() <= kMostOps; ++op) {
      if (*op < 0 || ops_[*op]->isMatmul()) continue;
      for (const TensorView* source : sources_[*op]) before.insert(writerOf(source));
    }
    before.erase(-1);
    std::set<int> after;
    std::map<int, int> chain;
    for (const int op : before) {
      if (ops_[op]->isMatmul() ? ops_[op]->output()->numel() == operand->numel()
                               : anyOf(sources_[op], [&](const TensorView* source) { return after.contains(writerOf(source)); }))
        after.insert(op);
    }
    after.insert(reader);
    for (const int op : after) chain[graph_.positionOf(graph_.groupOf(op))] = graph_.groupOf(op);
    return mapped(chain, [](const auto& entry) { return entry.second; });
  }

  // No part of a chain need be a segment by itself, so it is joined at once. The largest products have most to gain.
  void joinChains() {
    std::vector<std::pair<TensorView*, int>> operands;
    for (int op = 0; op < std::ssize(ops_); ++op) {
      for (size_t side = 0; side < 2 && ops_[op]->isMatmul(); ++side) operands.emplace_back(ops_[op]->input(side), op);
    }
    std::stable_sort(operands.begin(), operands.end(),
                     [](const auto& a, const auto& b) { return a.first->numel() > b.first->numel(); });
    for (const auto& [operand, reader] : operands) {
      if (const std::vector<int> chain = chainBefore(operand, reader); chain.size() > 1) tryJoin(chain);
    }
  }

  // Whether a matmul in the reader's group would have to compute `tensor` for an operand.
  bool feedsMatmul(const TensorView* tensor, int reader) const {
    const Expr& expr = *ops_[reader];
    return expr.isMatmul() && contains(sourcesOf({expr.input(0), expr.input(1)}), tensor);
  }

  Joins kindOfJoin(int writer, int reader) {
    // A gather from no tensor only checks an index, which is better done before a chain than in its main loop.
    const bool checks = ops_[writer]->is<GatherOp>() && sourcesOf({ops_[writer]->input(0)}).empty();
    if (checks || feedsMatmul(ops_[writer]->output(), reader)) return Joins::Prologues;
    return holdsMatmul(graph_.groupOf(writer)) && holdsReduction(graph_.groupOf(reader)) ? Joins::MatmulsAndReductions
                                                                                         : Joins::Pointwise;
  }

  void joinProducers(Joins allowed) {
    for (int op = static_cast<int>(ops_.size()); op-- > 0;) {
      const TensorView* tensor = ops_[op]->output();
      for (const int reader : tensors_[tensor->id()].readers) {
        if (kindOfJoin(op, reader) <= allowed) tryJoin(op, reader);
      }
    }
  }

  // Groups that read the same large tensor save a read by joining. Those that share only a small one gain nothing that
  // a shared launch does not give.
  void joinSiblings() {
    for (const TensorView* tensor :
         concatenated(fusion_.inputs(), mapped(ops_, [](const Expr* op) { return op->output(); }))) {
      std::vector<int> earlier;
      for (const int reader : tensors_[tensor->id()].readers) {
        const Expr& expr = *ops_[reader];
        const int64_t largest = expr.is<ReductionOp>() ? expr.input(0)->numel() : expr.output()->numel();
        if (tensor->numel() == 1 || (!expr.isMatmul() && tensor->numel() * 4 < largest)) continue;
        const auto joins = [&](int other) {
          return graph_.groupOf(other) == graph_.groupOf(reader) ||
                 (areSiblings(other, reader) && tryJoin(other, reader));
        };
        if (!std::any_of(earlier.rbegin(), earlier.rbegin() + std::min(std::ssize(earlier), ptrdiff_t{kMostSiblings}),
                         joins))
          earlier.push_back(reader);
      }
    }
  }

  // Matmuls share a read only with each other.
  bool areSiblings(int a, int b) const { return ops_[a]->isMatmul() == ops_[b]->isMatmul(); }

  SegmentedGroup finish(Problem problem) const {
    const Proposal proposal = proposeScheduler(problem);
    BRAZE_CHECK(proposal.scheduler, "{}: no scheduler accepts {}. {}.", nameOf(problem.segment.exprs.back()->op()),
                problem.segment.outputs[0],
                join(filter(proposal.refusals,
                            [](const auto& entry) {
                              return entry.first == SchedulerType::Matmul || entry.first == SchedulerType::ExprEval;
                            }),
                     "; ", [](const auto& entry) {
                       return format("The {} scheduler refused: {}", entry.first, entry.second);
                     }));
    for (const TensorView* input : problem.segment.inputs) {
      BRAZE_CHECK(
          input->storage.device == problem.segment.device() || (!input->storage.device.isCuda() && input->numel() == 1),
          "{} is needed on both {} and {}; name a device for the op that it comes from", input, input->storage.device,
          problem.segment.device());
    }
    return {std::move(problem), *proposal.scheduler};
  }

  std::vector<SegmentedGroup> collect() {
    std::vector<int> order;
    for (int op = 0; op < std::ssize(ops_); ++op) {
      if (graph_.groupOf(op) == op) order.push_back(op);
    }
    std::sort(order.begin(), order.end(), [&](int a, int b) { return graph_.positionOf(a) < graph_.positionOf(b); });
    std::vector<SegmentedGroup> result;
    std::unordered_map<int, int> places;
    for (const int group : order) {
      places[group] = static_cast<int>(result.size());
      result.push_back(finish(problemOf(groups_[group].ops)));
      result.back().estimates = groups_[group].estimates;
      for (const int producer : graph_.predecessorsOf(group)) result.back().producers.push_back(places.at(producer));
    }
    for (const auto& [pair, refusal] : refusals_) {
      const auto [a, b] = pair;
      if (graph_.groupOf(a) != a || graph_.groupOf(b) != b) continue;
      const auto [earlier, later] = std::minmax(places[a], places[b]);
      result[later].refusals.push_back(format("with segment {}: {}", earlier, refusal.reason));
    }
    addViewsOfInputs(result);
    return result;
  }

  void addViewsOfInputs(std::vector<SegmentedGroup>& result) const {
    std::vector<TensorView*> views;
    for (const Fusion::Output& output : fusion_.outputs()) {
      if (placementOf(output.tensor).value().base->isFusionInput()) views.push_back(output.tensor);
    }
    if (!views.empty()) result.push_back({{{sourcesOf(views), views}, target_}, SchedulerType::NoOp});
  }

  const Fusion& fusion_;
  const Target& target_;
  std::vector<Expr*> ops_;
  GroupGraph graph_;
  std::vector<TensorRole> tensors_;
  // By op; a group is named by one of its ops.
  std::vector<std::vector<TensorView*>> sources_;
  std::vector<Group> groups_;
  std::map<std::pair<int, int>, Refusal> refusals_;
};

}  // namespace

std::vector<SegmentedGroup> segmentFusion(const Fusion& fusion, const Target& target) {
  return Segmenter(fusion, target).run();
}

}  // namespace braze
