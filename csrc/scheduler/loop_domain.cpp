#include "braze/scheduler/loop_domain.h"

#include "braze/base/containers.h"
#include "braze/base/format.h"

namespace braze {

LoopDomain::Axis LoopDomain::add(Node node) {
  nodes_.push_back(node);
  return static_cast<Axis>(nodes_.size()) - 1;
}

LoopDomain::Axis LoopDomain::root(int variable, int64_t extent) {
  const Axis axis = add({extent, variableBit(variable)});
  steps_.emplace_back(Root{variable, axis});
  return axis;
}

LoopDomain::Axis LoopDomain::merge(const std::vector<Axis>& parts) {
  if (parts.size() == 1) return parts[0];
  Node merged{1, 0, parts.empty()};
  for (const Axis part : parts) {
    merged.extent *= nodes_[part].extent;
    merged.variables |= nodes_[part].variables;
  }
  const Axis axis = add(merged);
  steps_.emplace_back(Merge{parts, axis});
  return axis;
}

LoopDomain::Halves LoopDomain::split(Axis axis, int64_t factor) {
  const Halves halves = splitBySize(axis, factor);
  nodes_[halves.inner].fixed = true;
  nodes_[halves.outer].fixed = nodes_[axis].fixed;
  // The whole axis under another name needs the tests that the axis needs, and no more.
  if (factor == 1) nodes_[halves.outer].bounded_by_parent = nodes_[axis].bounded_by_parent;
  return halves;
}

LoopDomain::Halves LoopDomain::splitBySize(Axis axis, int64_t factor) {
  const Node parent = nodes_[axis];
  const Halves halves{add({ceilDiv(parent.extent, factor), parent.variables, false, true}),
                      add({factor, parent.variables})};
  steps_.emplace_back(Split{axis, halves});
  return halves;
}

LoopDomain::Axis LoopDomain::skew(Axis axis, Index origin, int64_t multiple) {
  const Axis child = add({nodes_[axis].extent + multiple - 1, nodes_[axis].variables, false, true});
  steps_.emplace_back(Skew{axis, child, std::move(origin), multiple});
  return child;
}

void LoopDomain::parallelize(Axis axis, ParallelType type) { loops_.push_back({axis, type}); }

int64_t LoopDomain::extentOf(ParallelType type) const {
  return numelOf(mapped(loops_, [&](const Loop& loop) { return loop.type == type ? nodes_[loop.axis].extent : 1; }));
}

std::string toString(const LoopDomain& domain) {
  static constexpr std::string_view kNames[] = {"BIDx", "TIDx", "Serial", "Unroll", "Vectorize"};
  std::vector<std::string> loops;
  for (const auto& [axis, type] : domain.loops()) {
    const std::string_view name = kNames[static_cast<int>(type)];
    const bool constant = domain[axis].fixed || type == ParallelType::Unroll;
    if (!constant || domain[axis].extent > 1)
      loops.push_back(constant ? format("{} {}", name, domain[axis].extent) : std::string(name));
  }
  return format("{}", loops);
}

}  // namespace braze
