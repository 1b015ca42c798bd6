#pragma once

#include "braze/analysis/reduction_state.h"
#include "braze/lower/emitter.h"
#include "braze/scheduler/schedule.h"

namespace braze {

// The statements that work on one reduction's state.
class ReductionEmitter {
 public:
  using Value = kir::Value;

  // Threads of a block that combine their states: `width` of them, `stride` apart.
  struct Team {
    int64_t width;
    int64_t stride;
  };

  ReductionEmitter(const Stage& stage, KernelBuilder& builder, Emitter& emitter);

  std::string_view reducer() const { return reducer_; }
  Value identity(int lanes);
  // The state of the one element at a point, or of none where a condition fails.
  Value ofElement(const Point& point, const std::vector<Index>& conditions);
  Value load(const Partials& partials, const Point& point, const std::vector<Index>& conditions,
             bool also_written = false);
  void store(const Value& state, const Partials& partials, const Point& point, const std::vector<Index>& conditions);

  Value merged(const Value& a, const Value& b);
  Value folded(const Value& state);
  // For a CPU's long loops: declares a second state before one, and sets a step's `running` state aside in it.
  struct Carry {
    Value steps;
    Value earlier;
  };
  Carry startCarry(int lanes);
  void carry(const Carry& carry, const Value& running, int64_t terms_per_step);
  Value resultOf(const Value& state);

  // Combining over a team takes publish(), then a barrier if the team spans warps, then collect().
  static bool spansWarps(const Team& team) { return team.width > 1 && team.width * team.stride > 32; }
  static Value allocateSlots(KernelBuilder& builder, int64_t bytes, const Team& team);
  Value allocateSlots(const Value& state, const Team& team) { return allocateSlots(builder_, bytesOf(state), team); }
  Value publish(const Value& state, const Team& team, const Value& slots);
  Value collect(const Value& state, const Team& team, const Value& slots);
  // The same over the blocks of a cluster, around a cluster barrier.
  Value publishToCluster(const Value& state);
  Value collectFromCluster(const Value& slot, int blocks);

 private:
  Value stateOf(std::vector<Value> fields, const std::vector<Index>& conditions);
  Value fieldOf(const Value& state, size_t field);
  int64_t bytesOf(const Value& state) const;

  const Stage& stage_;
  KernelBuilder& builder_;
  Emitter& emitter_;
  std::vector<StateField> fields_;
  std::string_view reducer_;
};

}  // namespace braze
