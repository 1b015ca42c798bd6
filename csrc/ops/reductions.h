// Reductions over a list of axes; an empty list reduces nothing. Sums and products of 16-bit floats give Float, and
// those of integers and Bool give Int, unless a type is named.
#pragma once

#include "braze/ops/operand.h"

namespace braze {

TensorView* sum(TensorView* tensor, const Axes& axes, bool keep_dims = false, std::optional<DataType> dtype = {});
TensorView* prod(TensorView* tensor, const Axes& axes, bool keep_dims = false, std::optional<DataType> dtype = {});
// Element i is the sum of those up to i along the axis.
TensorView* cumsum(TensorView* tensor, int64_t axis, std::optional<DataType> dtype = {});
TensorView* max(TensorView* tensor, const Axes& axes, bool keep_dims = false);
TensorView* min(TensorView* tensor, const Axes& axes, bool keep_dims = false);
// The row-major position among the reduced axes. NaN wins, and the first of equals.
TensorView* argmax(TensorView* tensor, const Axes& axes, bool keep_dims = false);
TensorView* argmin(TensorView* tensor, const Axes& axes, bool keep_dims = false);
TensorView* any(TensorView* tensor, const Axes& axes, bool keep_dims = false);
TensorView* all(TensorView* tensor, const Axes& axes, bool keep_dims = false);
TensorView* mean(TensorView* tensor, const Axes& axes, bool keep_dims = false);

// The sum of (x - mean(x))^2, without the cancellation of sum(x^2) - sum(x)^2 / n.
TensorView* squaredDeviations(TensorView* tensor, const Axes& axes, bool keep_dims = false);

struct VarMean {
  TensorView* var;
  TensorView* mean;
};
VarMean varMean(TensorView* tensor, const Axes& axes, double correction = 1, bool keep_dims = false);

}  // namespace braze
