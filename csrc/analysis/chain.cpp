#include "braze/analysis/chain.h"

#include "braze/analysis/matmul_axes.h"
#include "braze/analysis/values.h"
#include "braze/base/containers.h"
#include "braze/base/verdict.h"

namespace braze {
namespace {

class Finder {
 public:
  Finder(const IterationSpace& space, Chain& chain) : space_(space), chain_(chain) {}

  Verdict run() {
    for (const auto step : {&Finder::sortStages, &Finder::findOperands, &Finder::findFolds}) {
      if (Verdict refusal = (this->*step)()) return refusal;
    }
    findAxes();
    return accept();
  }

 private:
  const Use& useAt(int id) const { return space_.uses[id]; }
  const TensorView* resultOf(int stage) const { return space_.stages[stage].expr->output(); }
  int operandOf(int use, int position) const { return space_.beneathViews(useAt(use).operands[position].use); }
  bool streams(int use) const { return (useAt(use).variables & streamed_) != 0; }
  // Whether a use needs more than the inner products.
  bool isLate(int use) const { return (useAt(use).stages & ~stageSetOf(chain_.inner)) != 0; }
  bool computes(int use, ElementwiseKind kind) const {
    return space_.computationOf(use) != nullptr && space_.computationOf(use)->is(kind);
  }

  Verdict sortStages() {
    constexpr size_t kMostInner = 2;
    if (space_.stages.empty() || !space_.stages[0].pattern) return refuse("it does not start with a matmul");
    for (int id = 0; id < std::ssize(space_.stages); ++id) {
      const Stage& stage = space_.stages[id];
      if (stage.pattern && stage.level == 0) {
        chain_.inner.push_back(id);
        continue;
      }
      if (stage.pattern && chain_.outer) return refuse("it has more than one matmul that reads another's result");
      if (streamed_ != 0 && stage.reduced != streamed_) return refuse("{} reduces other axes", resultOf(id));
      if (stage.reduced == 0 || (stage.reduced & ~space_.variables) != 0)
        return refuse("{} reduces no axis of {}", resultOf(id), resultOf(0));
      streamed_ = stage.reduced;
      if (stage.pattern) {
        chain_.outer = id;
      } else {
        chain_.reductions.push_back(id);
      }
    }
    if (streamed_ == 0) return refuse("no reduction or matmul reads its product");
    if (chain_.inner.size() > kMostInner) return refuse("it has more than {} inner products", kMostInner);
    return accept();
  }

  Verdict findOperands() {
    for (const int id : chain_.inner) {
      const std::vector<int>& operands = space_.stages[id].operands;
      const int side = streams(operands[0]) ? 0 : 1;
      if (streams(operands[1 - side])) return refuse("a reduced axis is in both operands of {}", resultOf(id));
      chain_.keys.push_back({id, side, operands[side]});
      if (id == chain_.inner[0]) chain_.row_operand = {id, 1 - side, operands[1 - side]};
      if (space_.beneathViews(operands[1 - side]) != space_.beneathViews(chain_.row_operand.use))
        return refuse("its inner products do not share their rows");
    }
    for (const Stage& stage : space_.stages) {
      if (stage.pattern && stage.pattern->operand_type != space_.stages[0].pattern->operand_type)
        return refuse("its matmuls have different types");
    }
    if (!chain_.outer) return accept();
    const std::vector<int>& operands = space_.stages[*chain_.outer].operands;
    const int side = useAt(operands[0]).stages != 0 ? 0 : 1;
    if (useAt(operands[1 - side]).stages != 0)
      return refuse("both operands of {} are computed from stages", resultOf(*chain_.outer));
    chain_.weights = {*chain_.outer, side, operands[side]};
    chain_.values = {*chain_.outer, 1 - side, operands[1 - side]};
    return accept();
  }

  // Of an op between an exp and a sum, the position of the operand that the exp is behind.
  std::optional<int> passedOperandOf(int id) const {
    const Expr& expr = *space_.computationOf(id);
    if (expr.is<CastOp>()) return isFloating(expr.output()->dtype()) ? std::optional(0) : std::nullopt;
    const auto isWeighted = [&](int position) {
      return streams(operandOf(id, position)) && isLate(operandOf(id, position));
    };
    // The other operand is known for the row, or else without any product.
    const auto isPlain = [&](int position) {
      return !streams(operandOf(id, position)) || useAt(operandOf(id, position)).stages == 0;
    };
    for (const int side : {0, 1}) {
      if ((expr.is(ElementwiseKind::mul) || (side == 0 && divides(id))) && isWeighted(side) && isPlain(1 - side))
        return side;
      if (expr.is<WhereOp>() && isWeighted(1 + side) && isPlain(0) &&
          constantOf(useAt(operandOf(id, 2 - side)).tensor) == 0)
        return 1 + side;
    }
    return std::nullopt;
  }

