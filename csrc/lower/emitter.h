// The one emitter: it answers "the value of this use at this point". Loop bodies, prologues and epilogues all come from
// it.
#pragma once

#include "braze/analysis/iteration_space.h"
#include "braze/lower/index_emitter.h"

namespace braze {

// A point of the loops: each variable of the space, in terms of the kernel's own.
struct Point {
  // Loops may run past the end of an axis. The variables in `covers` are valid only where the condition is 0 or more.
  struct Guard {
    Index condition;
    VariableSet covers;
  };

  Coordinates variables;
  std::vector<Guard> guards;
  // For the lowering's own use: which of a thread's rows this is, and its place in a shared buffer.
  int row = 0;
  Index slot;

  std::vector<Index> guardsOf(VariableSet used) const;
};

class Emitter {
 public:
  using Value = kir::Value;

  Emitter(const IterationSpace& space, KernelBuilder& builder);

  IndexEmitter& indices() { return indices_; }

  // Asked first for every use. It must answer for a stage's result.
  std::function<std::optional<Value>(int use, const Point&)> provide;
  // Told of every value that is computed.
  std::function<void(int use, const Point&, const Value&)> observe;

  // Whether a use is computed as TanhOfUnrounded, and those of them whose operands are known to be within its limit.
  bool takesTanhOfUnrounded(int use) const;
  std::vector<int> near_zero;

  // In the type that arithmetic uses.
  Value valueOf(int use, const Point& point);
  // As it is to lie in memory.
  Value bitsOf(int use, const Point& point);
  // In whichever of the two forms it has first.
  Value rawValueOf(int use, const Point& point);

  Index at(const Index& index, const Point& point);
  // All that must hold for a use to exist at a point.
  std::vector<Index> conditionsOf(int use, const Point& point);

  IndexEmitter::Memory memoryOf(TensorView* tensor, bool written);
  // Writes an output. `spanned` are the variables that the loops run through; along those that the output lacks, only
  // the first point writes.
  void store(const Store& store, const Value& bits, const Point& point, VariableSet spanned,
             std::vector<Index> conditions = {});

  Value convert(const Value& value, DataType dtype);

 private:
  std::string keyOf(int use, const Point& point) const;
  // The operands of such a use may no longer be at hand, so no shortcut may reach beneath it.
  bool wasProvided(int use, const Point& point) const;
  Value compute(int id, const Point& point);
  Value load(int id, const Point& point);
  Value elementwise(int id, const Point& point);
  std::optional<Value> multiplyAdd(const Use& use, const Point& point);
  std::optional<Value> timesReciprocal(const Use& use, const Point& point);
  std::optional<Value> quickErfOrTanh(int id, const Point& point);
  Value choose(const Use& use, const Point& point);
  Value random(const Use& use, const Point& point);
  Index checkedIndex(int atom, const Point& point);
  Value maskOf(int use, const Point& point);
  kir::Accuracy accuracyOf(const TensorView* tensor) const;

  const IterationSpace& space_;
  KernelBuilder& builder_;
  IndexEmitter indices_;
  std::unordered_map<const TensorView*, kir::Accuracy> accuracies_;
  // The atom for each checked index, by its variable's name.
  std::unordered_map<std::string, Index> checked_;
};

}  // namespace braze
