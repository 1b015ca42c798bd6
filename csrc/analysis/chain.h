// A segment in which only reductions along one axis, or another matmul, need a matmul's product. A kernel can then keep
// a tile of rows, walk that axis in chunks, and fold each chunk into what it carries along.
#pragma once

#include "braze/analysis/iteration_space.h"

namespace braze {

// Sums of exp(x - c), for any c of the row. A kernel sums against its running maximum of x, and corrects the totals.
struct OnlineSoftmax {
  // An op between the exp and a sum whose other operand is known only at the end of the row. It is left out of the sum
  // and applied to the total.
  struct RowFactor {
    int use;
    // The position of the operand that varies along the row.
    int passed;
  };
  struct WeightedSum {
    int stage;
    // The exp and its c. A SumExp has neither.
    int weight = -1;
    int shift = -1;
    // Outermost first.
    std::vector<RowFactor> factors;
  };

  // The stage that is the maximum of x.
  int maximum = -1;
  // x is this use times `scale`, which is positive.
  int logits = -1;
  double scale = 1;
  std::vector<WeightedSum> sums;

  const WeightedSum* find(int stage) const;
};

// The part of each row outside which a mask, computed from indices, leaves nothing to add.
struct Band {
  // Bounds on the streamed position, over the row and the batch. It is at least each of the first, and below each end.
  std::vector<Index> firsts;
  std::vector<Index> ends;
  // The segment's own comparisons among those, and their values inside the band.
  std::vector<std::pair<int, bool>> decided;

  bool isWhole() const { return firsts.empty() && ends.empty(); }
};

struct Chain {
  // A space's chain, or in words why it is none.
  static std::variant<Chain, std::string> of(const IterationSpace& space);

  // Stages. The inner products share their rows' operand.
  std::vector<int> inner;
  std::optional<int> outer;
  std::vector<int> reductions;
  std::optional<OnlineSoftmax> softmax;
  Band band;

  // If not 0, the chain cannot be folded as it goes, and has no outer product. Whole rows must then be kept, for this
  // many passes of reductions and one for the outputs. After the first, all that is needed of the product is `kept`.
  int passes = 0;
  int kept = -1;
  // How many passes must be over before a use can be computed, and the pass that computes a reduction.
  int passesBefore(const IterationSpace& space, int use) const;
  int passOf(const IterationSpace& space, int reduction) const {
    return passesBefore(space, space.stages[reduction].operands[0]);
  }

  // Variables. The inner products are [batch, rows, streamed] and sum over `depth`. The outer one is
  // [batch, rows, columns] and sums over `streamed`.
  std::vector<int> batch;
  std::vector<int> rows;
  std::vector<int> streamed;
  std::vector<int> depth;
  std::vector<int> columns;

  // A matmul's operand: its position there, and its use.
  struct Operand {
    int stage;
    int side;
    int use;
  };
  Operand row_operand{};
  // One for each inner product, as the keys of attention.
  std::vector<Operand> keys;
  // The outer product's: the one that is computed from the inner products, and the other.
  Operand weights{};
  Operand values{};

  // Outputs, by when they are written: with each chunk, once for a row, or with the outer product's tile.
  std::vector<Store> chunk_stores;
  std::vector<Store> row_stores;
  std::vector<Store> tile_stores;
};

// In chain_band.cpp. It makes batch axes of the rows that a bound cannot follow.
Band bandOf(const IterationSpace& space, Chain& chain);

}  // namespace braze
