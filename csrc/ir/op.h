// The primitives. An Expr holds one of these, its input tensors, and the extents that the comment names.
#pragma once

#include <optional>
#include <variant>

#include "braze/base/data_type.h"
#include "braze/base/device.h"
#include "braze/base/shape.h"
#include "braze/ir/elementwise.h"

namespace braze {

// Sources. One with no device lives where the fusion runs.

struct ConstantOp {
  Scalar value;
  // A value that came from a size is passed to kernels as an argument, so that a new shape needs no new kernel.
  bool from_sizes = false;
};
struct SizeOp {
  int64_t axis;
};
// A scalar that is drawn anew for each call.
struct SeedOp {};
// Input: the value. Extents: the shape.
struct FullOp {
  std::optional<Device> device;
};
// 0, 1, 2, ... Extent: the length.
struct IotaOp {
  std::optional<Device> device;
};
// Floats in [0, 1), a function of the seed, the stream and the logical index. Input: the seed. Extents: the shape.
struct RandomOp {
  uint32_t stream;
  std::optional<Device> device;
};

// Pointwise ops. Inputs have the output's rank or are scalars, and an axis of size 1 broadcasts.

struct ElementwiseOp {
  ElementwiseKind kind;
};
struct WhereOp {};
struct CastOp {
  // The program did not ask for this rounding to 16 bits, so it happens only if the value goes to memory.
  bool optional = false;
  // The value reaches something discontinuous, so it rounds, and nothing before it is approximate.
  bool pinned = false;
};
// A copy, which never aliases its input.
struct SetOp {};

// Index maps.

// `axes` are the output's new axes, of size 1.
struct BroadcastOp {
  Axes axes;
};
struct SqueezeOp {
  Axes axes;
};
// Output axis i is input axis order[i].
struct PermuteOp {
  Axes order;
};
// Extents: the shape, where -1 keeps the input's size.
struct ExpandOp {};
// Extents: the shape, where one may be -1.
struct ReshapeOp {};
// Extents: a start and a stop for each axis, read as Python reads them. A step may be negative.
struct SliceOp {
  std::vector<int64_t> steps;
};
// Inputs: the tensor and the fill value. Extents: the widths before and after each axis; a negative one crops.
struct PadOp {};
struct CatOp {
  int64_t axis;
};
// Inputs: the data and the index, of one rank. Off `axis`, a size of 1 in either broadcasts.
struct GatherOp {
  int64_t axis;
  bool wraps;                // Whether a negative index counts from the end.
  std::string reported;      // The op that an error names.
  bool repeats_data = true;  // If not, the data must be no smaller than the index off `axis`.
};

// Reductions.

enum class ReductionKind : uint8_t {
  Sum,
  Prod,
  Max,
  Min,
  ArgMax,  // The row-major position, among the reduced axes, of the first greatest value.
  ArgMin,
  SquaredDeviations,  // The sum of (x - mean(x))^2.
  SumExp,             // The sum of exp(x - max(x)), with the maximum clamped to the finite range.
};
struct ReductionOp {
  ReductionKind kind;
  Axes axes;
};

// Running sums along an axis.
struct CumSumOp {
  int64_t axis;
};

// Matmuls.

struct MatmulOp {};
// Inputs: the input, the weight and, optionally, the bias.
struct LinearOp {};
// The sum over `axes` of the product of two tensors of one rank, in at least 32 bits.
struct MmaOp {
  Axes axes;
};

using Op = std::variant<ConstantOp, SizeOp, SeedOp, FullOp, IotaOp, RandomOp, ElementwiseOp, WhereOp, CastOp, SetOp,
                        BroadcastOp, SqueezeOp, PermuteOp, ExpandOp, ReshapeOp, SliceOp, PadOp, CatOp, GatherOp,
                        ReductionOp, MatmulOp, LinearOp, MmaOp, CumSumOp>;

// The name of the op, as in `fd.ops`.
std::string_view nameOf(const Op& op);

}  // namespace braze
