// How a matmul's operand lies in memory, from the offset at which a space loads it.
#pragma once

#include "braze/analysis/iteration_space.h"

namespace braze {

// A batch of matrices with a unit stride along K or along the free axis.
struct OperandMatrix {
  TensorView* base;
  int64_t start;
  bool k_major;
  int64_t pitch;
  // Where each matrix begins, after `start`. Grouped heads make it a quotient.
  Index batch_offset;

  // Whether the copy engine and cp.async can read it.
  bool isAligned() const;
};

// Empty for an operand that is computed, or strided otherwise. A matrix of one row is given a pitch of a multiple of 8.
std::optional<OperandMatrix> operandMatrixOf(const IterationSpace& space, int operand, const std::vector<int>& free,
                                             const std::vector<int>& k);

}  // namespace braze
