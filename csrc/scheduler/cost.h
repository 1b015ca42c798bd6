#pragma once

#include "braze/scheduler/registry.h"

namespace braze {

// Roughly, the instructions that one element of a use takes.
double workOf(const Use& use);
// The same for all uses, for one point of the loops.
double workPerPoint(const IterationSpace& space);

// The instructions that go into computing elements more than once, which storing them would save.
double repeatedWorkOf(const Problem& problem);
// For a segment without a matmul: whether they add less time than one more launch would.
bool repeatsCostLessThanACut(const Problem& problem);

// What a segment reads and writes, counting each element of a tensor at most once.
int64_t bytesOf(const Problem& problem);
int64_t flopsOf(const Problem& problem);

// An estimate in microseconds, good enough to tell whether joining two segments pays.
double timeOf(const Problem& problem, std::optional<SchedulerType> scheduler);

}  // namespace braze
