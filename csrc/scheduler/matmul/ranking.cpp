#include "braze/scheduler/matmul/ranking.h"

#include <bit>
#include <unordered_map>

#include "braze/analysis/operand_matrix.h"
#include "braze/base/containers.h"
#include "braze/base/hash.h"
#include "braze/scheduler/cost.h"
#include "braze/scheduler/matmul/gpu_candidates.h"

namespace braze {
namespace {

// With 16-bit results most costly functions have short forms.
double gpuWorkOf(const Use& use) {
  return use.variables == 0 || use.kind != Use::Kind::Compute ? 0 : std::min(workOf(use), 4.0);
}

MatmulSizes::Side sideOf(const Problem& problem, const MatmulAxes& axes, int operand) {
  const IterationSpace& space = problem.space();
  const Stage& first = space.stages[0];
  const std::vector<int> free = variablesOf(first, axes.free[operand]);
  MatmulSizes::Side side{extentOf(axes.free[operand]),
                         sharedOperandOf(space.stages) == operand ? 1 : std::ssize(space.stages)};
  const std::vector<bool> reached = space.reachedFrom({first.operands[operand]});
  const Use* largest = nullptr;
  for (size_t id = 0; id < reached.size(); ++id) {
    const Use& use = space.uses[id];
    if (!reached[id]) continue;
    if (use.kind == Use::Kind::Load && (largest == nullptr || use.tensor->bytes() > largest->tensor->bytes()))
      largest = &use;
    // Even an op that costs nothing, such as a copy, keeps the operand out of memory.
    if (use.kind == Use::Kind::Compute && !(use.tensor->definition()->isView() && use.tensor->storage.inlined))
      side.prologue_work += std::max(workOf(use), 0.1);
  }
  if (largest == nullptr) return side;
  side.k_major = isBestReadAlongK(space, *largest, free, space.variablesIn(first.reduced));
  side.element_bytes = sizeOf(largest->tensor->dtype());
  side.bytes = side.operands * bytesReadBy(space, *largest);
  if (side.prologue_work > 0) return side;
  for (const Stage& stage : space.stages) side.aligned &= isAligned(operandLayoutOf(*stage.pattern, axes, operand));
  side.on_cache_lines = false;
  const std::optional<OperandLayout> layout = operandLayoutOf(*first.pattern, axes, operand);
  if (!side.aligned) {
    side.may_skew = side.operands == 1 && layout && layout->k_major &&
                    allOf(layout->batch_strides, [](int64_t stride) { return stride % 8 == 0; });
    return side;
  }
  side.k_major = layout.value().k_major;
  side.on_cache_lines = layout->pitch * side.element_bytes % 128 == 0;
  return side;
}

std::vector<MatmulParams> candidatesFor(const MatmulSizes& sizes, const Problem& problem) {
  if (!problem.device.isCuda()) return {chooseCpuParams(sizes, problem.device)};
  return listGpuCandidates(sizes, problem.device, mayUseWgmma(problem, sizes.dtype));
}

// A second launch hides behind a GPU's work only where that outlasts the host's.
double microsecondsWithHost(const MatmulParams& params) {
  constexpr double kTwoLaunches = 4;
  const bool launches_twice = params.padded[0] || params.padded[1] || params.parts > 1;
  return std::max(params.estimated_microseconds, launches_twice ? kTwoLaunches : 0);
}

bool isFaster(const MatmulParams& a, const MatmulParams& b) {
  return std::pair(microsecondsWithHost(a), a.estimated_microseconds) <
         std::pair(microsecondsWithHost(b), b.estimated_microseconds);
}

// All that the candidates depend on. A new member of one of these structs stops this from compiling.
std::vector<int64_t> keyOf(const MatmulSizes& sizes, const Problem& problem) {
  const auto& [sides, batches, k, dtype, along_m, output_aligned, output_bytes, work, epilogue_bytes, tf32] = sizes;
  const auto& [type, processors, capability, shared_bytes, vector_bytes, compiles, clusters] = problem.device;
  std::vector<int64_t> key{batches,
                           k,
                           static_cast<int64_t>(dtype),
                           along_m,
                           output_aligned,
                           output_bytes,
                           std::bit_cast<int64_t>(work),
                           epilogue_bytes,
                           tf32,
                           static_cast<int64_t>(type),
                           processors,
                           capability,
                           shared_bytes,
                           vector_bytes,
                           problem.target->options.has(DisableOption::Wgmma)};
  if (clusters) key.insert(key.end(), clusters->begin(), clusters->end());
  for (const auto& [extent, operands, k_major, aligned, may_skew, on_lines, prologue, element_bytes, bytes] : sides)
    key.insert(key.end(), {extent, operands, k_major, aligned, may_skew, on_lines, std::bit_cast<int64_t>(prologue),
                           element_bytes, bytes});
  return key;
}

// A plan asks about each matmul several times, and a model repeats its layers.
MatmulParams bestFor(const MatmulSizes& sizes, const Problem& problem) {
  constexpr size_t kMostKept = 256;
  thread_local std::unordered_map<std::vector<int64_t>, MatmulParams, IntegersHash> kept;
  std::vector<int64_t> key = keyOf(sizes, problem);
  if (const auto found = kept.find(key); found != kept.end()) return found->second;
  if (kept.size() == kMostKept) kept.clear();
  const std::vector<MatmulParams> candidates = candidatesFor(sizes, problem);
  return kept[std::move(key)] = *std::min_element(candidates.begin(), candidates.end(), isFaster);
}

}  // namespace

std::optional<int> sharedOperandOf(const std::vector<Stage>& stages) {
  for (const int operand : {0, 1}) {
    if (allOf(stages, [&](const Stage& stage) { return stage.operands[operand] == stages[0].operands[operand]; }))
      return operand;
  }
  return std::nullopt;
}

bool isAligned(const std::optional<OperandLayout>& layout) {
  if (!layout) return false;
  const int64_t multiple = 16 / sizeOf(layout->placement.base->dtype());
  return layout->placement.alignment() == 16 && layout->pitch % multiple == 0 &&
         allOf(layout->batch_strides, [&](int64_t stride) { return stride % multiple == 0; });
}

std::vector<int> variablesOf(const Stage& stage, const MatmulDims& dims) {
  return mapped(dims, [&](const MatmulDim& dim) { return stage.result[dim.output_axis].terms[0].atom; });
}

bool mayUseWgmma(const Problem& problem, DataType dtype) {
  return problem.device.compute_capability == 90 && is16BitFloat(dtype) &&
         !problem.target->options.has(DisableOption::Wgmma);
}

bool mayUseTf32(const Problem& problem) {
  // A mul-sum keeps its precision.
  return problem.target->options.has(EnableOption::Tf32) &&
         !anyOf(problem.space().stages, [](const Stage& stage) { return stage.expr->is<MmaOp>(); });
}

MatmulSizes matmulSizesOf(const Problem& problem) {
  const IterationSpace& space = problem.space();
  const Stage& first = space.stages[0];
  const MatmulAxes axes(*first.pattern);
  MatmulSizes sizes{{sideOf(problem, axes, 0), sideOf(problem, axes, 1)},
                    extentOf(axes.batch),
                    extentOf(axes.k),
                    first.pattern->operand_type};
  const Store& largest =
      *std::max_element(space.stores.begin(), space.stores.end(),
                        [](const Store& a, const Store& b) { return a.tensor->bytes() < b.tensor->bytes(); });
  sizes.output_along_m = !axes.free[0].empty() &&
                         space.strideOf(largest.offset, variablesOf(first, axes.free[0]).back()) == 1 &&
                         (!axes.free[1].empty() || extentOf(axes.free[0]) > 1);
  sizes.output_aligned = sizes.sides[sizes.output_along_m ? 0 : 1].extent % 8 == 0;
  sizes.output_element_bytes = sizeOf(largest.tensor->dtype());
  sizes.epilogue_bytes = -sizes.output_element_bytes;
  for (const Store& store : space.stores) sizes.epilogue_bytes += store.tensor->bytes() / sizes.outputs();
  const std::vector<bool> after = space.reachedFrom(mapped(space.stores, [](const Store& store) { return store.use; }));
  for (size_t id = 0; id < after.size(); ++id) {
    const Use& use = space.uses[id];
    if (!after[id]) continue;
    sizes.epilogue_work += gpuWorkOf(use);
    if (use.kind == Use::Kind::Load && use.variables == space.variables)
      sizes.epilogue_bytes += sizeOf(use.tensor->dtype());
  }
  if (first.pattern->bias != nullptr) sizes.epilogue_work += 1;
  sizes.tf32 = mayUseTf32(problem);
  return sizes;
}

std::vector<MatmulParams> rankMatmulParams(const Problem& problem) {
  std::vector<MatmulParams> candidates = candidatesFor(matmulSizesOf(problem), problem);
  std::stable_sort(candidates.begin(), candidates.end(), isFaster);
  return candidates;
}

MatmulParams bestMatmulParams(const Problem& problem) { return bestFor(matmulSizesOf(problem), problem); }

double libraryMicrosecondsOf(const Problem& problem) {
  MatmulSizes sizes = matmulSizesOf(problem);
  const double products = real(sizes.outputs()) * real(sizes.k);
  // A CPU's library is the same main loop. Rating it lower leaves every matmul to one scheduler under fuse_matmul.
  if (!problem.device.isCuda()) return 3 * bestFor(sizes, problem).estimated_microseconds;
  // A padded pitch is not enough for the library: it wants whole vectors in each row too.
  const bool aligned = sizes.output_aligned && allOf(sizes.sides, [&](const MatmulSizes::Side& side) {
                         return side.aligned && (side.k_major ? sizes.k : side.extent) % 8 == 0;
                       });
  const bool thin = sizes.k <= 128 ||
                    anyOf(sizes.sides, [](const MatmulSizes::Side& side) { return side.extent <= 16 && side.k_major; });
  sizes.output_aligned = true;
  for (MatmulSizes::Side& side : sizes.sides) side.aligned = side.on_cache_lines = true;
  const MatmulParams best = bestFor(sizes, problem);
  const double moving = (GpuModel().launch + GpuModel().movingCycles(sizes.bytes())) / GpuModel::kCyclesPerMicrosecond;
  // The library is taken to match the Hopper main loop at its best, and to be ahead of the tiled one where arithmetic
  // counts.
  double time = best.estimated_microseconds;
  // For small matrices it has only tiles, which were estimated to be slower.
  if (std::holds_alternative<ReductionLoop>(best.loop) && sizes.sides[0].extent > 1 && sizes.sides[1].extent > 1)
    return 1.5 * time;
  if (const auto* tiled = std::get_if<TiledParams>(&best.loop); tiled != nullptr && tiled->stages > 0)
    time = std::min(time, std::max(moving, time * (sizes.dtype == DataType::Float && !sizes.tf32 ? 0.75 : 0.5)));
  if (!is16BitFloat(sizes.dtype)) return time;
  // It trails where an axis is very short, and without aligned rows it falls back to older kernels.
  return aligned ? time * (thin ? 1.25 : 1) : std::max(1.7 * time, products / 80e6);
}

}  // namespace braze
