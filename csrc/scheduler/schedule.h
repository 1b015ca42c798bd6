// What a scheduler makes of a segment: one or more steps, each of which becomes a launch.
#pragma once

#include "braze/analysis/chain.h"
#include "braze/analysis/matmul_axes.h"
#include "braze/base/gemm_shape.h"
#include "braze/scheduler/loop_domain.h"
#include "braze/scheduler/streaming/params.h"

namespace braze {

// A CPU loads lanes that lie a few elements apart as whole vectors, and picks them out.
constexpr int64_t longestSpacedStep(int64_t lanes) { return std::min<int64_t>(lanes / 2, 8); }
constexpr bool isSpaced(int64_t step, int64_t lanes) { return 1 < step && step <= longestSpacedStep(lanes); }

// One reduction's running values, as tensors. A split reduction writes one for each part, for a second kernel to
// combine.
struct Partials {
  int stage;
  std::vector<TensorView*> fields;
  // Where the state of a point lies, over the stage's kept variables and the part's.
  Index offset;
};

// A kernel whose loops are all generated. Each point of the loops that are not over `reduced` is a row. For each row
// the kernel makes one pass over `reduced` for each level of `stages`, and a last one if outputs need it.
struct LoopKernel {
  IterationSpace space;
  LoopDomain domain;
  VariableSet reduced = 0;
  // Indices into the space's lists: the reductions along rows, those across rows, and the outputs to write.
  std::vector<int> stages;
  std::vector<int> crossing_stages;
  std::vector<int> stores;

  // A stage in `written` goes to memory unfinished, at the part that `part_axis` counts. One in `combined` starts from
  // memory, and `reduced` is then the part's variable.
  std::vector<Partials> written;
  std::vector<Partials> combined;
  LoopDomain::Axis part_axis = 0;

  // Running sums, which a kernel has in place of reductions, and for each the totals of the parts, if rows are split.
  std::vector<int> scans;
  std::vector<Partials> earlier;

  // How many blocks share a row. They are the innermost block axis.
  int cluster = 1;
  // Uses that are kept in shared memory from the pass that first computes them.
  std::vector<int> buffered;
  // Loads that a block starts one turn of its rows early.
  std::vector<int> prefetched;
  // If not 0, the blocks that the schedule counts on to share a multiprocessor.
  int resident_blocks = 0;
  // Whether blocks start from the end of memory. The kernel before ended there and the next will start at the
  // beginning, so each finds a part of a large tensor in the cache.
  bool backwards = false;

  // Where a point lies in a block's shared buffers: the sum of some axes times their strides.
  struct Slots {
    std::vector<std::pair<LoopDomain::Axis, int64_t>> strides;
    int64_t count = 0;
  };
  // Tensors that pass through shared memory, so that a block can move them in another order than it works on them.
  struct Staging {
    // The loops that copy. Their block axes match those of the kernel's own, one for one.
    LoopDomain domain;
    Slots copying;
    Slots working;
    // Uses, and indices into the space's stores.
    std::vector<int> loads;
    std::vector<int> stores;
  };
  std::optional<Staging> staging;
};

// A kernel around one of the main loops. Rows and columns are the main loop's, so they may be N and M.
struct MatmulKernel {
  struct Operand {
    int use;
    bool k_major;
  };
  struct Side {
    std::vector<int> variables;
    // One for all products, or one for each.
    std::vector<Operand> operands;
    // How many values a thread of the tiled main loop brings in at once.
    int64_t lanes = 0;
    // The variables that it is summed over, where those are not the kernel's K.
    std::vector<int> summed;
  };

  IterationSpace space;
  DataType operand_type;
  std::vector<int> batch_variables;
  std::vector<int> k_variables;
  Side rows;
  Side columns;
  MatmulParams params;
};

// A kernel that streams a chain.
struct StreamingKernel {
  // The outer product, whose K is the streamed axis. Its rows' operand stands for that of the inner products. Without
  // an outer product it has no columns. For a chain of several passes it is the inner product.
  MatmulKernel outer;
  MatmulKernel::Side keys;
  Chain chain;
  StreamingParams params;
};

struct LibraryCall {
  GemmShape shape;
  Placement a;
  Placement b;
  // For GemmAddend::Matrix, a tensor that is laid out as the output is.
  std::optional<Placement> bias;
  TensorView* output;
};

// Runs a segment op by op on the CPU.
struct Evaluation {
  Segment segment;
};

// Outputs that need no work.
struct Allocation {
  std::vector<TensorView*> outputs;
};

using Step = std::variant<LoopKernel, MatmulKernel, StreamingKernel, LibraryCall, Evaluation, Allocation>;

struct Schedule {
  std::string parameters;
  std::vector<Step> steps;
};

}  // namespace braze
