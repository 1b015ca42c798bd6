#include "braze/scheduler/segmenter.h"

#include "braze/base/containers.h"
#include "braze/scheduler/grouping.h"

namespace braze {
namespace {

// How many earlier readers of a tensor each reader is offered to.
constexpr size_t kMostSiblings = 4;

// Picks the joins to try, and their order.
class Segmenter {
 public:
  Segmenter(const Fusion& fusion, const Target& target) : fusion_(fusion), grouping_(fusion, target) {}

  std::vector<SegmentedGroup> run() {
    grouping_.runAhead([&] {
      joinNarrowingCasts();
      // From the outputs backwards, so that pointwise work goes with what reads it and the fewest values are written.
      joinProducers(Joins::Pointwise);
    });
    // Before a matmul takes a reduction that would keep it from a chain.
    joinChains();
    joinProducers(Joins::MatmulsAndReductions);
    if (hasManySiblings()) {
      grouping_.runAhead([&] { joinSiblings(); });
    } else {
      joinSiblings();
    }
    // Work between two matmuls is cheaper after the first, so prologues come last.
    joinProducers(Joins::Prologues);
    return grouping_.collect();
  }

 private:
  // Each allows those before it too.
  enum class Joins : uint8_t { Pointwise, MatmulsAndReductions, Prologues };

  // A value that is cast down should cross a cut, if it must, in the narrow type.
  void joinNarrowingCasts() {
    for (int op = 0; op < std::ssize(ops_); ++op) {
      const Expr& expr = *ops_[op];
      const std::vector<TensorView*>& sources = grouping_.sourcesOfOp(op);
      const bool narrows = expr.is<CastOp>() && sizeOf(expr.output()->dtype()) < sizeOf(expr.input(0)->dtype());
      if (narrows && sources.size() == 1 && grouping_.writerOf(sources[0]) >= 0)
        grouping_.tryJoin(grouping_.writerOf(sources[0]), op);
    }
  }

  // The groups from the nearest matmuls before an operand up to the one that reads it, in their order.
  std::vector<int> chainBefore(TensorView* operand, int reader) {
    // Ops are numbered in their order, so one sweep backwards and one forwards do.
    std::set<int> before;
    for (const TensorView* source : sourcesOf({operand})) before.insert(grouping_.writerOf(source));
    for (auto op = before.rbegin(); op != before.rend() && before.size() <= Grouping::kMostOps; ++op) {
      if (*op < 0 || ops_[*op]->isMatmul()) continue;
      for (const TensorView* source : grouping_.sourcesOfOp(*op)) before.insert(grouping_.writerOf(source));
    }
    before.erase(-1);
    std::set<int> after;
    std::map<int, int> chain;
    for (const int op : before) {
      if (ops_[op]->isMatmul() ? ops_[op]->output()->numel() == operand->numel()
                               : anyOf(grouping_.sourcesOfOp(op), [&](const TensorView* source) {
                                   return after.contains(grouping_.writerOf(source));
                                 }))
        after.insert(op);
    }
    after.insert(reader);
    for (const int op : after) chain[grouping_.positionOf(grouping_.groupOf(op))] = grouping_.groupOf(op);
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
      if (const std::vector<int> chain = chainBefore(operand, reader); chain.size() > 1) grouping_.tryJoin(chain);
    }
  }

  // Whether a matmul in the reader's group would have to compute `tensor` for an operand.
  bool feedsMatmul(const TensorView* tensor, int reader) const {
    const Expr& expr = *ops_[reader];
    return expr.isMatmul() && contains(sourcesOf({expr.input(0), expr.input(1)}), tensor);
  }

