#include "braze/analysis/iteration_space.h"

#include <bit>
#include <unordered_set>

#include "braze/analysis/anchors.h"
#include "braze/analysis/index_maps.h"
#include "braze/analysis/values.h"
#include "braze/base/containers.h"
#include "braze/base/verdict.h"

namespace braze {
namespace {

// These bound a kernel's size, and with it the time to compile it.
constexpr size_t kMaxUses = 768;
constexpr size_t kMaxStages = 16;
constexpr int64_t kMaxIndexNodes = 1024;

class Builder {
 public:
  Builder(const Segment& segment, IterationSpace& space)
      : segment_(segment),
        space_(space),
        indices_(space.indices),
        inputs_(segment.inputs.begin(), segment.inputs.end()) {}

  Verdict build() {
    const auto stages = filter(segment_.exprs, [](const Expr* expr) { return expr->accumulates(); });
    if (stages.size() > kMaxStages) return refuse("it has more than {} reductions", kMaxStages);
    declareVariables(stages);
    for (const Expr* expr : stages) {
      Verdict refusal = expr == outer_ ? addOuterMatmul() : expr->isMatmul() ? addMatmul(*expr) : addReduction(*expr);
      if (refusal) return refusal;
    }
    for (TensorView* output : segment_.outputs) {
      const Coordinates* anchor = exactAnchorOf(output);
      if (anchor == nullptr) return refuse("the axes of {} do not match those of {}", output, reference_);
      space_.stores.push_back(
          {output, useOf(output, *anchor, {}), indices_.offsetOf(*anchor, output->storage.strides)});
    }
    const bool can_be_cut = !segment_.isSingleOp();
    for (size_t use = 0; use < space_.uses.size(); ++use) {
      if (space_.uses.size() > kMaxUses && can_be_cut)
        return refuse("its kernel would compute more than {} values", kMaxUses);
      if (space_.indices.largestAtom() > kMaxIndexNodes && can_be_cut)
        return refuse("its indices pass through too many reshapes");
      if (Verdict refusal = expand(static_cast<int>(use))) return refusal;
    }
    findLevels();
    return accept();
  }

 private:
  int addVariable(int64_t extent) {
    const int variable = static_cast<int>(space_.extents.size());
    space_.extents.push_back(extent);
    indices_.variable(extent, variableBit(variable));
    return variable;
  }

  void declareVariables(const std::vector<Expr*>& stages) {
    if (stages.empty()) {
      reference_ = *std::max_element(segment_.outputs.begin(), segment_.outputs.end(),
                                     [](const TensorView* a, const TensorView* b) {
                                       return std::pair(a->numel(), a->rank()) < std::pair(b->numel(), b->rank());
                                     });
    } else {
      reference_ = stages[0]->isMatmul() ? stages[0]->output() : stages[0]->input(0);
    }
    Coordinates anchor = mapped(reference_->shape(),
                                [&](int64_t size) { return size == 1 ? Index(0) : Index::ofAtom(addVariable(size)); });
    space_.variables = indices_.variablesOf(anchor);
    const Shape extents = space_.extents;
    if (!stages.empty() && stages[0]->isMatmul()) {
      for (const MatmulDim& dim : matchMatmul(*stages[0]).value().dimsOf(MatmulDimRole::K))
        k_variables_.push_back(addVariable(dim.extent));
      declareOuterMatmul();
    }

    space_.part_variable = addVariable(1);
    anchors_ = spreadAnchors(segment_, indices_, extents, reference_, std::move(anchor));
  }

  // The first matmul that reads another's result has axes of its own: those that this operand lacks.
  void declareOuterMatmul() {
    std::unordered_set<const TensorView*> after_matmul;
    for (const Expr* expr : segment_.exprs) {
      const auto isAfter = [&](const TensorView* input) { return after_matmul.contains(input); };
      if (expr->isMatmul() && std::count_if(expr->inputs().begin(), expr->inputs().end(), isAfter) == 1 &&
          (isAfter(expr->input(0)) || isAfter(expr->input(1)))) {
        outer_ = expr;
        weights_side_ = isAfter(expr->input(0)) ? 0 : 1;
        break;
      }
      if (expr->isMatmul() || anyOf(expr->inputs(), isAfter)) after_matmul.insert(expr->output());
    }
    if (outer_ == nullptr) return;
    const MatmulPattern pattern = matchMatmul(*outer_).value();
    for (const MatmulDim& dim : pattern.dims) {
      if (dim.operand_axes[weights_side_] == MatmulDim::kAbsent) outer_variables_.push_back(addVariable(dim.extent));
    }
  }

