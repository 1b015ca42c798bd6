// Lowers a chain whose rows fit a tile or a cluster: a matmul with an epilogue of several passes.
#include <bit>

#include "braze/base/containers.h"
#include "braze/lower/matmul/hopper.h"
#include "braze/lower/streaming/fold.h"

namespace braze {
namespace {

using kir::Value;

class RowPasses {
 public:
  RowPasses(const Chain& chain, HopperLowering& lowering, bool ragged)
      : chain_(chain), space_(lowering.space), lowering_(lowering), builder_(lowering.builder), ragged_(ragged) {
    lowering.emitter.provide = [this](int use, const Point&) { return provide(use); };
    lowering.products = 1;
    lowering.row_parameter = ", auto& totals";
    addStart();
    for (; pass_ < chain.passes; ++pass_) {
      addPass();
      addSettle();
      lowering.given = concatenated(settled_, {chain.kept});
    }
    lowering.constant("kSettled", std::ssize(settled_));
  }

 private:
  ReductionEmitter reductionOf(int stage) const { return {space_.stages[stage], builder_, lowering_.emitter}; }
  Value stateOf(int stage) const { return {stateAmong(chain_.reductions, stage, "totals.states")}; }

  // A state's tag is its pass.
  void addStart() {
    addStartOf(builder_, chain_.reductions, [&](int stage) -> CarriedState {
      ReductionEmitter reduction = reductionOf(stage);
      return {std::string(reduction.reducer()), chain_.passOf(space_, stage), reduction.identity(1).text};
    });
  }

  void addPass() {
    const std::vector<int> stages =
        filter(chain_.reductions, [&](int stage) { return chain_.passOf(space_, stage) == pass_; });
    std::vector<int> roots = mapped(stages, [&](int stage) { return space_.stages[stage].operands[0]; });
    roots.push_back(chain_.kept);
    const auto [point, loads] = lowering_.openPair("reduce", format("Operand<{}>, ", pass_), roots);
    const Index valid = lowering_.isValid();
    for (const int stage : stages) {
      ReductionEmitter reduction = reductionOf(stage);
      const std::vector<Index> conditions =
          ragged_ ? concatenated(point.guardsOf(~VariableSet{0}), {valid}) : std::vector<Index>();
      builder_.assign(stateOf(stage), reduction.merged(stateOf(stage), reduction.ofElement(point, conditions)).text);
    }
    builder_.addReturn(builder_.splat(lowering_.emitter.valueOf(chain_.kept, point), 2).text);
    builder_.closeTo(0);
    if (pass_ == 0) lowering_.constant("kFirstPassWords", lowering_.wordsOf(loads));
  }

  // Computes the floats of a row that this pass has made known and that its elements need.
  void addSettle() {
    builder_.openFunction(
        "settle",
        format("Operand<{}>, const Arguments& args, Context& context, Index batch, Index row, auto& totals", pass_));
    lowering_.emitter.indices().lane(1);
    const Point point = lowering_.pointAt({{chain_.batch, "batch"}, {chain_.rows, "row"}});
    const auto streams = [&](const Use& use) { return (use.variables & variableSetOf(chain_.streamed)) != 0; };
    for (const Use& reader : space_.uses) {
      for (const auto& [id, bounds] : reader.operands) {
        const Use& use = space_.uses[id];
        if (!streams(reader) || streams(use) || use.tensor->dtype() != DataType::Float ||
            chain_.passesBefore(space_, id) != pass_ + 1 || contains(settled_, id))
          continue;
        builder_.assign({format("totals.settled[{}]", settled_.size())}, lowering_.emitter.valueOf(id, point).text);
        settled_.push_back(id);
      }
    }
    builder_.closeTo(0);
  }

  std::optional<Value> provide(int use) const {
    if (const auto found = std::find(settled_.begin(), settled_.end(), use); found != settled_.end())
      return Value{format("totals.settled[{}]", found - settled_.begin()), {DataType::Float}};
    const Value held{"product0", {DataType::Float, 2}};
    if (pass_ > 0 && use == chain_.kept) return held;
    if (space_.uses[use].kind != Use::Kind::Stage) return std::nullopt;
    const int stage = std::countr_zero(space_.uses[use].stages);
    BRAZE_ASSERT(stage != chain_.inner[0] || pass_ == 0, "a later pass reads the product, which the first replaced");
    return stage == chain_.inner[0] ? held : reductionOf(stage).resultOf(stateOf(stage));
  }

  const Chain& chain_;
  const IterationSpace& space_;
  HopperLowering& lowering_;
  KernelBuilder& builder_;
  bool ragged_;
  int pass_ = 0;
  std::vector<int> settled_;
};

}  // namespace

kir::Kernel lowerStreaming(const StreamingKernel& kernel, const RowEpilogueParams& params, Device device) {
  HopperLowering lowering(kernel.outer, device, "hopperMatmul");
  const int64_t length = kernel.outer.space.extentOf(kernel.chain.streamed);
  const RowPasses passes(kernel.chain, lowering, length % params.matmul.tile_columns != 0);
  lowering.constant("kExchangeStart", params.matmul.shared_bytes);
  lowering.constant("kExchangeWords", params.exchange_words);
  kir::Kernel lowered = lowering.finishMatmul(params.matmul, kernel.chain.passes, params.row_blocks);
  lowered.launch.shared_bytes = kernel.params.shared_bytes;
  return lowered;
}

}  // namespace braze
