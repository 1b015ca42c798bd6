// Schedules running sums along one axis, with the pointwise work around them. A row is walked as a reduction would walk
// it. Where there are few rows, a first kernel adds up parts of each, and the second starts from the earlier parts.
#include "braze/base/containers.h"
#include "braze/scheduler/short_rows.h"
#include "braze/scheduler/transposed_rows.h"

namespace braze {
namespace {

// The totals of a row's parts cannot wait for another running sum.
bool maySplit(const IterationSpace& space) {
  return allOf(space.stages, [](const Stage& stage) { return stage.level == 0; });
}

}  // namespace

Verdict acceptsScan(const Problem& problem) {
  if (problem.segment.scans().empty()) return refuse("it has no running sum");
  if (!problem.segment.matmuls().empty() || !problem.segment.reductions().empty())
    return refuse("it has a matmul or a reduction");
  if (Verdict refusal = acceptsLoops(problem)) return refusal;
  const IterationSpace& space = problem.space();
  if (Verdict refusal = acceptsAxes(problem, space.stages[0].reduced, false)) return refusal;
  const RowProblem rows(problem, space.stages[0].reduced);
  if (Verdict refusal = acceptsStates(rows)) return refusal;
  if (hasTransposedRows(problem, rows.reduced)) return accept();
  if (!maySplit(space) && chooseRowParams(rows, true).parts > 1)
    return refuse("its rows are split, and one running sum needs another");
  return acceptsLayouts(problem, rows.accesses);
}

Schedule scheduleScan(const Problem& problem) {
  const RowProblem rows(problem, problem.space().stages[0].reduced);
  LoopKernel kernel = kernelFor(problem.space());
  kernel.scans = mapped(allAxes(kernel.space.stages.size()), [](int64_t stage) { return static_cast<int>(stage); });
  if (hasTransposedRows(problem, rows.reduced)) return scheduleTransposedRows(std::move(kernel), problem, rows.reduced);
  if (hasShortRows(rows)) return scheduleShortRows(std::move(kernel), rows);
  RowParams params = chooseRowParams(rows, maySplit(rows.space));
  params.resident_blocks = 0;
  applyRows(kernel, rows, params);

  Schedule schedule{format("{} {}", params.inner ? "inner" : "outer", kernel.domain)};
  if (params.parts > 1) {
    kernel.earlier = addPartials(kernel, rows, kernel.scans);
    LoopKernel totals{kernel.space, kernel.domain, kernel.reduced, kernel.scans};
    totals.written = kernel.earlier;
    totals.part_axis = kernel.part_axis;
    totals.backwards = problem.device.isCuda();
    schedule.steps.emplace_back(std::move(totals));
    schedule.parameters += ", split";
  }
  schedule.steps.emplace_back(std::move(kernel));
  return schedule;
}

}  // namespace braze
