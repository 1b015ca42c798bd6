// Ops that work element by element, with PyTorch's broadcasting and type promotion. Arithmetic on 16-bit floats gives
// Float until a cast.
#pragma once

#include "braze/ops/operand.h"

namespace braze {

TensorView* elementwise(ElementwiseKind kind, const std::vector<Operand>& operands);

// One function for each row of the table: add(a, b), exp(a), and so on. At least one operand must be a tensor or an
// Operand, which keeps these apart from the C library's functions. On integers, `div` truncates and `truediv` gives
// Float.
#define BRAZE_FUNCTION(name, arity, ...)                                                          \
  template <typename... Operands>                                                                 \
  requires(sizeof...(Operands) == (arity) && (std::is_convertible_v<Operands, Operand> && ...) && \
           !(std::is_arithmetic_v<Operands> && ...)) TensorView*                                  \
  name(Operands... operands) {                                                                    \
    return elementwise(ElementwiseKind::name, {Operand(operands)...});                            \
  }
BRAZE_ELEMENTWISE_OPS(BRAZE_FUNCTION)
#undef BRAZE_FUNCTION

TensorView* where(const Operand& condition, const Operand& if_true, const Operand& if_false);

// `value` where the operand is at most `limit`, and elsewhere the operand.
TensorView* threshold(const Operand& operand, const Operand& limit, const Operand& value);
// base + a * b * factor.
TensorView* addcmul(const Operand& base, const Operand& a, const Operand& b, const Operand& factor = 1);
// start + weight * (end - start), which is exact at both ends.
TensorView* lerp(const Operand& start, const Operand& end, const Operand& weight);
// Zeroes what lies below a diagonal of the last two axes. 0 is the main one, and 1 the next above it.
TensorView* triu(TensorView* tensor, int64_t diagonal = 0);

TensorView* castOp(DataType dtype, TensorView* tensor);

// A cast to a 16-bit float whose rounding is skipped while the value stays inside a kernel. It is for front ends, where
// an op's result has a 16-bit type although the program wrote no cast.
TensorView* optionalCast(DataType dtype, TensorView* tensor);
// A cast whose result has the bits of an op-by-op run: it rounds, as does every optional cast back to the nearest sum,
// and no function there is approximate. It is for a value that meets something discontinuous outside the fusion.
TensorView* pinnedCast(DataType dtype, TensorView* tensor);

// A copy. As an output it never shares memory with an input or with another output.
TensorView* set(TensorView* tensor);

// A copy whose axes lie in memory by these ranks, with 0 innermost.
TensorView* strideOrder(TensorView* tensor, const Axes& stride_order);

}  // namespace braze
