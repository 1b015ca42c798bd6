#pragma once

#include "braze/scheduler/registry.h"

namespace braze {

// Whether a segment has matmuls, and the options let a generated kernel take them.
Verdict mayGenerateMatmuls(const Problem& problem);

// Rewrites a matmul as broadcasts, an MmaOp and its bias, with storage for each. Returns the MmaOp.
Expr* translateInPlace(Expr& matmul);

// Positions in an operand's shape, and which of them a copy is to have innermost.
struct OperandAxes {
  Axes free;
  Axes k;
  bool k_major;
};

// Makes a matmul read a dense copy of one operand. With `aligned` its pitch is padded; the padding is never read. The
// copy's steps go into the schedule.
void stageOperand(Expr& matmul, int operand, const OperandAxes& axes, bool aligned, const Target& target,
                  Schedule& schedule);
void stageOperand(Expr& matmul, const MatmulAxes& axes, int operand, bool aligned, const Target& target,
                  Schedule& schedule);

}  // namespace braze
