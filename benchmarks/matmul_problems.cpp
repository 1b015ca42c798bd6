#include "matmul_problems.h"

#include <istream>

#include "braze/base/containers.h"
#include "braze/base/format.h"
#include "draws.h"

namespace braze::benchmarks {
namespace {

MatmulProblem drawProblem(Draws& draws) {
  MatmulProblem problem{1, draws.logUniform(1, 32768), draws.logUniform(16, 32768), draws.logUniform(16, 32768)};
  const bool a_row_major = draws.unit() < 0.5 || problem.m < 8;
  const bool b_row_major = draws.unit() < 0.5;
  problem.layout = {a_row_major ? 'T' : 'N', b_row_major ? 'T' : 'N'};
  for (int64_t* size : {&problem.n, &problem.k, a_row_major ? &problem.k : &problem.m}) *size = roundUp(*size, 8);
  if (draws.unit() < 1.0 / 3) {
    // An axis that some tensor is contiguous along.
    int64_t& size = draws.unit() < 0.5 ? problem.n : a_row_major || !b_row_major ? problem.k : problem.m;
    size += static_cast<int64_t>(1 + draws.bits() % 7);
  }
  const int64_t elements = problem.m * problem.k + problem.k * problem.n + problem.m * problem.n;
  if (draws.unit() < 0.2)
    problem.batch = std::clamp<int64_t>((int64_t{1} << 27) / elements, 1, draws.logUniform(2, 64));
  return problem;
}

}  // namespace

bool MatmulProblem::isMisaligned() const {
  return n % 8 != 0 || (layout[0] == 'T' ? k : m) % 8 != 0 || (layout[1] == 'N' && k % 8 != 0);
}

Workload MatmulProblem::workload(const std::function<Tensor(const Shape&, bool)>& makeMatrix) const {
  const auto inputs = [*this, makeMatrix] {
    const Shape batches = batch > 1 ? Shape{batch} : Shape{};
    return std::vector{makeMatrix(concatenated(batches, {m, k}), layout[0] == 'T'),
                       makeMatrix(concatenated(batches, {k, n}), layout[1] == 'T'), makeMatrix({1, n}, true)};
  };
  return {inputs, [*this](const Views& x) {
            TensorView* product = matmul(x[0], x[1]);
            return Views{epilogue ? castOp(DataType::BFloat16, tanhGelu(add(product, x[2]))) : product};
          }};
}

std::string toString(const MatmulProblem& problem) {
  return format("{} {} {} {} {} {:d}", problem.batch, problem.m, problem.n, problem.k, problem.layout,
                problem.epilogue);
}

std::istream& operator>>(std::istream& stream, MatmulProblem& problem) {
  stream >> problem.batch >> problem.m >> problem.n >> problem.k >> problem.layout >> problem.epilogue;
  BRAZE_CHECK(!stream || (problem.layout.size() == 2 && std::min({problem.batch, problem.m, problem.n, problem.k}) > 0),
              "the problem is '{}'; expected four positive sizes, a layout such as TN, and 0 or 1", problem);
  return stream;
}

std::vector<MatmulProblem> drawProblems(uint64_t seed, size_t count) {
  Draws draws{std::mt19937_64(seed)};
  return mapped(allAxes(count), [&](int64_t) { return drawProblem(draws); });
}

}  // namespace braze::benchmarks
