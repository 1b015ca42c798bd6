// Rewrites of a concrete fusion. Each pass is in the file of its name.
#pragma once

#include "braze/analysis/matmul_pattern.h"
#include "braze/base/target.h"

namespace braze {

// Makes a concrete fusion ready for the segmenter.
void runPasses(Fusion& fusion, const Target& target);

// Gives every tensor a device, and refuses an op whose operands are on different ones.
void assignDevices(Fusion& fusion, Device default_device);

// Leaves no op that reads an empty tensor.
void removeEmpty(Fusion& fusion);

// Drops ops that change nothing at these sizes, shortens long chains of slices, and splits a cat of more tensors than a
// kernel should read.
void simplifyShapes(Fusion& fusion);

// Turns each mul-sum that a matmul kernel can run into an MmaOp, and each matmul that is none, or that neither a kernel
// nor the library can run, into a product and a sum.
void canonicalizeMatmuls(Fusion& fusion, const Target& target);

// Rewrites the pattern as broadcasts, an MmaOp and, for a bias, an addition. Its output stays the same tensor. In
// canonicalize_matmuls.cpp.
void translateToMma(const MatmulPattern& pattern);

// Chooses between the one-pass and two-pass forms of variance and of the sum in a softmax.
void chooseReductionForms(Fusion& fusion);

// Pins each cast to 16 bits whose value reaches something discontinuous, such as a comparison, with no sum in between.
void pinRoundings(Fusion& fusion);

// Turns a gather of one element from each normalised row of a matmul's product, as in cross entropy, into a reduction.
// The product then need not be in memory.
void pickFromProducts(Fusion& fusion, const Target& target);

// Decides which tensors may be in memory, and their strides.
void assignStorage(Fusion& fusion);
// The same for what was added later between `boundary`, which must have theirs, and `roots`.
void assignStorage(const std::vector<TensorView*>& boundary, const std::vector<TensorView*>& roots);

}  // namespace braze
