#pragma once

#include "braze/scheduler/registry.h"

namespace braze {

struct SegmentedGroup {
  Problem problem;
  SchedulerType scheduler;
  // The groups whose outputs it reads.
  std::vector<int> producers;
  // Why it was not joined to them, or to a group that reads what it reads.
  std::vector<std::string> refusals;
  // For a chain of matmuls: its estimated time as one segment, and apart.
  std::string estimates;
};

// Cuts a fusion into segments that each have a scheduler, producers first. Throws if an op has none.
std::vector<SegmentedGroup> segmentFusion(const Fusion& fusion, const Target& target);

}  // namespace braze