  bool divides(int use) const {
    return space_.computationOf(use) != nullptr && space_.computationOf(use)->isDivision();
  }

  // Follows what a stage sums down to exp(x - c), and returns x.
  std::optional<int> follow(int id, OnlineSoftmax::WeightedSum& sum) const {
    for (id = space_.beneathViews(id); space_.computationOf(id) != nullptr;) {
      if (computes(id, ElementwiseKind::exp)) {
        const int shifted = operandOf(id, 0);
        if (!computes(shifted, ElementwiseKind::sub) || streams(operandOf(shifted, 1))) break;
        sum.weight = id;
        sum.shift = operandOf(shifted, 1);
        return operandOf(shifted, 0);
      }
      const std::optional<int> passed = passedOperandOf(id);
      if (!passed) break;
      for (int position = 0; position < std::ssize(useAt(id).operands); ++position) {
        if (position != *passed && isLate(operandOf(id, position))) sum.factors.push_back({id, *passed});
      }
      id = operandOf(id, *passed);
    }
    return std::nullopt;
  }

  Verdict findSoftmax() {
    OnlineSoftmax softmax;
    int x = -1;
    for (const int id : chain_.outer ? concatenated(chain_.reductions, {*chain_.outer}) : chain_.reductions) {
      const Stage& stage = space_.stages[id];
      const int summed = stage.pattern ? chain_.weights.use : stage.operands[0];
      if (!isLate(summed)) continue;
      const std::optional<int> found = stage.pattern || stage.expr->is(ReductionKind::Sum)
                                           ? follow(summed, softmax.sums.emplace_back(OnlineSoftmax::WeightedSum{id}))
                                           : std::nullopt;
      if (!found || isLate(*found) || !streams(*found) || (x >= 0 && *found != x))
        return refuse("{} needs a second pass over the product", resultOf(id));
      x = *found;
    }
    for (const int id : chain_.reductions) {
      const Stage& stage = space_.stages[id];
      const int input = space_.beneathViews(stage.operands[0]);
      if (x < 0 && stage.expr->is(ReductionKind::SumExp) && streams(input)) x = input;
      if (input == x && stage.expr->is(ReductionKind::SumExp)) softmax.sums.push_back({id});
    }
    for (const int id : chain_.reductions) {
      const Stage& stage = space_.stages[id];
      if (stage.expr->is(ReductionKind::Max) && space_.beneathViews(stage.operands[0]) == x) softmax.maximum = id;
    }
    if (softmax.maximum < 0)
      return anyOf(softmax.sums, [](const auto& sum) { return sum.weight >= 0; }) ? refuse("an exp has no maximum")
                                                                                  : accept();
    if (useAt(x).tensor->dtype() != computeType(space_.stages[0].pattern->operand_type))
      return refuse("{} is wider than the product", useAt(x).tensor);
    peelScale(x, softmax);
    chain_.softmax = std::move(softmax);
    return accept();
  }

  // A constant factor joins the one inside the exp, and costs nothing there.
  void peelScale(int id, OnlineSoftmax& softmax) const {
    constexpr double kMostScale = 0x1p16;
    for (bool peeled = true; peeled;) {
      softmax.logits = id;
      peeled = false;
      const Expr* expr = space_.computationOf(id);
      if (expr != nullptr && expr->is<CastOp>() && isFloating(expr->input(0)->dtype()) &&
          expr->input(0)->dtype() != DataType::Double && expr->output()->dtype() != DataType::Double &&
          (isWideningCast(expr->output()) || !space_.rounds(id))) {
        id = operandOf(id, 0);
        peeled = true;
      }
      for (int side = 0; side < 2 && !peeled; ++side) {
        if (!computes(id, ElementwiseKind::mul) && !(side == 0 && divides(id))) break;
        const double factor = constantOf(useAt(operandOf(id, 1 - side)).tensor).value_or(0);
        const double scale = divides(id) ? softmax.scale / factor : softmax.scale * factor;
        if (!(scale > 1 / kMostScale && scale < kMostScale)) continue;
        softmax.scale = scale;
        id = operandOf(id, side);
        peeled = true;
      }
    }
  }

