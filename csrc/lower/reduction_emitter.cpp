#include "braze/lower/reduction_emitter.h"

#include "braze/base/containers.h"

namespace braze {
namespace {

using kir::Type;
using kir::Value;

std::string_view reducerOf(const Expr& expr) {
  constexpr std::string_view kNames[] = {"Sum",   "Prod", "Max", "Min", "ArgMax", "ArgMin", "SquaredDeviations",
                                         "SumExp"};
  return kNames[static_cast<int>(expr.is<CumSumOp>() ? ReductionKind::Sum : expr.as<ReductionOp>()->kind)];
}

}  // namespace

ReductionEmitter::ReductionEmitter(const Stage& stage, KernelBuilder& builder, Emitter& emitter)
    : stage_(stage),
      builder_(builder),
      emitter_(emitter),
      fields_(braze::stateOf(*stage.expr)),
      reducer_(reducerOf(*stage.expr)) {}

Value ReductionEmitter::identity(int lanes) {
  const auto fields = mapped(fields_, [&](const StateField& field) {
    return builder_.splat(KernelBuilder::literal(field.identity, field.dtype), lanes);
  });
  return {format("stateOf({})", join(fields)), Type::deduced(lanes)};
}

Value ReductionEmitter::stateOf(std::vector<Value> fields, const std::vector<Index>& conditions) {
  const std::optional<Value> mask = emitter_.indices().maskOf(conditions);
  const int lanes = emitter_.indices().lanes();
  for (size_t i = 0; i < fields.size(); ++i) {
    fields[i] = builder_.splat(fields[i], lanes);
    if (mask)
      fields[i] = builder_.select(*mask, fields[i], KernelBuilder::literal(fields_[i].identity, fields_[i].dtype));
  }
  return builder_.define("element", Type::deduced(lanes), format("stateOf({})", join(fields)));
}

Value ReductionEmitter::ofElement(const Point& point, const std::vector<Index>& conditions) {
  return stateOf(mapped(fields_,
                        [&](const StateField& field) {
                          if (field.start == StateField::Start::Element)
                            return emitter_.valueOf(stage_.operands[0], point);
                          if (field.start != StateField::Start::Position)
                            return KernelBuilder::literal(field.start == StateField::Start::One ? 1 : 0, field.dtype);
                          return emitter_.convert(emitter_.indices().valueOf(emitter_.at(stage_.position, point)),
                                                  field.dtype);
                        }),
                 conditions);
}

Value ReductionEmitter::load(const Partials& partials, const Point& point, const std::vector<Index>& conditions,
                             bool also_written) {
  const Index offset = emitter_.at(partials.offset, point);
  return stateOf(mapped(partials.fields,
                        [&](TensorView* field) {
                          return emitter_.indices().load(emitter_.memoryOf(field, also_written), offset, conditions);
                        }),
                 conditions);
}

void ReductionEmitter::store(const Value& state, const Partials& partials, const Point& point,
                             const std::vector<Index>& conditions) {
  const Index offset = emitter_.at(partials.offset, point);
  for (size_t i = 0; i < fields_.size(); ++i) {
    const Value field = fieldOf(state, i);
    emitter_.indices().store(emitter_.memoryOf(partials.fields[i], true), offset, field, conditions);
  }
}

// None of these is reused by its text, since a state may be a variable that changes.

Value ReductionEmitter::fieldOf(const Value& state, size_t field) {
  return builder_.declare("field", {fields_[field].dtype, state.type.lanes}, format("fieldOf<{}>({})", field, state));
}

Value ReductionEmitter::merged(const Value& a, const Value& b) {
  return {format("merge<{}>({}, {})", reducer_, a, b), a.type};
}

Value ReductionEmitter::folded(const Value& state) {
  return state.isVector() ? Value{format("fold<{}>({})", reducer_, state), Type::deduced()} : state;
}

ReductionEmitter::Carry ReductionEmitter::startCarry(int lanes) {
  const Value start = identity(lanes);
  return {builder_.declare("steps", {DataType::Int32}, "0"), builder_.declare("earlier", start.type, start.text)};
}

void ReductionEmitter::carry(const Carry& carry, const Value& running, int64_t terms_per_step) {
  builder_.run(format("carry<{}, {}>({}, {}, {}, {})", reducer_, terms_per_step, carry.steps, carry.earlier, running,
                      identity(running.type.lanes)));
}

Value ReductionEmitter::resultOf(const Value& state) {
  return emitter_.convert(fieldOf(state, fields_.size() - 1), stage_.expr->output()->dtype());
}

int64_t ReductionEmitter::bytesOf(const Value& state) const { return laneBytesOf(fields_) * state.type.lanes; }

Value ReductionEmitter::allocateSlots(KernelBuilder& builder, int64_t bytes, const Team& team) {
  if (!spansWarps(team)) return {"nullptr", Type::deduced()};
  const int64_t threads = builder.kernel().launch.threads;
  return builder.allocateShared("void", bytes * threads / std::max<int64_t>(32, team.stride) * team.stride);
}

Value ReductionEmitter::publish(const Value& state, const Team& team, const Value& slots) {
  if (team.width == 1) return state;
  return builder_.declare("warp", state.type,
                          format("publish<{}, {}, {}>({}, {})", reducer_, team.width, team.stride, state, slots));
}

Value ReductionEmitter::collect(const Value& state, const Team& team, const Value& slots) {
  if (!spansWarps(team)) return state;
  return builder_.declare(
      "total", state.type,
      format("collect<{}, {}, {}, decltype({})>({})", reducer_, team.width, team.stride, state, slots));
}

Value ReductionEmitter::publishToCluster(const Value& state) {
  return builder_.declare("slot", Type::deduced(),
                          format("publishToCluster({}, {})", state, builder_.allocateShared("void", bytesOf(state))));
}

Value ReductionEmitter::collectFromCluster(const Value& slot, int blocks) {
  return builder_.declare("total", Type::deduced(), format("collectFromCluster<{}, {}>({})", reducer_, blocks, slot));
}

}  // namespace braze
