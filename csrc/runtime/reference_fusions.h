// The fusions that the verify option runs beside a segment.
#pragma once

#include <memory>

#include "braze/analysis/segment.h"

namespace braze {

// The segment as a fusion of its own, in ops that users can write. Its inputs and outputs are the segment's, in order,
// but a CPU's value that a GPU reads is 0-D.
std::unique_ptr<Fusion> standaloneCopyOf(const Segment& segment);

// The same, but no index or integer divisor is a fault. That also holds for the next two.
std::unique_ptr<Fusion> roundedFormOf(const Fusion& standalone);
// In float64, in which only the casts that must round do.
std::unique_ptr<Fusion> exactFormOf(const Fusion& standalone);
// That, with each result moved up or down by as much as rounding could. One more input, an Int scalar, is the seed.
std::unique_ptr<Fusion> disturbedFormOf(const Fusion& standalone, bool tf32);

// Gives a 0-D Double that is 0.
std::unique_ptr<Fusion> zeroFusion();

// Inputs: a kernel's output, its exact values, their spread so far, and their values in one more run. Outputs: the new
// spread, the number of elements that it does not explain, and the first one's position, value and exact value.
std::unique_ptr<Fusion> comparisonOf(const Shape& shape, DataType dtype, DataType run_type);

}  // namespace braze