  Verdict sortStores() {
    const VariableSet columns = chain_.outer ? space_.stages[*chain_.outer].kept & ~space_.variables : 0;
    for (const Store& store : space_.stores) {
      const Use& use = useAt(store.use);
      const bool in_tile = (use.variables & columns) != 0 || (chain_.outer && (use.stages >> *chain_.outer & 1) != 0);
      if (streams(store.use) ? isLate(store.use) || in_tile : (use.stages & stageSetOf(chain_.inner)) != 0)
        return refuse("{} needs a second pass over the product", use.tensor);
      (streams(store.use) ? chain_.chunk_stores : in_tile ? chain_.tile_stores : chain_.row_stores).push_back(store);
    }
    chain_.columns = space_.variablesIn(columns);
    return accept();
  }

  Verdict findFolds() {
    Chain unfolded = chain_;
    Verdict refusal = findSoftmax();
    if (!refusal) refusal = sortStores();
    if (!refusal || chain_.outer || chain_.inner.size() > 1) return refusal;
    chain_ = std::move(unfolded);
    chain_.tile_stores = space_.stores;
    for (const int id : chain_.reductions) chain_.passes = std::max(chain_.passes, chain_.passOf(space_, id) + 1);
    findKept();
    return chain_.kept < 0 ? refusal : accept();
  }

  // Of the uses that stand between the product and every later pass, the one that leaves those least to compute.
  void findKept() {
    std::vector<int> roots = mapped(space_.stores, [](const Store& store) { return store.use; });
    for (const int id : chain_.reductions) {
      if (chain_.passOf(space_, id) > 0) roots.push_back(space_.stages[id].operands[0]);
    }
    int64_t least = INT64_MAX;
    for (int id = 0; id < std::ssize(space_.uses); ++id) {
      const Use& use = useAt(id);
      if (use.stages != 1 || use.variables != space_.variables || !use.conditions.empty() ||
          computeType(use.tensor->dtype()) != DataType::Float)
        continue;
      const std::vector<bool> reached = space_.reachedFrom(roots, {id});
      int64_t count = 0;
      for (int other = 0; other < std::ssize(reached); ++other) {
        const bool is_product = useAt(other).kind == Use::Kind::Stage && useAt(other).stages == 1;
        if (reached[other] && other != id) count += is_product ? std::ssize(reached) : 1;
      }
      if (count < least) chain_.kept = id;
      least = std::min(least, count);
    }
  }

  // What an operand really varies with: along an expanded axis it does not.
  VariableSet variationOf(int operand) const {
    const Use& use = useAt(space_.beneathViews(operand));
    return use.kind == Use::Kind::Load ? space_.indices.variablesOf(use.offset) : use.variables;
  }

  void findAxes() {
    chain_.streamed = space_.variablesIn(streamed_);
    chain_.depth = space_.variablesIn(space_.stages[0].reduced);
    VariableSet shared = chain_.outer ? variationOf(chain_.values.use) : 0;
    for (const Chain::Operand& key : chain_.keys) shared |= variationOf(key.use);
    const Use& source = useAt(space_.beneathViews(chain_.row_operand.use));
    const std::vector<int> own = space_.variablesIn(space_.variables & ~streamed_ & ~shared);
    for (auto variable = own.rbegin(); variable != own.rend(); ++variable) {
      const std::vector<int> longer = concatenated({*variable}, chain_.rows);
      if (source.kind == Use::Kind::Load && !space_.mergedStrideOf(source.offset, longer) &&
          space_.extentOf(chain_.rows) >= kFewRows)
        break;
      chain_.rows = longer;
    }
    chain_.batch = space_.variablesIn(space_.variables & ~streamed_ & ~variableSetOf(chain_.rows));
  }

  const IterationSpace& space_;
  Chain& chain_;
  VariableSet streamed_ = 0;
};

}  // namespace

const OnlineSoftmax::WeightedSum* OnlineSoftmax::find(int stage) const {
  const auto found = std::find_if(sums.begin(), sums.end(), [&](const WeightedSum& sum) { return sum.stage == stage; });
  return found == sums.end() ? nullptr : &*found;
}

int Chain::passesBefore(const IterationSpace& space, int use) const {
  // Stages are in order, so each one's pass follows from those before it.
  std::vector<int> after(space.stages.size());
  const auto latestOf = [&](int reader) {
    int latest = 0;
    for (const int id : reductions)
      latest = std::max(latest, (space.uses[reader].stages >> id & 1) != 0 ? after[id] : 0);
    return latest;
  };
  for (const int id : reductions) after[id] = latestOf(space.stages[id].operands[0]) + 1;
  return latestOf(use);
}

std::variant<Chain, std::string> Chain::of(const IterationSpace& space) {
  Chain chain;
  if (Verdict refusal = Finder(space, chain).run()) return *std::move(refusal);
  chain.band = bandOf(space, chain);
  return chain;
}

}  // namespace braze
