#include "braze/scheduler/matmul/gpu_candidates.h"

#include "braze/base/containers.h"

namespace braze {
namespace {

// Against a vector, each element of the matrix is used once, and tensor cores have nothing to add.
MatmulParams asReduction(const MatmulSizes& sizes, const DeviceInfo& device, const GpuModel& model) {
  const MatmulSizes::Side& matrix = sizes.sides[sizes.sides[0].extent == 1 ? 1 : 0];
  const double work =
      4 + sizes.sides[0].prologue_work + sizes.sides[1].prologue_work + (matrix.aligned ? 0 : model.shifting);
  const double computing =
      real(sizes.outputs() * sizes.products()) * real(sizes.k) * work / (model.issue_rate * device.processors);
  const double combining = matrix.k_major && sizes.outputs() > 256 ? 0 : model.combining;
  const double cycles = model.dots_launch + combining + std::max(model.movingCycles(sizes.bytes()), computing);
  return {false, ReductionLoop{}, 1, {}, cycles / GpuModel::kCyclesPerMicrosecond};
}

// A small matrix would leave most of any tile idle. Each of its products loads both factors, mostly from the cache.
MatmulParams smallAsReduction(const MatmulSizes& sizes, const DeviceInfo& device, const GpuModel& model) {
  constexpr double kWorkOfAProduct = 7;
  constexpr double kWorkOfAResult = 40;
  const double work = kWorkOfAProduct + sizes.sides[0].prologue_work + sizes.sides[1].prologue_work;
  const double computing = real(sizes.outputs()) *
                           (real(sizes.products() * sizes.k) * work + kWorkOfAResult + sizes.epilogue_work) /
                           (model.issue_rate * device.processors);
  const double cycles = model.dots_launch + std::max(model.movingCycles(sizes.bytes()), computing);
  return {false, ReductionLoop{}, 1, {}, cycles / GpuModel::kCyclesPerMicrosecond};
}

}  // namespace

std::vector<MatmulParams> listGpuCandidates(const MatmulSizes& sizes, const DeviceInfo& device, bool with_wgmma,
                                            const GpuModel& model) {
  std::vector<MatmulParams> candidates = listTiledCandidates(sizes, device, model);
  append(candidates, listDirectCandidates(sizes, device, model));
  if (with_wgmma) append(candidates, listHopperCandidates(sizes, device, model));
  const auto [shorter, longer] = std::minmax(sizes.sides[0].extent, sizes.sides[1].extent);
  if (shorter == 1) {
    candidates.push_back(asReduction(sizes, device, model));
  } else if (longer <= 32 && sizes.k <= 64 && sizes.batches > 1) {
    candidates.push_back(smallAsReduction(sizes, device, model));
  }
  return candidates;
}

}  // namespace braze
