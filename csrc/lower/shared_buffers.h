#pragma once

#include <map>

#include "braze/lower/emitter.h"

namespace braze {

// Values of uses that a block keeps in shared memory, each at its point's slot.
class SharedBuffers {
 public:
  SharedBuffers(KernelBuilder& builder, Emitter& emitter) : builder_(builder), emitter_(emitter) {}

  // Notes a value for the next flush(). Writing it at once could hold up the loads that follow.
  void put(int use, const Point& point, const kir::Value& value, std::vector<Index> conditions = {});
  void flush(int64_t slot_count);
  // Starts copying a load's vector, with no register in between. It must be whole chunks.
  void fetch(int use, const Use& load, const Point& point, int64_t slot_count);

  // From now on, get() answers for all that was written.
  void seal();
  // For a CPU's tiles, which scheduler/transpose.cpp lays out.
  void transposeSquares(int64_t slot_count);
  std::optional<kir::Value> get(int use, const Point& point);
  std::vector<int> sealedUses() const;

 private:
  struct Buffer {
    IndexEmitter::Memory memory;
    bool sealed = false;
  };
  struct Pending {
    int use;
    Index slot;
    kir::Value value;
    std::vector<Index> conditions;
  };

  const IndexEmitter::Memory& memoryOf(int use, DataType dtype, int64_t slot_count);

  KernelBuilder& builder_;
  Emitter& emitter_;
  std::map<int, Buffer> buffers_;
  std::vector<Pending> pending_;
};

}  // namespace braze
