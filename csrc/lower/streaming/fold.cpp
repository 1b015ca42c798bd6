#include "braze/lower/streaming/fold.h"

#include <bit>
#include <cmath>
#include <numbers>

#include "braze/base/containers.h"
#include "braze/lower/accuracy.h"
#include "braze/lower/lower.h"

namespace braze {
namespace {

using kir::Type;
using kir::Value;

constexpr std::string_view kRowParameters = "const Arguments& args, Context& context, Index batch, Index row";

}  // namespace

void addStartOf(KernelBuilder& builder, const std::vector<int>& stages,
                const std::function<CarriedState(int)>& describe) {
  builder.openFunction("start", "");
  std::string states = "NoStates{}";
  for (auto stage = stages.rbegin(); stage != stages.rend(); ++stage) {
    const CarriedState state = describe(*stage);
    states = format("carrying<{}, {}>({}, {})", state.reducer, state.tag, state.identity, states);
  }
  builder.addReturn(states);
  builder.closeTo(0);
}

std::string stateAmong(const std::vector<int>& stages, int stage, std::string_view states) {
  return format("stateAt<{}>({})", std::find(stages.begin(), stages.end(), stage) - stages.begin(), states);
}

FoldLowering::FoldLowering(const StreamingKernel& kernel, MatmulLowering& lowering, int64_t lanes)
    : kernel_(kernel),
      chain_(kernel.chain),
      space_(lowering.space),
      lowering_(lowering),
      builder_(lowering.builder),
      emitter_(lowering.emitter),
      lanes_(lanes),
      sum_type_(computeType(kernel.outer.operand_type)),
      carried_(
          filter(chain_.reductions, [&](int stage) { return !chain_.softmax || stage != chain_.softmax->maximum; })) {
  emitter_.provide = [this](int use, const Point& point) { return provide(use, point); };
  const std::vector<int> near_zero = limitProducts();
  const bool has_edges =
      !near_zero.empty() || !chain_.band.isWhole() || space_.extentOf(chain_.streamed) % kernel.params.chunk != 0;
  lowering.size("depth", space_.extentOf(chain_.depth));
  // A GPU's exp is to the base 2.
  const double scale = chain_.softmax ? chain_.softmax->scale : 1;
  builder_.numberArgument(scale * (builder_.onGpu() ? std::numbers::log2e : 1), sum_type_, "scale");
  lowering.constant("kInner", std::ssize(chain_.inner));
  lowering.constant("kOuter", chain_.outer ? 1 : 0);
  lowering.constant("kSoftmax", chain_.softmax ? 1 : 0);
  lowering.constant("kHasEdges", has_edges ? 1 : 0);
  addStart();
  addBand();
  for (const bool at_edge : {false, true}) {
    at_edge_ = at_edge;
    if (at_edge && !has_edges) break;
    emitter_.near_zero = at_edge ? std::vector<int>() : near_zero;
    addScore();
    if (chain_.softmax) addWeigh();
  }
  addConclude();
  lowering.products = 1;
  lowering.stores = chain_.tile_stores;
  lowering.row_parameter = ", const auto& totals";
}

std::vector<int> FoldLowering::limitProducts() {
  std::vector<int> near_zero;
  double limit = INFINITY;
  for (int use = 0; use < std::ssize(space_.uses); ++use) {
    if (!emitter_.takesTanhOfUnrounded(use)) continue;
    const TanhOfUnrounded tanh = tanhOfUnroundedAt(space_, use).value();
    const Use& value = space_.uses[space_.beneathViews(tanh.value)];
    if (value.kind != Use::Kind::Stage || (value.stages & stageSetOf(chain_.inner)) == 0) continue;
    near_zero.push_back(use);
    limit = std::min(limit, tanh.limit());
  }
  lowering_.constant("kLimitsProducts", near_zero.empty() ? 0 : 1);
  if (!near_zero.empty()) builder_.numberArgument(limit, sum_type_, "product_limit");
  return near_zero;
}

void FoldLowering::addStart() {
  // A GPU thread folds its lanes at once, and a CPU only at the end of the row.
  const int lanes = builder_.onGpu() ? 1 : static_cast<int>(lanes_);
  addStartOf(builder_, carried_, [&](int stage) -> CarriedState {
    ReductionEmitter reduction(space_.stages[stage], builder_, emitter_);
    if (isWeighted(stage))
      return {"Sum", 1, format("stateOf({})", builder_.splat(KernelBuilder::literal(0, sum_type_), lanes))};
    return {std::string(reduction.reducer()), 0, reduction.identity(lanes).text};
  });
}

// The streamed positions that any of the rows needs, and those that all of them have inside the band.
void FoldLowering::addBand() {
  builder_.openFunction("band", "const Arguments& args, Index batch, Index first_row, Index last_row");
  const auto points = mapped(std::array{"first_row", "last_row"}, [&](const char* row) {
    return lowering_.pointAt({{chain_.batch, "batch"}, {chain_.rows, row}});
  });
  const auto limit = [&](const std::vector<Index>& bounds, std::string text, std::string_view among_bounds,
                         std::string_view among_rows) {
    for (const Index& bound : bounds) {
      const auto values =
          mapped(points, [&](const Point& point) { return emitter_.indices().valueOf(emitter_.at(bound, point)); });
      text = format("{}({}, {}({}))", among_bounds, text, among_rows, join(values));
    }
    return text;
  };
  const Value first =
      builder_.define("first", Type::index(),
                      format("smaller(Index(args.k), {})", limit(chain_.band.firsts, "Index(0)", "larger", "smaller")));
  builder_.addReturn(format("listOf<int>({0}, larger({0}, {1}), smaller(Index(args.k), {2}), larger(Index(0), {3}))",
                            first, limit(chain_.band.ends, "Index(args.k)", "smaller", "larger"),
                            limit(chain_.band.firsts, "Index(0)", "larger", "larger"),
                            limit(chain_.band.ends, "Index(args.k)", "smaller", "smaller")));
  builder_.closeTo(0);
}

Point FoldLowering::chunkPoint() {
  const int64_t extent = space_.extentOf(chain_.streamed);
  const int64_t reach = at_edge_ ? roundUp(extent, kernel_.params.chunk) : extent;
  Point point =
      lowering_.pointAt({{chain_.batch, "batch"}, {chain_.rows, "row"}, {chain_.streamed, "vector", lanes_, reach}});
  if (!at_edge_) point.guards.clear();
  return point;
}

int FoldLowering::weightsUse() const {
  const int use = space_.beneathViews(chain_.weights.use);
  // A GPU's main loop rounds the weights itself.
  const Expr* expr = space_.computationOf(use);
  const bool rounded =
      builder_.onGpu() && expr != nullptr && expr->is<CastOp>() && is16BitFloat(expr->output()->dtype());
  return rounded ? space_.uses[use].operands[0].use : use;
}

Value FoldLowering::masked(const Value& value, const Point& point, double outside) {
  return lowering_.padded(emitter_.convert(value, sum_type_), point, lanes_, outside);
}

// Starts a vector's loads, and returns the function that takes its products: that folds them into the states which need
// no maximum, and gives the logits or else the weights.
void FoldLowering::addScore() {
  phase_ = Phase::Score;
  builder_.openFunction("score", format("Operand<{}>, {}, Index vector, Index valid", int{at_edge_}, kRowParameters));
  const Point point = chunkPoint();
  const std::vector<int> plain = filter(carried_, [&](int stage) { return !isWeighted(stage); });
  std::vector<int> roots = mapped(plain, [&](int stage) { return space_.stages[stage].operands[0]; });
  for (const Store& output : chain_.chunk_stores) roots.push_back(output.use);
  const bool gives = chain_.softmax || chain_.outer;
  if (gives) roots.push_back(chain_.softmax ? chain_.softmax->logits : weightsUse());
  lowering_.loadAhead(roots, point);
  lowering_.products = chain_.inner.size();
  builder_.openContinuation("auto& states, " + lowering_.productParameters(lanes_));
  const Index valid = lowering_.isValid();
  for (const Store& output : chain_.chunk_stores)
    emitter_.store(output, emitter_.bitsOf(output.use, point), point, space_.variables, {valid});
  for (const int stage : plain) {
    ReductionEmitter reduction(space_.stages[stage], builder_, emitter_);
    const Value state{stateOf(stage, "states")};
    builder_.assign(state, reduction.merged(state, reduction.ofElement(point, point.guardsOf(~VariableSet{0}))).text);
  }
  builder_.addReturn(gives ? masked(emitter_.valueOf(roots.back(), point), point, chain_.softmax ? -INFINITY : 0).text
                           : "product0");
  builder_.closeTo(0);
}

// Takes exp(logit - maximum), adds to the weighted sums, and gives the outer product's weights.
void FoldLowering::addWeigh() {
  phase_ = Phase::Weigh;
  builder_.openFunction("weigh", format("Operand<{}>, {}, Index vector, auto& states, Vec<{}, {}> weights",
                                        int{at_edge_}, kRowParameters, kir::spellingOf(sum_type_), lanes_));
  const Point point = chunkPoint();
  std::string result = "weights";
  for (const OnlineSoftmax::WeightedSum& sum : chain_.softmax->sums) {
    const bool is_outer = sum.stage == chain_.outer;
    Value value{"weights"};
    if (sum.weight >= 0)
      value = emitter_.valueOf(is_outer ? weightsUse() : space_.stages[sum.stage].operands[0], point);
    // Past the end an exp is 0 already.
    if (value.text != "weights") value = masked(value, point, 0);
    if (is_outer) {
      result = value.text;
    } else {
      builder_.run(format("{0} = merge<Sum>({0}, stateOf({1}))", stateOf(sum.stage, "states"), value));
    }
  }
  builder_.addReturn(result);
  builder_.closeTo(0);
}

void FoldLowering::addConclude() {
  phase_ = Phase::Conclude;
  builder_.openFunction("conclude", format("{}, Index valid, const auto& totals", kRowParameters));
  emitter_.indices().lane(1);
  const Point point = lowering_.pointAt({{chain_.batch, "batch"}, {chain_.rows, "row"}});
  const Index valid = lowering_.isValid();
  for (const Store& output : chain_.row_stores) {
    emitter_.store(output, emitter_.bitsOf(output.use, point), point,
                   variableSetOf(concatenated(chain_.batch, chain_.rows)), {valid});
  }
  builder_.closeTo(0);
}

std::optional<Value> FoldLowering::provide(int use, const Point& point) {
  const Type vector{sum_type_, static_cast<int>(lanes_)};
  if (phase_ == Phase::Weigh) {
    for (const OnlineSoftmax::WeightedSum& sum : chain_.softmax->sums) {
      if (use == sum.weight) return Value{"weights", vector};
      for (const auto& [factor, passed] : sum.factors) {
        if (use == factor) return emitter_.valueOf(space_.uses[use].operands[passed].use, point);
      }
    }
  }
  if (phase_ == Phase::Conclude && chain_.softmax && use == chain_.softmax->logits)
    return Value{"totals.maximum", {sum_type_}};
  for (const auto& [comparison, value] : chain_.band.decided) {
    if (use == comparison && !at_edge_ && phase_ != Phase::Conclude)
      return KernelBuilder::literal(value, DataType::Bool);
  }
  if (space_.uses[use].kind != Use::Kind::Stage) return std::nullopt;
  const int stage = std::countr_zero(space_.uses[use].stages);
  if (phase_ == Phase::Conclude) return resultOf(stage, point);
  return Value{format("product{}", stage == chain_.inner[0] ? 0 : 1), vector};
}

Value FoldLowering::resultOf(int stage, const Point& point) {
  if (chain_.softmax && stage == chain_.softmax->maximum)
    return emitter_.valueOf(space_.stages[stage].operands[0], point);
  if (stage != chain_.outer && !isWeighted(stage))
    return ReductionEmitter(space_.stages[stage], builder_, emitter_).resultOf({stateOf(stage, "totals.states")});
  const Value total = stage == chain_.outer ? Value{"product0", {sum_type_, static_cast<int>(lanes_)}}
                                            : Value{stateOf(stage, "totals.states") + ".a", {sum_type_}};
  return isWeighted(stage) ? corrected(total, *chain_.softmax->find(stage), point) : total;
}

// Turns a sum against the maximum into the one that the program wrote.
Value FoldLowering::corrected(Value total, const OnlineSoftmax::WeightedSum& sum, const Point& point) {
  if (sum.weight < 0) return total;
  const auto rowValueOf = [&](int use) { return emitter_.valueOf(space_.beneathViews(use), point); };
  Value scale = builder_.define(
      "scale", {sum_type_},
      format("weightExp(SumExp::finite({}) - {})", resultOf(chain_.softmax->maximum, point), rowValueOf(sum.shift)));
  std::vector<std::pair<Value, bool>> conditions;
  for (const auto& [use, passed] : sum.factors) {
    const Expr& expr = *space_.computationOf(use);
    const Value other = rowValueOf(space_.uses[use].operands[expr.is<WhereOp>() ? 0 : 1 - passed].use);
    if (expr.is<WhereOp>()) {
      conditions.emplace_back(other, passed == 1);
    } else {
      scale = builder_.define(
          "scale", {sum_type_},
          format("{} {} {}", scale, expr.is(ElementwiseKind::mul) ? "*" : "/", emitter_.convert(other, sum_type_)));
    }
  }
  total = builder_.define("total", total.type, format("{} * {}", total, scale));
  const Value zero = KernelBuilder::literal(0, sum_type_);
  for (const auto& [condition, keeps] : conditions)
    total = builder_.select(condition, keeps ? total : zero, keeps ? zero : total);
  return total;
}

kir::Kernel lower(const StreamingKernel& kernel, Device device) {
  return std::visit([&](const auto& params) { return lowerStreaming(kernel, params, device); }, kernel.params.loop);
}

}  // namespace braze
