// The chains that the streaming model is fitted and judged on.
#pragma once

#include <iosfwd>

#include "race.h"

namespace braze::benchmarks {

struct ChainProblem {
  // left and right: back-to-back GEMMs with a ReLU; gated: an MLP; min, argmin, logsumexp and entropy: a reduction;
  // attention, causal and softcap; norm: a linear, a residual and a layer norm.
  std::string kind;
  int64_t batch = 1;
  int64_t rows = 0;
  int64_t streamed = 0;
  int64_t depth = 0;
  int64_t columns = 0;

  Workload workload(DataType dtype, const std::function<Tensor(const Shape&, DataType)>& makeTensor) const;
  auto operator<=>(const ChainProblem&) const = default;
};

// As "kind batch rows streamed depth columns".
std::string toString(const ChainProblem& problem);
std::istream& operator>>(std::istream& stream, ChainProblem& problem);

// Of all kinds, with log-uniform sizes and inner products of up to 2^28 elements.
std::vector<ChainProblem> drawChains(uint64_t seed, size_t count);

}  // namespace braze::benchmarks
