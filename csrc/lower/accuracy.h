// Where a GPU kernel may compute a function more cheaply. Each form stays within the error of the program as written.
#pragma once

#include <cmath>
#include <unordered_map>

#include "braze/analysis/iteration_space.h"
#include "braze/lower/kernel_ir.h"

namespace braze {

// How closely each tensor of a space must be computed. Less than fully only where every path from it is smooth and ends
// in a rounding to 16 bits, and coarsely only in the place of its own rounding to bfloat16, which the kernel skips.
std::unordered_map<const TensorView*, kir::Accuracy> findAccuracies(const IterationSpace& space);

// A sum k * f(x) + k for an erf or a tanh, as in GELU. Taken as one function, it is cheaper and does not cancel.
struct OnePlus {
  ElementwiseKind kind;
  double factor;
  // The use of x, and those between it and the sum.
  int operand;
  std::vector<int> passed;
};
std::optional<OnePlus> onePlusAt(const IterationSpace& space, int use);

// A tanh of a constant times a value whose rounding to bfloat16 the kernel skips, as in a soft cap. Near 0, that
// rounding would have cost more than the hardware's tanh does.
struct TanhOfUnrounded {
  int value;
  double factor;
  // The uses between that value and the tanh.
  std::vector<int> passed;

  // The largest magnitude of the value for which this holds. It is a little under kHardwareTanhLimit in cuda_math.h.
  double limit() const { return 1.59 / std::abs(factor); }
};
std::optional<TanhOfUnrounded> tanhOfUnroundedAt(const IterationSpace& space, int use);

}  // namespace braze
