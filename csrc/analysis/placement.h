// Where a view's elements lie in the memory of the tensor that it views.
#pragma once

#include "braze/ir/fusion.h"

namespace braze {

struct Layout {
  Strides strides;
  int64_t offset = 0;
};

// The layout of a view's output, given its input's. A reshape may have none.
std::optional<Layout> layoutAfter(const Expr& view, const Layout& input);

struct Placement : Layout {
  // A tensor that is in memory.
  TensorView* base = nullptr;

  // Of the first element, in bytes: a power of two up to 16.
  int64_t alignment() const;
};

// Empty for a tensor that is computed where it is read.
std::optional<Placement> placementOf(TensorView* tensor);

// The first tensor, from this one up, that is not a view.
TensorView* viewedTensorOf(TensorView* tensor);

// Whether each element of the result is one of the operand's, unchanged.
inline bool passesOn(const Expr& expr) { return expr.isView() || expr.is<SetOp, FullOp>(); }

// The value of a tensor that is the same known number everywhere.
std::optional<double> constantOf(const TensorView* tensor);

// Whether `tensor` is a cast that changes no value and makes the type wider.
bool isWideningCast(const TensorView* tensor);

}  // namespace braze
