#include "braze/lower/index_emitter.h"

#include "braze/base/containers.h"
#include "braze/scheduler/schedule.h"

namespace braze {

namespace {

// For the table of known values. No expression starts with one of the marks that are used here.
std::string keyOf(char mark, const Index& index) {
  std::string key(1, mark);
  appendKey(key, index);
  return key;
}

}  // namespace

using kir::Type;
using kir::Value;

Index IndexEmitter::variable(const Value& value, int64_t extent) {
  Index index = space_.variable(extent, value.isVector() ? kByLane : 0);
  rebind(index, value);
  noteMagnitude(index);
  return index;
}

Index IndexEmitter::lane(int64_t lanes) {
  lanes_ = static_cast<int>(lanes);
  if (lanes == 1) return 0;
  Index index = variable({format("laneNumbers<Index, {}>()", lanes), Type::index(lanes_)}, lanes);
  lane_atom_ = index.terms[0].atom;
  return index;
}

std::optional<Index> IndexEmitter::startOfRun(const Index& index, int64_t step) const {
  if (lanes_ == 1) return std::nullopt;
  Index start = index - Index::ofAtom(lane_atom_) * step;
  return variesByLane(start) ? std::nullopt : std::optional(std::move(start));
}

void IndexEmitter::noteMagnitude(const Index& index) {
  double magnitude = std::abs(static_cast<double>(index.constant));
  for (const auto& [atom, coefficient] : index.terms) {
    magnitude += std::abs(static_cast<double>(coefficient)) *
                 static_cast<double>(std::max<int64_t>(space_.atom(atom).range.high, 1));
  }
  builder_.kernel().wide_indices |= magnitude >= INT32_MAX;
}

// Only the numbers that no size can change are written into the kernel.
Value IndexEmitter::sizeOf(int64_t number) {
  if (std::abs(number) <= 1 || number == lanes_) return {format("Index({})", number), Type::index()};
  return builder_.sizeArgument(number);
}

Value IndexEmitter::atomValue(int id) {
  const IndexSpace::Atom atom = space_.atom(id);
  if (atom.kind == IndexSpace::AtomKind::Variable) return bound_.at(id);
  std::string key = keyOf('/', atom.dividend);
  appendKey(key, atom.divisor);
  const Value dividend = valueOf(atom.dividend);
  const Value divisor = builder_.reuse(std::move(key), [&] { return builder_.divisorArgument(atom.divisor); });
  const Value quotient = builder_.define("quotient", dividend.type, format("quotientOf({}, {})", dividend, divisor));
  if (atom.kind == IndexSpace::AtomKind::Quotient) return quotient;
  return builder_.define("remainder", dividend.type, format("{} - {} * Index({}.value)", dividend, quotient, divisor));
}

Value IndexEmitter::sumOf(const std::vector<Index::Term>& terms) {
  // The terms that all lanes share come first, so that they are added as scalars.
  std::vector<Index::Term> ordered = terms;
  std::stable_partition(ordered.begin(), ordered.end(),
                        [&](const Index::Term& term) { return !variesByLane(Index::ofAtom(term.atom)); });
  Index prefix;
  std::optional<Value> sum;
  for (const Index::Term& term : ordered) {
    prefix = prefix + Index::ofAtom(term.atom) * term.coefficient;
    sum = builder_.reuse(keyOf('=', prefix), [&] {
      Value atom = atomValue(term.atom);
      if (!sum && term.coefficient == 1) return atom;
      const std::string product = term.coefficient == 1 ? atom.text : format("{} * {}", atom, sizeOf(term.coefficient));
      return builder_.define("i", atom.type, sum ? format("{} + {}", *sum, product) : product);
    });
  }
  return *sum;
}

Value IndexEmitter::valueOf(const Index& index) {
  noteMagnitude(index);
  if (index.isConstant()) return builder_.reuse(keyOf('=', index), [&] { return sizeOf(index.constant); });
  Value sum = sumOf(index.terms);
  if (index.constant == 0) return sum;
  return builder_.reuse(keyOf('=', index),
                        [&] { return builder_.define("i", sum.type, format("{} + {}", sum, sizeOf(index.constant))); });
}

Index IndexEmitter::uniformed(const Index& condition) const {
  const int64_t sign = lanes_ == 1 ? 0 : condition.coefficientOf(lane_atom_);
  if (std::abs(sign) != 1) return condition;
  // The bound falls between two vectors.
  Index rest = condition - Index::ofAtom(lane_atom_) * sign;
  return !variesByLane(rest) && (rest + (sign < 0 ? 1 : 0)).isMultipleOf(lanes_) ? rest : condition;
}

Value IndexEmitter::test(const Index& condition) {
  // The sum and the bound are compared, never added.
  noteMagnitude(condition - condition.constant);
  noteMagnitude(condition.constant);
  if (condition.isConstant()) return KernelBuilder::literal(condition.constant >= 0, DataType::Bool);
  return builder_.reuse(keyOf('>', condition), [&] {
    const int64_t sign = lanes_ == 1 ? 0 : condition.coefficientOf(lane_atom_);
    if (const Index rest = condition - Index::ofAtom(lane_atom_) * sign; std::abs(sign) == 1 && !variesByLane(rest)) {
      const Value edge = valueOf(sign > 0 ? rest * -1 : rest + 1);
      return builder_.define("inside", {DataType::Bool, lanes_, Type::Kind::Deduced},
                             format("{}<{}>({})", sign > 0 ? "lanesFrom" : "lanesBelow", lanes_, edge));
    }
    // An upper bound is tested on the positive sum, which an offset usually shares.
    const bool upper = condition.terms.back().coefficient < 0;
    const Value sum = sumOf((upper ? condition * -1 : condition).terms);
    const Value bound =
        condition.constant == 0 ? sizeOf(0) : builder_.sizeArgument(upper ? condition.constant : -condition.constant);
    return builder_.define("inside", {DataType::Bool, sum.type.lanes},
                           format("toMask({} {} {})", sum, upper ? "<=" : ">=", bound));
  });
}

void IndexEmitter::assume(const Index& condition) {
  if (const std::optional<Value> holds = maskOf({condition})) {
    builder_.openIf(*holds);
    builder_.remember(keyOf('?', condition), *holds);
  }
}

std::optional<Value> IndexEmitter::both(const std::optional<Value>& a, const Value& b) {
  if (!a) return b;
  return builder_.define("inside", {DataType::Bool, b.type.lanes, Type::Kind::Deduced},
                         format("bothOf({}, {})", *a, b));
}

std::optional<Value> IndexEmitter::maskOf(const std::vector<Index>& conditions) {
  std::vector<Index> open;
  for (const Index& given : conditions) {
    const Index condition = uniformed(given);
    if (space_.rangeOf(condition).low < 0 && builder_.find(keyOf('?', condition)) == nullptr)
      addUnique(open, condition);
  }
  std::stable_partition(open.begin(), open.end(), [&](const Index& condition) { return !variesByLane(condition); });
  std::optional<Value> mask;
  for (const Index& condition : open) mask = both(mask, test(condition));
  return mask;
}

bool IndexEmitter::isAligned(const Memory& memory, const Index& start) const {
  return (start + memory.misalignment).isMultipleOf(std::min<int64_t>(lanes_, 16 / braze::sizeOf(memory.dtype)));
}

// A CPU does not care, and saying so would make more kernels.
std::string IndexEmitter::alignmentOf(const Memory& memory, const Index& start) const {
  return builder_.onGpu() && isAligned(memory, start) ? "kAligned" : "kAnywhere";
}

Value IndexEmitter::load(const Memory& memory, const Index& offset, const std::vector<Index>& conditions) {
  const DataType dtype = storedType(memory.dtype);
  const std::optional<Value> mask = maskOf(conditions);
  const Value allowed = mask.value_or(KernelBuilder::literal(true, DataType::Bool));
  if (!variesByLane(offset)) {
    return builder_.define("loaded", {dtype},
                           format("loadOne({}, {}, {})", memory.pointer, valueOf(offset),
                                  allowed.isVector() ? format("anyLane({})", allowed) : allowed.text));
  }
  if (const std::optional<Index> start = startOfRun(offset)) {
    return builder_.define("loaded", {dtype, lanes_},
                           format("load<{}, {}>({}, {}, {})", lanes_, alignmentOf(memory, *start), memory.pointer,
                                  valueOf(*start), allowed));
  }
  if (const std::optional<Index> start = startOfRun(offset * -1)) {
    const Index lowest = *start * -1 - (lanes_ - 1);
    const std::string turned = allowed.isVector() ? format("reversed({})", allowed) : allowed.text;
    return builder_.define("loaded", {dtype, lanes_},
                           format("reversed(load<{}, {}>({}, {}, {}))", lanes_, alignmentOf(memory, lowest),
                                  memory.pointer, valueOf(lowest), turned));
  }
  const int64_t step = offset.coefficientOf(lane_atom_);
  const bool spaced = !builder_.onGpu() && isSpaced(step, lanes_);
  if (const std::optional<Index> start = spaced ? startOfRun(offset, step) : std::nullopt) {
    return builder_.define(
        "loaded", {dtype, lanes_},
        format("loadSpaced<{}, {}>({}, {}, {})", step, lanes_, memory.pointer, valueOf(*start), allowed));
  }
  // An idle lane reads the first element, which every tensor has.
  Value offsets = valueOf(offset);
  if (mask) offsets = builder_.select(*mask, offsets, sizeOf(0));
  if (!builder_.onGpu()) offsets = builder_.define("lanes", Type::deduced(lanes_), format("spill({})", offsets));
  return builder_.define("gathered", {dtype, lanes_}, format("gather({}, {})", memory.pointer, offsets));
}

bool IndexEmitter::isWholeChunks(const Memory& memory, const Index& offset) const {
  const std::optional<Index> start = startOfRun(offset);
  return start && isAligned(memory, *start) && lanes_ * braze::sizeOf(memory.dtype) >= 16;
}

void IndexEmitter::copyAsync(const Memory& to, const Index& slot, const Memory& from, const Index& offset,
                             const std::vector<Index>& conditions) {
  BRAZE_ASSERT(isWholeChunks(from, offset), "a copy to shared memory is not aligned");
  const Value allowed = maskOf(conditions).value_or(KernelBuilder::literal(true, DataType::Bool));
  const Value place = valueOf(startOfRun(slot).value());
  builder_.run(format("fetch<{}>({} + {}, {}, {}, {})", lanes_, to.pointer, place, from.pointer,
                      valueOf(startOfRun(offset).value()), allowed));
}

void IndexEmitter::store(const Memory& memory, const Index& offset, const Value& value,
                         const std::vector<Index>& conditions) {
  const Value allowed = maskOf(conditions).value_or(KernelBuilder::literal(true, DataType::Bool));
  if (!variesByLane(offset) && !value.isVector() && !allowed.isVector()) {
    builder_.run(format("storeOne({}, {}, {}, {})", memory.pointer, valueOf(offset), value, allowed));
  } else if (const std::optional<Index> start = startOfRun(offset)) {
    const Value first = valueOf(*start);
    builder_.run(format("store<{}>({}, {}, {}, {})", alignmentOf(memory, *start), memory.pointer, first,
                        builder_.splat(value, lanes_), allowed));
  } else {
    const Value offsets = builder_.splat(valueOf(offset), lanes_);
    builder_.run(format("scatter({}, {}, {}, {})", memory.pointer, offsets, builder_.splat(value, lanes_), allowed));
  }
}

}  // namespace braze
