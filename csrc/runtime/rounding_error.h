// How far rounding can move an op's result. testValidate and the verify option both judge by this.
#pragma once

#include "braze/ir/fusion.h"

namespace braze {

// The largest relative error of one rounding.
double roundoffOf(DataType dtype);
// The spacing of subnormal values, or the least normal one where those may be flushed.
double tiniestOf(DataType dtype);

struct RoundingError {
  // Of the result.
  double relative = 0;
  // Of each term of a sum, and how many terms there are.
  double of_terms = 0;
  double terms = 1;
  // What underflow can lose.
  double absolute = 0;

  bool isZero() const { return relative == 0; }
};

// With `tf32`, a float32 matmul on a GPU rounds its operands.
RoundingError roundingErrorOf(const Expr& expr, bool tf32);

}  // namespace braze
