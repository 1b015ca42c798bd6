// The text under which a decision is recorded, and the way back from a record to a candidate.
#pragma once

#include "braze/scheduler/decision.h"

namespace braze {

// Which sizes of a fusion can change from call to call.
struct DeclaredSizes {
  static DeclaredSizes of(const Fusion& declared);
  // For a fusion whose inputs are these tensors of this one.
  DeclaredSizes forInputs(const std::vector<TensorView*>& tensors) const;
  // Of a tensor of the concrete fusion, with kSymbolic for each size that may change.
  Shape shapeOf(const TensorView* tensor) const;

  // If so, only the sizes that an input declares are known to be fixed.
  bool dynamic = false;
  std::vector<Shape> inputs;
};

// Equal for equal work, wherever it stands in whichever fusion. A size that may change counts as the power of two that
// it is at most.
std::string keyOf(const Decision& decision, const DeclaredSizes& sizes, const Options& options,
                  std::string_view device_model);

// The candidate that a record names. Within a bucket the list changes with the sizes, so there the one with the same
// first trait that differs in the fewest others will do.
std::optional<size_t> matchCandidate(const std::vector<std::string>& candidates, const std::string& recorded,
                                     bool bucketed);

}  // namespace braze
