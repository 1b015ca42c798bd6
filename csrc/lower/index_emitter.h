#pragma once

#include "braze/analysis/index.h"
#include "braze/lower/kernel_builder.h"

namespace braze {

// Turns indices over the kernel's own variables into statements: offsets, masks, loads and stores.
class IndexEmitter {
 public:
  using Value = kir::Value;

  // Where a tensor's elements are.
  struct Memory {
    Value pointer;
    DataType dtype;
    // Elements from a 16-byte boundary to the pointer.
    int64_t misalignment = 0;
  };

  IndexEmitter(KernelBuilder& builder, IndexSpace space) : builder_(builder), space_(std::move(space)) {}

  IndexSpace& space() { return space_; }

  // An unknown in [0, extent) that the kernel holds in `value`.
  Index variable(const Value& value, int64_t extent);
  // Says where an existing one is held from now on.
  void rebind(const Index& variable, const Value& value) { bound_[variable.terms[0].atom] = value; }
  // The number of a lane, in vectors of `lanes` lanes. It replaces any earlier one.
  Index lane(int64_t lanes);
  int lanes() const { return lanes_; }
  bool variesByLane(const Index& index) const { return (space_.variablesOf(index) & kByLane) != 0; }
  // The value at lane 0, if each further lane is `step` more.
  std::optional<Index> startOfRun(const Index& index, int64_t step = 1) const;

  Value valueOf(const Index& index);

  // A condition is an index that must be 0 or more. This gives one that is the same for all lanes, where there is one.
  Index uniformed(const Index& condition) const;
  // Opens a scope in which a uniform condition holds.
  void assume(const Index& condition);
  // A Bool for all the conditions, or nothing if they always hold.
  std::optional<Value> maskOf(const std::vector<Index>& conditions);

  // Lanes whose conditions fail cannot fault, and load anything. 16-bit floats and Bool move as bits.
  Value load(const Memory& memory, const Index& offset, const std::vector<Index>& conditions);
  // Whether the lanes at an offset are aligned chunks of 16 bytes, which is what copyAsync() takes.
  bool isWholeChunks(const Memory& memory, const Index& offset) const;
  // Starts a copy into a GPU's shared memory.
  void copyAsync(const Memory& to, const Index& slot, const Memory& from, const Index& offset,
                 const std::vector<Index>& conditions);
  void store(const Memory& memory, const Index& offset, const Value& value, const std::vector<Index>& conditions);

 private:
  static constexpr VariableSet kByLane = variableBit(63);

  Value atomValue(int id);
  Value sumOf(const std::vector<Index::Term>& terms);
  Value sizeOf(int64_t number);
  Value test(const Index& condition);
  std::optional<Value> both(const std::optional<Value>& a, const Value& b);
  bool isAligned(const Memory& memory, const Index& start) const;
  std::string alignmentOf(const Memory& memory, const Index& start) const;
  void noteMagnitude(const Index& index);

  KernelBuilder& builder_;
  IndexSpace space_;
  std::unordered_map<int, Value> bound_;
  int lanes_ = 1;
  int lane_atom_ = -1;
};

}  // namespace braze
