// Finds the part of a chain's rows that a causal or sliding mask leaves, from the comparisons of indices behind it.
#include <cmath>

#include "braze/analysis/chain.h"
#include "braze/base/containers.h"

namespace braze {
namespace {

// Holds every point where a use has a wanted value, and may hold more.
struct Region {
  struct Comparison {
    int use;
    bool value;
    // It has that value exactly where all of these are 0 or more.
    std::vector<Index> bounds;
  };
  bool empty = false;
  std::vector<Comparison> comparisons;
};

Region intersection(const Region& a, const Region& b) {
  return {a.empty || b.empty, concatenated(a.comparisons, b.comparisons)};
}

class RegionFinder {
 public:
  using Wanted = std::function<bool(double)>;

  explicit RegionFinder(const IterationSpace& space) : space_(space) {}

  // Where a use is not the `absorbing` value, which is 0 or minus infinity.
  Region whereNot(int id, double absorbing) {
    id = space_.beneathViews(id);
    const auto both = [&] {
      return intersection(whereNot(operand(id, 0), absorbing), whereNot(operand(id, 1), absorbing));
    };
    if (!spend()) return {};
    if (computes(id, absorbing == 0 ? ElementwiseKind::mul : ElementwiseKind::add)) return both();
    for (const int side : {0, 1}) {
      if (computes(id, ElementwiseKind::mul) && space_.constantOf(operand(id, side)) > 0)
        return whereNot(operand(id, 1 - side), absorbing);
    }
    const Expr* expr = space_.computationOf(id);
    if (expr != nullptr && expr->is<CastOp>() && isFloating(expr->input(0)->dtype()) &&
        isFloating(expr->output()->dtype()))
      return whereNot(operand(id, 0), absorbing);
    if (expr != nullptr && expr->is<WhereOp>())
      return chosen(id, whereNot(operand(id, 1), absorbing), whereNot(operand(id, 2), absorbing));
    return where(id, [=](double value) { return value != absorbing; });
  }

 private:
  int operand(int id, int position) const { return space_.beneathViews(space_.uses[id].operands[position].use); }
  bool computes(int id, ElementwiseKind kind) const {
    return space_.computationOf(id) != nullptr && space_.computationOf(id)->is(kind);
  }
  // The walk has no memory, so a graph that forks and joins again must not make it endless.
  bool spend() { return --steps_left_ > 0; }

  Region chosen(int id, const Region& if_true, const Region& if_false) {
    if (!if_true.empty && !if_false.empty) return {};
    return intersection(whereIs(operand(id, 0), if_false.empty), if_false.empty ? if_true : if_false);
  }

  Region whereIs(int id, bool truth) {
    return where(id, [=](double value) { return (value != 0) == truth; });
  }

  Region where(int id, const Wanted& wanted) {
    if (const std::optional<double> constant = space_.constantOf(id)) return {!wanted(*constant)};
    const Expr* expr = space_.computationOf(id);
    if (expr == nullptr || !spend()) return {};
    const DataType dtype = expr->output()->dtype();
    if (expr->is<CastOp>())
      return where(operand(id, 0), [&](double value) { return wanted(Scalar(value).castTo(dtype).as<double>()); });
    if (expr->is<WhereOp>()) return chosen(id, where(operand(id, 1), wanted), where(operand(id, 2), wanted));
    if (dtype != DataType::Bool || !expr->is<ElementwiseOp>() || wanted(0) == wanted(1)) return {};
    return whereHolds(id, expr->as<ElementwiseOp>()->kind, wanted(1));
  }

  Region whereHolds(int id, ElementwiseKind kind, bool truth) {
    using enum ElementwiseKind;
    if (kind == logical_not || kind == bitwise_not) return whereIs(operand(id, 0), !truth);
    if (truth ? kind == logical_and || kind == bitwise_and : kind == logical_or || kind == bitwise_or)
      return intersection(whereIs(operand(id, 0), truth), whereIs(operand(id, 1), truth));
    if (kind == eq || kind == ne) {
      const std::optional<double> other = space_.constantOf(operand(id, 1));
      if (!other) return {};
      return where(operand(id, 0), [&](double value) { return (value == *other) == (truth == (kind == eq)); });
    }
    if (kind != ge && kind != gt && kind != le && kind != lt) return {};
    const int smaller = (kind == le || kind == lt) == truth ? 0 : 1;
    const int64_t gap = (kind == gt || kind == lt) == truth ? 1 : 0;
    const bool distance = computes(operand(id, smaller), abs);
    const std::optional<Index> low = indexOf(distance ? operand(operand(id, smaller), 0) : operand(id, smaller));
    const std::optional<Index> high = indexOf(operand(id, 1 - smaller));
    if (!low || !high) return {};
    Region::Comparison comparison{id, truth, {*high - *low - gap}};
    if (distance) comparison.bounds.push_back(*high + *low - gap);
    return {false, {comparison}};
  }