  // The anchor, if it also reaches each element only once for the variables that it has.
  const Coordinates* exactAnchorOf(const TensorView* tensor) {
    if (tensor->numel() == 1) anchors_.try_emplace(tensor, tensor->rank());
    const auto found = anchors_.find(tensor);
    return found != anchors_.end() && space_.extentOf(indices_.variablesOf(found->second)) == tensor->numel()
               ? &found->second
               : nullptr;
  }

  Verdict addReduction(const Expr& expr) {
    TensorView* input = expr.input(0);
    const Coordinates* anchor = exactAnchorOf(input);
    if (anchor == nullptr || input->numel() != reference_->numel())
      return refuse("{} reduces other axes than those of {}", expr.output(), reference_);
    const auto* scan = expr.as<CumSumOp>();
    const Axes axes = scan != nullptr ? Axes{scan->axis} : expr.as<ReductionOp>()->axes;
    const Coordinates reduced = pick(*anchor, axes);
    Stage stage{&expr, pick(*anchor, otherAxes(input->rank(), axes))};
    stage.kept = indices_.variablesOf(stage.result);
    stage.reduced = indices_.variablesOf(reduced);
    if ((stage.kept & stage.reduced) != 0)
      return refuse("{} reduces only a part of an axis of {}", expr.output(), reference_);
    if (scan != nullptr) {
      if (reduced[0] != Index::ofAtom(std::countr_zero(stage.reduced)))
        return refuse("{} does not run along one axis of {}", expr.output(), reference_);
      stage.result = *anchor;
    }
    stage.operands = {useOf(input, *anchor, {})};
    stage.position = indices_.offsetOf(reduced, contiguousStrides(pick(input->shape(), axes)));
    space_.stages.push_back(std::move(stage));
    return accept();
  }

  Verdict addMatmul(const Expr& expr) {
    // A matmul that shares no consumer with the first can still share its loops.
    if (expr.output()->shape() == reference_->shape() && !anchors_.contains(expr.output())) {
      Anchors more = spreadAnchors(segment_, indices_, pick(space_.extents, allAxes(std::popcount(space_.variables))),
                                   expr.output(), anchors_.at(reference_));
      anchors_.merge(more);
    }
    const Coordinates* anchor = exactAnchorOf(expr.output());
    Stage stage{&expr};
    stage.pattern = matchMatmul(expr).value();
    const auto k_extents =
        mapped(stage.pattern->dimsOf(MatmulDimRole::K), [](const MatmulDim& dim) { return dim.extent; });
    if (anchor == nullptr || expr.output()->numel() != reference_->numel() ||
        k_extents != mapped(k_variables_, [&](int variable) { return space_.extents[variable]; })) {
      return refuse("{} has other axes than {}", expr.output(), reference_);
    }
    stage.result = *anchor;
    stage.kept = space_.variables;
    stage.reduced = variableSetOf(k_variables_);
    addWithOperands(std::move(stage), mapped(k_variables_, Index::ofAtom));
    return accept();
  }

  Verdict addOuterMatmul() {
    const TensorView* weights = outer_->input(weights_side_);
    const Coordinates* anchor = exactAnchorOf(weights);
    if (anchor == nullptr || weights->numel() != reference_->numel())
      return refuse("{} has other axes than {}", weights, reference_);
    Stage stage{outer_, Coordinates(outer_->output()->rank())};
    stage.pattern = matchMatmul(*outer_).value();
    Coordinates k;
    auto own = outer_variables_.begin();
    for (const MatmulDim& dim : stage.pattern->dims) {
      const int64_t axis = dim.operand_axes[weights_side_];
      const Index index = axis == MatmulDim::kAbsent ? Index::ofAtom(*own++) : (*anchor)[axis];
      (dim.role == MatmulDimRole::K ? k.emplace_back() : stage.result[dim.output_axis]) = index;
    }
    stage.kept = indices_.variablesOf(stage.result);
    stage.reduced = indices_.variablesOf(k);
    if ((stage.kept & stage.reduced) != 0)
      return refuse("{} sums over only a part of an axis of {}", outer_->output(), reference_);
    anchorAfter(stage);
    addWithOperands(std::move(stage), k);
    return accept();
  }

  // What follows a stage goes by its anchor, whatever was guessed for it before.
  void anchorAfter(const Stage& stage) {
    Shape extents(space_.extents.size());
    for (const int variable : space_.variablesIn(stage.kept)) extents[variable] = space_.extents[variable];
    std::unordered_set<const TensorView*> after{stage.expr->output()};
    for (const Expr* expr : segment_.exprs) {
      if (anyOf(expr->inputs(), [&](const TensorView* input) { return after.contains(input); }))
        after.insert(expr->output());
    }
    for (const TensorView* tensor : after) anchors_.erase(tensor);
    anchors_.merge(spreadAnchors(segment_, indices_, extents, stage.expr->output(), stage.result));
  }