  // A chain that had to write a mask for other layers could skip none of its tiles.
  bool isSharedMask(int writer, int reader) {
    const TensorView* tensor = ops_[writer]->output();
    const int group = grouping_.groupOf(reader);
    return grouping_.holdsReduction(group) &&
           (tensor->dtype() == DataType::Bool || tensor->numel() < ops_[reader]->output()->numel()) &&
           !grouping_.holdsReduction(grouping_.groupOf(writer)) && anyOf(grouping_.readersOf(tensor), [&](int other) {
             return grouping_.groupOf(other) != group && grouping_.holdsReduction(grouping_.groupOf(other));
           });
  }

  Joins kindOfJoin(int writer, int reader) {
    // A gather from no tensor only checks an index, which is better done before a chain than in its main loop.
    const bool checks = ops_[writer]->is<GatherOp>() && sourcesOf({ops_[writer]->input(0)}).empty();
    if (checks || isSharedMask(writer, reader) || feedsMatmul(ops_[writer]->output(), reader)) return Joins::Prologues;
    return grouping_.holdsMatmul(grouping_.groupOf(writer)) && grouping_.holdsReduction(grouping_.groupOf(reader))
               ? Joins::MatmulsAndReductions
               : Joins::Pointwise;
  }

  void joinProducers(Joins allowed) {
    for (int op = static_cast<int>(ops_.size()); op-- > 0;) {
      const TensorView* tensor = ops_[op]->output();
      for (const int reader : grouping_.readersOf(tensor)) {
        if (kindOfJoin(op, reader) <= allowed) grouping_.tryJoin(op, reader);
      }
    }
  }

  // Groups that read the same large tensor save a read by joining. Those that share only a small one gain nothing that
  // a shared launch does not give.
  void joinSiblings() {
    for (const TensorView* tensor : tensors()) {
      std::vector<int> earlier;
      for (const int reader : grouping_.readersOf(tensor)) {
        const Expr& expr = *ops_[reader];
        const int64_t largest = expr.is<ReductionOp>() ? expr.input(0)->numel() : expr.output()->numel();
        if (tensor->numel() == 1 || (!expr.isMatmul() && tensor->numel() * 4 < largest)) continue;
        const auto joins = [&](int other) {
          return grouping_.groupOf(other) == grouping_.groupOf(reader) ||
                 (areSiblings(other, reader) && grouping_.tryJoin(other, reader));
        };
        if (!std::any_of(earlier.rbegin(), earlier.rbegin() + std::min(std::ssize(earlier), ptrdiff_t{kMostSiblings}),
                         joins))
          earlier.push_back(reader);
      }
    }
  }

  // Whether the readers of one tensor lie in enough groups for running ahead to pay.
  bool hasManySiblings() {
    constexpr size_t kMany = 8;
    return anyOf(tensors(), [&](const TensorView* tensor) {
      if (grouping_.readersOf(tensor).size() < kMany) return false;
      std::set<int> groups;
      for (const int reader : grouping_.readersOf(tensor)) {
        if (!ops_[reader]->isMatmul()) groups.insert(grouping_.groupOf(reader));
      }
      return groups.size() >= kMany;
    });
  }

  std::vector<TensorView*> tensors() const {
    return concatenated(fusion_.inputs(), mapped(ops_, [](const Expr* op) { return op->output(); }));
  }

  // Matmuls share a read only with each other.
  bool areSiblings(int a, int b) const { return ops_[a]->isMatmul() == ops_[b]->isMatmul(); }

  const Fusion& fusion_;
  Grouping grouping_;
  const std::vector<Expr*>& ops_ = grouping_.ops();
};

}  // namespace

std::vector<SegmentedGroup> segmentFusion(const Fusion& fusion, const Target& target) {
  std::vector<SegmentedGroup> groups =
      target.op_by_op ? Grouping(fusion, target).collect() : Segmenter(fusion, target).run();
  std::vector<TensorView*> views;
  for (const Fusion::Output& output : fusion.outputs()) {
    if (baseOf(output.tensor)->isFusionInput()) views.push_back(output.tensor);
  }
  if (!views.empty()) groups.push_back({{{sourcesOf(views), views}, target}, SchedulerType::NoOp});
  return groups;
}

}  // namespace braze
