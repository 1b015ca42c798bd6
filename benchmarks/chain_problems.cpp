#include "chain_problems.h"

#include <istream>

#include "braze/base/containers.h"
#include "braze/base/format.h"
#include "draws.h"

namespace braze::benchmarks {
namespace {

constexpr std::string_view kKinds[] = {"left",      "right",   "gated",     "min",    "argmin",  "norm",
                                       "logsumexp", "entropy", "attention", "causal", "softcap", "left"};

bool attends(std::string_view kind) { return kind == "attention" || kind == "causal" || kind == "softcap"; }

std::vector<Shape> shapesOf(const ChainProblem& problem) {
  const auto& [kind, batch, rows, streamed, depth, columns] = problem;
  if (kind == "left") return {{batch, rows, depth}, {batch, depth, streamed}, {batch, streamed, columns}};
  if (kind == "right") return {{batch, columns, streamed}, {batch, streamed, depth}, {batch, depth, rows}};
  if (attends(kind)) return {{batch, rows, depth}, {batch, streamed, depth}, {batch, streamed, columns}};
  if (kind == "gated") return {{rows, depth}, {streamed, depth}, {streamed, depth}, {columns, streamed}};
  if (kind == "norm") return {{rows, depth}, {streamed, depth}, {streamed}, {rows, streamed}, {streamed}, {streamed}};
  return {{rows, depth}, {streamed, depth}, kind == "entropy" ? Shape{rows, 1} : Shape{streamed}};
}

TensorView* attend(std::string_view kind, const Views& x) {
  TensorView* scores = div(castOp(DataType::Float, matmul(x[0], transpose(x[1]))), std::sqrt(x[0]->shape()[2]));
  if (kind == "softcap") scores = mul(tanh(div(scores, 30)), 30);
  if (kind == "causal") {
    TensorView* queries = iota(size(scores, 1), sub(size(scores, 2), size(scores, 1)));
    scores = where(ge(unsqueeze(queries, 1), iota(size(scores, 2))), scores, -INFINITY);
  }
  return matmul(castOp(x[0]->dtype(), softmax(scores, -1)), x[2]);
}

TensorView* resultOf(std::string_view kind, const Views& x) {
  const auto narrow = [&](TensorView* tensor) { return castOp(x[0]->dtype(), tensor); };
  if (kind == "left") return matmul(narrow(relu(matmul(x[0], x[1]))), x[2]);
  if (kind == "right") return matmul(x[0], narrow(relu(matmul(x[1], x[2]))));
  if (attends(kind)) return attend(kind, x);
  if (kind == "gated") return linear(narrow(mul(silu(linear(x[0], x[1])), linear(x[0], x[2]))), x[3]);
  if (kind == "norm") return narrow(layerNorm(add(linear(x[0], x[1], x[2]), x[3]), 1, x[4], x[5]));
  TensorView* product = castOp(DataType::Float, linear(x[0], x[1]));
  if (kind == "logsumexp") return logSumExp(product, {1});
  if (kind == "entropy") return neg(gather(logSoftmax(product, 1), 1, castOp(DataType::Int, abs(x[2]))));
  TensorView* distances = sub(x[2], mul(product, 2));
  return kind == "min" ? min(distances, {1}) : argmin(distances, {1});
}

ChainProblem drawChain(Draws& draws) {
  const auto size = [&](double low, double high) { return roundUp(draws.logUniform(low, high), 8); };
  for (;;) {
    ChainProblem problem{std::string(kKinds[draws.bits() % std::size(kKinds)]),
                         1,
                         size(64, 262144),
                         size(64, 32768),
                         size(16, 1024),
                         size(16, 1024)};
    if (attends(problem.kind)) {
      problem.batch = draws.logUniform(4, 512);
      problem.rows = draws.unit() < 0.15  ? 1
                     : draws.unit() < 0.6 ? problem.streamed
                                          : std::min(size(64, 8192), problem.streamed);
      problem.depth = problem.columns = roundUp(draws.logUniform(24, 256), 32);
    } else if (problem.kind == "norm") {
      problem.streamed = size(64, 2048);
    } else if ((problem.kind == "left" || problem.kind == "right") && draws.unit() < 0.25) {
      problem.batch = draws.logUniform(2, 64);
    }
    const int64_t widest = std::max(problem.depth, problem.columns);
    if (problem.batch * std::max(problem.rows, widest) * std::max(problem.streamed, widest) <= int64_t{1} << 28)
      return problem;
  }
}

}  // namespace

Workload ChainProblem::workload(DataType dtype, const std::function<Tensor(const Shape&, DataType)>& makeTensor) const {
  return {[=, *this] { return mapped(shapesOf(*this), [&](const Shape& shape) { return makeTensor(shape, dtype); }); },
          [kind = kind](const Views& x) { return Views{resultOf(kind, x)}; }};
}

std::string toString(const ChainProblem& problem) {
  return format("{} {} {} {} {} {}", problem.kind, problem.batch, problem.rows, problem.streamed, problem.depth,
                problem.columns);
}

std::istream& operator>>(std::istream& stream, ChainProblem& problem) {
  stream >> problem.kind >> problem.batch >> problem.rows >> problem.streamed >> problem.depth >> problem.columns;
  BRAZE_CHECK(!stream || (contains(kKinds, problem.kind) && std::min({problem.batch, problem.rows, problem.streamed,
                                                                      problem.depth, problem.columns}) > 0),
              "the problem is '{}'; expected one of {} and five positive sizes", problem, join(kKinds));
  return stream;
}

std::vector<ChainProblem> drawChains(uint64_t seed, size_t count) {
  Draws draws{std::mt19937_64(seed)};
  return mapped(allAxes(count), [&](int64_t) { return drawChain(draws); });
}

}  // namespace braze::benchmarks
