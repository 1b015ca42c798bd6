#include "braze/lower/shared_buffers.h"

#include <utility>

namespace braze {

const IndexEmitter::Memory& SharedBuffers::memoryOf(int use, DataType dtype, int64_t slot_count) {
  dtype = storedType(dtype);
  if (!buffers_.contains(use))
    buffers_[use] = {{builder_.allocateShared(kir::spellingOf(dtype), slot_count * sizeOf(dtype)), dtype}};
  return buffers_[use].memory;
}

void SharedBuffers::put(int use, const Point& point, const kir::Value& value, std::vector<Index> conditions) {
  pending_.push_back({use, point.slot, value, std::move(conditions)});
}

void SharedBuffers::flush(int64_t slot_count) {
  for (const auto& [use, slot, value, conditions] : std::exchange(pending_, {})) {
    const IndexEmitter::Memory& memory = memoryOf(use, value.type.dtype, slot_count);
    emitter_.indices().store(memory, slot, emitter_.convert(value, memory.dtype), conditions);
  }
}

void SharedBuffers::fetch(int use, const Use& load, const Point& point, int64_t slot_count) {
  const Index offset = emitter_.at(load.offset, point);
  const IndexEmitter::Memory from = emitter_.memoryOf(load.tensor, false);
  emitter_.indices().copyAsync(memoryOf(use, from.dtype, slot_count), point.slot, from, offset,
                               emitter_.conditionsOf(use, point));
}

void SharedBuffers::transposeSquares(int64_t slot_count) {
  for (const auto& [use, buffer] : buffers_) {
    builder_.run(format("transposeSquares<{}>({}, {})", emitter_.indices().lanes(), buffer.memory.pointer,
                        builder_.sizeArgument(slot_count)));
  }
}

void SharedBuffers::seal() {
  for (auto& [use, buffer] : buffers_) buffer.sealed = true;
}

std::optional<kir::Value> SharedBuffers::get(int use, const Point& point) {
  const auto buffer = buffers_.find(use);
  if (buffer == buffers_.end() || !buffer->second.sealed) return std::nullopt;
  return emitter_.indices().load(buffer->second.memory, point.slot, {});
}

std::vector<int> SharedBuffers::sealedUses() const {
  std::vector<int> uses;
  for (const auto& [use, buffer] : buffers_) {
    if (buffer.sealed) uses.push_back(use);
  }
  return uses;
}

}  // namespace braze
