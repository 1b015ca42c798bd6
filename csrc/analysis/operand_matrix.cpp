#include "braze/analysis/operand_matrix.h"

#include "braze/base/containers.h"

namespace braze {

bool OperandMatrix::isAligned() const {
  const int64_t element = sizeOf(base->dtype());
  return (base->storage.misalignment + start * element) % 16 == 0 && pitch * element % 16 == 0 &&
         batch_offset.isMultipleOf(16 / element);
}

std::optional<OperandMatrix> operandMatrixOf(const IterationSpace& space, int operand, const std::vector<int>& free,
                                             const std::vector<int>& k) {
  const Use& load = space.uses[space.beneathViews(operand)];
  if (load.kind != Use::Kind::Load || load.tensor->isScalar()) return std::nullopt;
  const std::optional<int64_t> k_stride = space.mergedStrideOf(load.offset, k);
  const std::optional<int64_t> free_stride = space.mergedStrideOf(load.offset, free);
  Index batch_offset = load.offset - load.offset.constant;
  std::erase_if(batch_offset.terms,
                [&](const Index::Term& term) { return contains(free, term.atom) || contains(k, term.atom); });
  if (!k_stride || !free_stride || anyOf(batch_offset.terms, [](const auto& term) { return term.coefficient < 0; }))
    return std::nullopt;
  const int64_t depth = space.extentOf(k);
  if (*k_stride == 1 && (free.empty() || *free_stride >= depth))
    return {{load.tensor, load.offset.constant, true, free.empty() ? roundUp(depth, 8) : *free_stride, batch_offset}};
  if ((free.empty() || *free_stride == 1) && *k_stride >= space.extentOf(free))
    return {{load.tensor, load.offset.constant, false, *k_stride, batch_offset}};
  return std::nullopt;
}

}  // namespace braze
