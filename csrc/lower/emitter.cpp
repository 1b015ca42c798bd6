#include "braze/lower/emitter.h"

#include <bit>
#include <cmath>

#include "braze/analysis/values.h"
#include "braze/base/containers.h"
#include "braze/lower/accuracy.h"

namespace braze {

using kir::Type;
using kir::Value;

std::vector<Index> Point::guardsOf(VariableSet used) const {
  std::vector<Index> conditions;
  for (const Guard& guard : guards) {
    if ((guard.covers & used) != 0) conditions.push_back(guard.condition);
  }
  return conditions;
}

Emitter::Emitter(const IterationSpace& space, KernelBuilder& builder)
    : space_(space), builder_(builder), indices_(builder, space.indices) {
  if (builder.onGpu()) accuracies_ = findAccuracies(space);
}

kir::Accuracy Emitter::accuracyOf(const TensorView* tensor) const {
  const auto found = accuracies_.find(tensor);
  return found != accuracies_.end() && tensor->dtype() == DataType::Float ? found->second : kir::Accuracy::Full;
}

std::string Emitter::keyOf(int use, const Point& point) const {
  const VariableSet variables = space_.uses[use].variables;
  std::string key = "@";
  appendKey(key, use);
  for (VariableSet rest = variables; rest != 0; rest &= rest - 1) {
    if (const size_t variable = std::countr_zero(rest); variable < point.variables.size())
      appendKey(key, point.variables[variable]);
  }
  for (const Point::Guard& guard : point.guards) {
    if ((guard.covers & variables) != 0) appendKey(key, guard.condition);
  }
  return key;
}

Value Emitter::rawValueOf(int use, const Point& point) {
  // A use is on the list twice: to put its operands there, and then to be computed from them.
  std::vector<std::pair<int, bool>> pending{{use, false}};
  while (!pending.empty()) {
    const auto [next, operands_done] = pending.back();
    pending.pop_back();
    std::string key = keyOf(next, point);
    if (builder_.find(key) != nullptr) continue;
    if (operands_done) {
      const Value value = builder_.remember(std::move(key), compute(next, point));
      if (observe) observe(next, point, value);
    } else if (std::optional<Value> given = provide ? provide(next, point) : std::nullopt) {
      builder_.remember("given" + key, *given);
      builder_.remember(std::move(key), *std::move(given));
    } else {
      pending.emplace_back(next, true);
      const std::vector<Use::Operand>& operands = space_.uses[next].operands;
      for (auto operand = operands.rbegin(); operand != operands.rend(); ++operand)
        pending.emplace_back(operand->use, false);
    }
  }
  return *builder_.find(keyOf(use, point));
}

bool Emitter::wasProvided(int use, const Point& point) const {
  return builder_.find("given" + keyOf(use, point)) != nullptr;
}

Value Emitter::valueOf(int use, const Point& point) {
  return convert(rawValueOf(use, point), computeType(space_.uses[use].tensor->dtype()));
}

Value Emitter::bitsOf(int use, const Point& point) {
  return convert(rawValueOf(use, point), storedType(space_.uses[use].tensor->dtype()));
}

Value Emitter::convert(const Value& value, DataType dtype) {
  const DataType from = value.type.dtype;
  const Type type{dtype, value.type.lanes};
  if (from == dtype && value.type.kind == Type::Kind::Data) return value;
  if (is16BitFloat(from))
    return convert(builder_.define("wide", {DataType::Float, type.lanes}, format("from{}({})", from, value)), dtype);
  if (is16BitFloat(dtype))
    return builder_.define("narrow", type, format("to{}({})", dtype, convert(value, DataType::Float)));
  if (dtype == DataType::Bool) return builder_.define("nonzero", type, format("isNonzero({})", value));
  if (from == DataType::Bool)
    return builder_.select(value, KernelBuilder::literal(1, dtype), KernelBuilder::literal(0, dtype));
  // By way of a wider integer, so that a float out of range wraps as in PyTorch.
  if (isFloating(from) && sizeOf(dtype) == 1) return convert(convert(value, DataType::Int32), dtype);
  return builder_.define("cast", type, format("convert<{}>({})", kir::spellingOf(dtype), value));
}

Index Emitter::at(const Index& index, const Point& point) {
  return indices_.space().substitute(index, [&](int atom) {
    return space_.indirections.contains(atom) ? checkedIndex(atom, point) : point.variables[atom];
  });
}

std::vector<Index> Emitter::conditionsOf(int use, const Point& point) {
  return concatenated(
      point.guardsOf(space_.uses[use].variables),
      mapped(space_.uses[use].conditions, [&](const Index& condition) { return at(condition, point); }));
}

Value Emitter::maskOf(int use, const Point& point) {
  return indices_.maskOf(conditionsOf(use, point)).value_or(KernelBuilder::literal(true, DataType::Bool));
}

Index Emitter::checkedIndex(int atom, const Point& point) {
  const Indirection& indirection = space_.indirections.at(atom);
  const Value checked = builder_.reuse(format("checked {} {}", atom, keyOf(indirection.use, point)), [&] {
    const Value mask = maskOf(indirection.use, point);
    const Value index = valueOf(indirection.use, point);
    const int lanes = index.type.lanes;
    return builder_.define(
        "index", Type::index(lanes),
        format("checkedIndex<{}>(context, {}, {}, {}, \"{}\")", indirection.op->wraps, index,
               builder_.sizeArgument(indirection.bound),
               mask.type.lanes > lanes ? format("anyLane({})", mask) : mask.text, indirection.op->reported));
  });
  if (!checked_.contains(checked.text)) checked_[checked.text] = indices_.variable(checked, indirection.bound);
  return checked_[checked.text];
}

IndexEmitter::Memory Emitter::memoryOf(TensorView* tensor, bool written) {
  return {builder_.pointerTo(tensor, written), tensor->dtype(), tensor->storage.misalignment / sizeOf(tensor->dtype())};
}

void Emitter::store(const Store& store, const Value& bits, const Point& point, VariableSet spanned,
                    std::vector<Index> conditions) {
  const Use& use = space_.uses[store.use];
  append(conditions, point.guardsOf(spanned));
  // Where a loop has no variables, all its threads are at the same element. Only one may write what another still
  // reads.
  for (const Point::Guard& guard : point.guards) {
    if (guard.covers == 0) conditions.push_back(guard.condition);
  }
  for (const int variable : space_.variablesIn(spanned & ~use.variables))
    conditions.push_back(point.variables[variable] * -1);

  indices_.store(memoryOf(store.tensor, true), at(store.offset, point), bits, conditions);
}

Value Emitter::load(int id, const Point& point) {
  const Use& use = space_.uses[id];
  if (use.tensor->isScalar() || use.tensor->storage.device != builder_.kernel().device)
    return builder_.hostValueOf(use.tensor);
  const Index offset = at(use.offset, point);
  const std::vector<Index> conditions = conditionsOf(id, point);
  return indices_.load(memoryOf(use.tensor, false), offset, conditions);
}

Value Emitter::compute(int id, const Point& point) {
  const Use& use = space_.uses[id];
  if (use.kind == Use::Kind::Load) return load(id, point);
  BRAZE_ASSERT(use.kind == Use::Kind::Compute, "{} is read before it is finished", use.tensor);
  const Expr& expr = *use.tensor->definition();
  const DataType dtype = use.tensor->dtype();
  const auto operand = [&](size_t position) { return valueOf(use.operands[position].use, point); };
  if (const auto* constant = expr.as<ConstantOp>()) {
    return constant->from_sizes ? builder_.numberArgument(constant->value, computeType(dtype))
                                : KernelBuilder::literal(constant->value, computeType(dtype));
  }
  if (expr.is<CastOp>()) return convert(operand(0), space_.rounds(id) ? dtype : computeType(dtype));
  if (expr.is<ElementwiseOp>()) return elementwise(id, point);
  if (expr.is<WhereOp>()) {
    const std::vector<Value> values{operand(0), operand(1), operand(2)};
    return builder_.select(values[0], values[1], values[2]);
  }
  if (expr.is<PadOp, CatOp>()) return choose(use, point);
  if (expr.is<IotaOp>()) return convert(indices_.valueOf(at(use.offset, point)), dtype);
  if (expr.is<RandomOp>()) return random(use, point);
  // An index is checked even where the data does not depend on it.
  if (expr.is<GatherOp>()) at(use.offset, point);
  return rawValueOf(use.operands.back().use, point);
}

Value Emitter::choose(const Use& use, const Point& point) {
  // Every operand can be out of reach where a later pad masks this one.
  if (use.operands.empty()) return KernelBuilder::literal(0, computeType(use.tensor->dtype()));
  // 16-bit values that are only moved need not be widened, and a constant among them is narrowed once.
  const auto isBits = [&](const Use::Operand& operand) {
    const Expr* expr = space_.computationOf(space_.beneathViews(operand.use));
    return is16BitFloat(rawValueOf(operand.use, point).type.dtype) || (expr != nullptr && expr->is<ConstantOp>());
  };
  const bool as_bits = is16BitFloat(use.tensor->dtype()) && allOf(use.operands, isBits);
  const auto valueOfOperand = [&](int operand) { return as_bits ? bitsOf(operand, point) : valueOf(operand, point); };
  Value result = valueOfOperand(use.operands.back().use);
  for (auto operand = use.operands.rbegin() + 1; operand != use.operands.rend(); ++operand) {
    const std::optional<Value> mask =
        indices_.maskOf(mapped(operand->bounds, [&](const Index& bound) { return at(bound, point); }));
    const Value value = valueOfOperand(operand->use);
    result = mask ? builder_.select(*mask, value, result) : value;
  }
  return result;
}

Value Emitter::random(const Use& use, const Point& point) {
  const Value seed = valueOf(use.operands[0].use, point);
  const Value stream = builder_.reuse(format("stream {}", use.tensor->id()), [&] {
    return builder_.numberArgument(int64_t{use.tensor->definedBy<RandomOp>()->stream}, DataType::Int);
  });
  const Index position = at(use.offset, point);
  const int lanes = indices_.lanes();
  // One run of Philox gives four neighbours.
  if (const std::optional<Index> start = indices_.startOfRun(position);
      start && start->isMultipleOf(4) && lanes % 4 == 0) {
    return builder_.define("random", {DataType::Float, lanes},
                           format("randomRun<{}>({}, {}, {})", lanes, seed, stream, indices_.valueOf(*start)));
  }
  const Value positions = indices_.valueOf(position);
  return builder_.define("random", {DataType::Float, positions.type.lanes},
                         format("randomEach({}, {}, {})", seed, stream, positions));
}

// A product with one reader may go into an FMA: it is not computed anywhere else, so its bits cannot differ.
std::optional<Value> Emitter::multiplyAdd(const Use& use, const Point& point) {
  if (!use.tensor->definition()->is(ElementwiseKind::add) || accuracyOf(use.tensor) == kir::Accuracy::Full)
    return std::nullopt;
  for (const int side : {0, 1}) {
    const Use& product = space_.uses[use.operands[side].use];
    if (product.kind != Use::Kind::Compute || !product.tensor->definition()->is(ElementwiseKind::mul) ||
        product.tensor->uses().size() != 1 || wasProvided(use.operands[side].use, point))
      continue;
    std::vector<Value> values{valueOf(product.operands[0].use, point), valueOf(product.operands[1].use, point),
                              valueOf(use.operands[1 - side].use, point)};
    const int lanes = std::max({values[0].type.lanes, values[1].type.lanes, values[2].type.lanes});
    return builder_.define("fma", {DataType::Float, lanes}, format("byLane<MultiplyAdd>({})", join(values)));
  }
  return std::nullopt;
}

// The second rounding is lost in the later one to 16 bits.
std::optional<Value> Emitter::timesReciprocal(const Use& use, const Point& point) {
  const Expr& expr = *use.tensor->definition();
  if (!expr.isDivision() || accuracyOf(use.tensor) == kir::Accuracy::Full) return std::nullopt;
  const double divisor = constantOf(expr.input(1)).value_or(0);
  if (!(std::abs(divisor) > 0x1p-100 && std::abs(divisor) < 0x1p100)) return std::nullopt;
  const Value dividend = valueOf(use.operands[0].use, point);
  const Value factor = builder_.reuse(format("reciprocal {}", use.operands[1].use),
                                      [&] { return builder_.numberArgument(1 / divisor, DataType::Float); });
  return builder_.define("scaled", dividend.type, format("{} * {}", dividend, factor));
}

std::optional<Value> Emitter::quickErfOrTanh(int id, const Point& point) {
  if (accuracyOf(space_.uses[id].tensor) == kir::Accuracy::Full) return std::nullopt;
  const auto areComputed = [&](const std::vector<int>& uses) {
    return !anyOf(uses, [&](int use) { return wasProvided(use, point); });
  };
  if (const std::optional<OnePlus> sum = onePlusAt(space_, id); sum && areComputed(sum->passed)) {
    const Value operand = valueOf(sum->operand, point);
    const Value value =
        builder_.define("one_plus", operand.type,
                        format("byLane<OnePlus{}>({})", sum->kind == ElementwiseKind::erf ? "Erf" : "Tanh", operand));
    if (sum->factor == 1) return value;
    return builder_.define("scaled", value.type,
                           format("{} * {}", value, KernelBuilder::literal(sum->factor, DataType::Float)));
  }
  if (!takesTanhOfUnrounded(id)) return std::nullopt;
  const TanhOfUnrounded tanh = tanhOfUnroundedAt(space_, id).value();
  if (!areComputed(tanh.passed)) return std::nullopt;
  // All the factors as one.
  const Value unscaled = valueOf(tanh.value, point);
  return builder_.define("tanh", unscaled.type,
                         format("byLane<{}>({} * {})", contains(near_zero, id) ? "TanhNearZero" : "TanhOfUnrounded",
                                unscaled, builder_.numberArgument(tanh.factor, DataType::Float)));
}

bool Emitter::takesTanhOfUnrounded(int use) const {
  return accuracyOf(space_.uses[use].tensor) == kir::Accuracy::Quick && tanhOfUnroundedAt(space_, use);
}

Value Emitter::elementwise(int id, const Point& point) {
  const Use& use = space_.uses[id];
  // The gradient of a square has this.
  if (use.tensor->definition()->is(ElementwiseKind::pow) && constantOf(use.tensor->definition()->input(1)) == 1)
    return valueOf(use.operands[0].use, point);
  if (std::optional<Value> quick = quickErfOrTanh(id, point)) return *quick;
  if (std::optional<Value> fused = multiplyAdd(use, point)) return *fused;
  if (std::optional<Value> product = timesReciprocal(use, point)) return *product;
  const ElementwiseInfo& info = infoOf(use.tensor->definedBy<ElementwiseOp>()->kind);
  std::vector<Value> operands =
      mapped(use.operands, [&](const Use::Operand& operand) { return valueOf(operand.use, point); });
  const bool floats = isFloating(operands[0].type.dtype);
  // A GPU gives PyTorch's unspecified value instead.
  if (!floats && info.has(kDivides) && !builder_.onGpu()) {
    const Value mask = maskOf(id, point);
    builder_.run(format("checkDivisor(context, {}, {}, \"{}\")",
                        builder_.splat(operands[1], std::max(mask.type.lanes, operands[1].type.lanes)), mask,
                        info.name));
  }
  const kir::OpFunction function{info.kind, floats, info.has(kCostly) ? accuracyOf(use.tensor) : kir::Accuracy::Full};
  builder_.kernel().ops.insert(function);
  const int lanes = std::max(operands[0].type.lanes, operands.back().type.lanes);
  const bool by_lane = lanes > 1 && (builder_.onGpu() || info.has(kByLane) || (!floats && info.has(kCostly)));
  if (!by_lane) operands = mapped(operands, [&](const Value& operand) { return builder_.splat(operand, lanes); });
  return builder_.define(std::string(info.name) + "_", {use.tensor->dtype(), lanes},
                         by_lane ? format("byLane<{}>({})", function.name(), join(operands))
                                 : format("{}::of({})", function.name(), join(operands)));
}

}  // namespace braze