  void addWithOperands(Stage stage, const Coordinates& k_indices) {
    for (const int operand : {0, 1}) {
      Coordinates coordinates(stage.expr->input(operand)->rank());
      auto k = k_indices.begin();
      for (const MatmulDim& dim : stage.pattern->dims) {
        const Index index = dim.role == MatmulDimRole::K ? *k++ : stage.result[dim.output_axis];
        if (dim.operand_axes[operand] != MatmulDim::kAbsent) coordinates[dim.operand_axes[operand]] = index;
      }
      stage.operands.push_back(useOf(stage.expr->input(operand), std::move(coordinates), {}));
    }
    space_.stages.push_back(std::move(stage));
  }

  int useOf(TensorView* tensor, Coordinates coordinates, std::vector<Index> conditions) {
    // A condition on other variables cannot make these coordinates invalid, and without it more uses are equal.
    const VariableSet own = indices_.variablesOf(coordinates);
    std::erase_if(conditions, [&](const Index& condition) {
      return (indices_.variablesOf(condition) & own) == 0 && !isIndirect(condition);
    });
    const auto [entry, is_new] =
        known_.try_emplace({tensor->id(), coordinates, conditions}, static_cast<int>(space_.uses.size()));
    if (is_new) {
      const VariableSet variables = own | indices_.variablesOf(conditions);
      space_.uses.push_back({tensor, std::move(coordinates), std::move(conditions), variables});
    }
    return entry->second;
  }

  // An index that was read from a tensor can be unknown and yet depend on no variable.
  bool isIndirect(const Index& index) const { return (indices_.variablesOf(index) & kIndirect) != 0; }

  Verdict expand(int id) {
    Use use = space_.uses[id];
    const Expr* expr = use.tensor->definition();
    if (inputs_.contains(use.tensor)) {
      use.kind = Use::Kind::Load;
      use.offset = indices_.offsetOf(use.coordinates, use.tensor->storage.strides);
    } else if (expr->accumulates()) {
      use.kind = Use::Kind::Stage;
      const auto stage = std::find_if(space_.stages.begin(), space_.stages.end(),
                                      [&](const Stage& other) { return other.expr == expr; });
      if (stage->result != use.coordinates)
        return refuse("{} is read at other positions than where it is computed", use.tensor);
    } else if (expr->is<GatherOp>()) {
      expandGather(use);
    } else {
      if (expr->is<IotaOp, RandomOp>())
        use.offset = indices_.offsetOf(use.coordinates, contiguousStrides(use.tensor->shape()));
      for (size_t operand = 0; operand < expr->inputs().size(); ++operand) {
        const auto bounds =
            expr->is<PadOp, CatOp>() ? boundsOf(indices_, *expr, operand, use.coordinates) : std::vector<Index>();
        if (!bounds) continue;
        use.operands.push_back(
            {useOf(expr->input(operand), operandCoordinates(indices_, *expr, operand, use.coordinates),
                   concatenated(use.conditions, *bounds)),
             *bounds});
        if (expr->is<PadOp, CatOp>() && bounds->empty()) break;
      }
    }
    space_.uses[id] = std::move(use);
    return accept();
  }

  void expandGather(Use& use) {
    const Expr& expr = *use.tensor->definition();
    const GatherOp& op = *expr.as<GatherOp>();
    const int index = useOf(expr.input(1), operandCoordinates(indices_, expr, 1, use.coordinates), use.conditions);
    const int64_t bound = expr.input(0)->shape()[op.axis];
    const auto same = std::find_if(space_.indirections.begin(), space_.indirections.end(), [&](const auto& entry) {
      return entry.second.use == index && entry.second.bound == bound && entry.second.op->wraps == op.wraps;
    });
    use.offset = same != space_.indirections.end() ? Index::ofAtom(same->first)
                                                   : indices_.variable(bound, space_.uses[index].variables | kIndirect);
    space_.indirections.try_emplace(use.offset.terms[0].atom, Indirection{index, bound, &op});
    Coordinates coordinates = operandCoordinates(indices_, expr, 0, use.coordinates);
    if (bound > 1) coordinates[op.axis] = use.offset;
    use.operands = {{index}, {useOf(expr.input(0), std::move(coordinates), use.conditions)}};
  }

