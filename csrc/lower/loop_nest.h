#pragma once

#include "braze/lower/emitter.h"
#include "braze/scheduler/schedule.h"

namespace braze {

// A loop domain inside a kernel: it gives each loop its variable, and finds the points that a thread is at.
class LoopNest {
 public:
  using Axis = LoopDomain::Axis;
  // The loops over the reduced variables, or the others.
  enum class Part : uint8_t { Rows, Steps };

  // `blocks_from` is a nest with the same block axes, if there is one.
  LoopNest(const LoopDomain& domain, VariableSet reduced, size_t variable_count, KernelBuilder& builder,
           IndexEmitter& indices, const LoopNest* blocks_from = nullptr);

  // Opens a part's serial loops. Close them through the builder.
  void open(Part part, bool backwards = false);
  // The same, and then skips the rest of the scope where all its points are past the end.
  void openGuarded(Part part, bool backwards = false);

  // One point for each unrolled row. The reduced variables have no meaning there.
  std::vector<Point> rowPoints();
  // One for each unrolled step of each unrolled row, with the rows innermost. `turn` stands in for the serial loop over
  // rows.
  std::vector<Point> stepPoints(const std::optional<Index>& turn = {});
  // The same, with other values for some loops.
  std::vector<Point> pointsWith(const std::map<Axis, Index>& values);
  std::vector<Axis> leavesOf(Part part, ParallelType type) const;
  int64_t extentOf(Axis axis) const { return domain_[axis].extent; }
  std::optional<Axis> innermost(Part part, ParallelType type) const;
  Index currentTurn() const { return leaves_[leavesOf(Part::Rows, ParallelType::Serial).at(0)]; }
  // By default a slot counts all points of the block in one turn of its rows.
  void setSlots(const LoopKernel::Slots& slots) { slots_ = &slots; }
  int64_t slotCount() const;

  const Index& indexOf(Axis leaf) const { return leaves_[leaf]; }
  bool has(Part part, ParallelType type) const { return extentOf(part, type) > 1; }
  int64_t extentOf(Part part, ParallelType type) const;
  // How far apart in the block the threads of a part are.
  int64_t threadStrideOf(Part part) const;
  // Conditions that hold for only the first of the threads or blocks of a part.
  std::vector<Index> isFirst(Part part, ParallelType type) const;

 private:
  Part partOf(Axis axis) const { return (domain_[axis].variables & reduced_) != 0 ? Part::Steps : Part::Rows; }

  int64_t rangeOf(Axis axis) const;
  void bindBlocks();
  void copyBlocks(const LoopNest& other);
  void bindThreads();
  std::vector<std::vector<Index>> unrolled(std::vector<std::vector<Index>> leaves, Part part) const;
  Point resolve(std::vector<Index> nodes);

  const LoopDomain& domain_;
  VariableSet reduced_;
  size_t variable_count_;
  KernelBuilder& builder_;
  IndexEmitter& indices_;
  // By axis; 0 for all that are not leaves, and for unrolled ones.
  std::vector<Index> leaves_;
  const LoopKernel::Slots* slots_ = nullptr;
};

}  // namespace braze