  // A use as a sum of indices, if its type holds all its values exactly.
  std::optional<Index> indexOf(int id) {
    const std::optional<Index> index = spend() ? sumOf(id) : std::nullopt;
    if (!index) return std::nullopt;
    const DataType dtype = space_.uses[id].tensor->dtype();
    const int64_t limit = int64_t{1} << (sizeOf(dtype) < 4 ? 0 : dtype == DataType::Float ? 24 : 30);
    const auto [low, high] = space_.indices.rangeOf(*index);
    return -limit < low && high < limit ? index : std::nullopt;
  }

  std::optional<Index> sumOf(int id) {
    if (const std::optional<double> constant = space_.constantOf(id)) {
      const bool whole = std::abs(*constant) < 0x1p30 && std::trunc(*constant) == *constant;
      return whole ? std::optional(Index(static_cast<int64_t>(*constant))) : std::nullopt;
    }
    const Expr* expr = space_.computationOf(id);
    if (expr == nullptr || !expr->is<IotaOp, CastOp, ElementwiseOp>()) return std::nullopt;
    if (expr->is<IotaOp>()) return space_.uses[id].offset;
    std::optional<Index> a = indexOf(operand(id, 0));
    if (!a || expr->is<CastOp>()) return a;
    if (expr->is(ElementwiseKind::neg)) return *a * -1;
    const std::optional<Index> b = expr->inputs().size() > 1 ? indexOf(operand(id, 1)) : std::nullopt;
    if (!b) return std::nullopt;
    if (expr->is(ElementwiseKind::add)) return *a + *b;
    if (expr->is(ElementwiseKind::sub)) return *a - *b;
    if (expr->is(ElementwiseKind::mul) && (a->isConstant() || b->isConstant()))
      return a->isConstant() ? *b * a->constant : *a * b->constant;
    return std::nullopt;
  }

  const IterationSpace& space_;
  int steps_left_ = 1024;
};

}  // namespace

Band bandOf(const IterationSpace& space, Chain& chain) {
  const size_t masked = chain.softmax ? 1 + chain.softmax->sums.size() : 1;
  if ((!chain.softmax && !chain.outer) || masked != chain.reductions.size() + (chain.outer ? 1 : 0) ||
      !chain.chunk_stores.empty() || chain.streamed.size() != 1)
    return {};
  const int position = chain.streamed[0];
  const int row = chain.rows.empty() ? position : chain.rows.back();
  // Over a tile of rows, such a bound is largest and least at the tile's ends.
  const auto isStraight = [&](const Index& bound) {
    return std::abs(bound.coefficientOf(position)) == 1 && space.mergedStrideOf(bound, {position}) &&
           space.mergedStrideOf(bound, {row}) && (space.indices.variablesOf(bound) & kIndirect) == 0;
  };
  RegionFinder finder(space);
  const Region region =
      chain.softmax ? finder.whereNot(chain.softmax->logits, -INFINITY) : finder.whereNot(chain.weights.use, 0);
  Band band;
  for (const auto& [use, value, bounds] : region.comparisons) {
    if (!allOf(bounds, isStraight) || !space.uses[use].conditions.empty()) continue;
    band.decided.emplace_back(use, value);
    for (const Index& bound : bounds) {
      if (bound.coefficientOf(position) > 0) {
        band.firsts.push_back(Index::ofAtom(position) - bound);
      } else {
        band.ends.push_back(Index::ofAtom(position) + bound + 1);
      }
    }
  }
  if (!band.isWhole() && chain.rows.size() > 1) {
    chain.batch.insert(chain.batch.end(), chain.rows.begin(), chain.rows.end() - 1);
    chain.rows = {row};
  }
  return band;
}

}  // namespace braze