  void findLevels() {
    std::unordered_map<const TensorView*, StageSet> stages_of;
    size_t next = 0;
    for (const Expr* expr : segment_.exprs) {
      StageSet before = 0;
      for (const TensorView* input : expr->inputs()) before |= stages_of[input];
      const bool is_stage = next < space_.stages.size() && space_.stages[next].expr == expr;
      if (is_stage) space_.stages[next].level = space_.passOf({.stages = before});
      stages_of[expr->output()] = is_stage ? StageSet{1} << next++ : before;
    }
    for (Use& use : space_.uses) {
      use.stages = stages_of[use.tensor];
      use.variables &= ~kIndirect;
    }
  }

  const Segment& segment_;
  IterationSpace& space_;
  IndexSpace& indices_;
  std::unordered_set<const TensorView*> inputs_;
  const TensorView* reference_ = nullptr;
  std::vector<int> k_variables_;
  const Expr* outer_ = nullptr;
  int weights_side_ = 0;
  std::vector<int> outer_variables_;

  Anchors anchors_;
  std::map<std::tuple<int, Coordinates, std::vector<Index>>, int> known_;
};

}  // namespace

std::variant<IterationSpace, std::string> IterationSpace::of(const Segment& segment) {
  IterationSpace space;
  if (Verdict refusal = Builder(segment, space).build()) return *std::move(refusal);
  return space;
}

VariableSet variableSetOf(const std::vector<int>& variables) {
  VariableSet set = 0;
  for (const int variable : variables) set |= variableBit(variable);
  return set;
}

StageSet stageSetOf(const std::vector<int>& stages) {
  StageSet set = 0;
  for (const int stage : stages) set |= StageSet{1} << stage;
  return set;
}

std::vector<int> IterationSpace::variablesIn(VariableSet set) const {
  std::vector<int> members;
  for (int variable = 0; variable < std::ssize(extents); ++variable) {
    if ((set & variableBit(variable)) != 0) members.push_back(variable);
  }
  return members;
}

Shape IterationSpace::shapeOf(const std::vector<int>& variables) const {
  return mapped(variables, [&](int variable) { return extents[variable]; });
}

int64_t IterationSpace::strideOf(const Index& offset, int variable) const {
  const auto at = [&](int64_t step) {
    return indices.evaluate(offset, [&](int atom) { return atom == variable ? step : 0; });
  };
  return at(1) - at(0);
}

std::optional<int64_t> IterationSpace::mergedStrideOf(const Index& offset, const std::vector<int>& variables) const {
  const int64_t stride = variables.empty() ? 0 : offset.coefficientOf(variables.back());
  const Strides dense = contiguousStrides(shapeOf(variables));
  Index rest = offset;
  for (size_t i = 0; i < variables.size(); ++i) rest = rest - Index::ofAtom(variables[i]) * (dense[i] * stride);
  return (indices.variablesOf(rest) & variableSetOf(variables)) == 0 ? std::optional(stride) : std::nullopt;
}

int IterationSpace::beneathViews(int use) const {
  while (computationOf(use) != nullptr && passesOn(*computationOf(use))) use = uses[use].operands[0].use;
  return use;
}

const Expr* IterationSpace::computationOf(int use) const {
  return uses[use].kind == Use::Kind::Compute ? uses[use].tensor->definition() : nullptr;
}

bool IterationSpace::rounds(int use) const {
  const CastOp& cast = *uses[use].tensor->definedBy<CastOp>();
  return !cast.optional ||
         anyOf(stores, [&](const Store& store) { return uses[beneathViews(store.use)].tensor == uses[use].tensor; });
}

std::vector<int> IterationSpace::directLoadsOf(const std::vector<int>& roots, const std::vector<int>& boundary) const {
  const std::vector<bool> reached = reachedFrom(roots, boundary);
  std::vector<int> loads;
  for (int id = 0; id < std::ssize(uses); ++id) {
    const Use& use = uses[id];
    const bool direct = ((indices.variablesOf(use.coordinates) | indices.variablesOf(use.conditions)) & kIndirect) == 0;
    if (reached[id] && use.kind == Use::Kind::Load && direct) loads.push_back(id);
  }
  return loads;
}

int IterationSpace::passOf(const Use& use) const {
  int pass = 0;
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    if ((use.stages >> stage & 1) != 0) pass = std::max(pass, stages[stage].level + 1);
  }
  return pass;
}

std::vector<bool> IterationSpace::reachedFrom(std::vector<int> roots, const std::vector<int>& boundary) const {
  std::vector<bool> reached(uses.size());
  while (!roots.empty()) {
    const int use = roots.back();
    roots.pop_back();
    if (reached[use]) continue;
    reached[use] = true;
    if (contains(boundary, use)) continue;
    for (const Use::Operand& operand : uses[use].operands) roots.push_back(operand.use);
  }
  return reached;
}

}  // namespace braze
