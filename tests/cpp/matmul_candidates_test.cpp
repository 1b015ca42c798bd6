// Every schedule that the matmul heuristic ranks is right, not only the first.
#include "support/deciders.h"
#include "support/fixture.h"

namespace braze::test {
namespace {

// Each takes about a second to compile. BRAZE_ALL_CANDIDATES=1 takes them all.
constexpr size_t kSampledOneIn = 43;

struct Walk {
  // Batches, M, N and K.
  Shape sizes;
  // Bit 0 transposes A, and bit 1 transposes B.
  int layout;
  // Which sample of the candidates this is.
  size_t phase;
};

std::string toString(const Walk& walk) { return format("{} layout {}", walk.sizes, walk.layout); }

std::vector<Walk> walks() {
  std::vector<Walk> all;
  for (const Shape& sizes : {Shape{2, 328, 264, 200}, Shape{1, 136, 72, 1096}, Shape{37, 264, 200, 72}}) {
    for (int layout = 0; layout < 4; ++layout) all.push_back({sizes, layout, all.size()});
  }
  return all;
}

class MatmulCandidatesTest : public CaseTest<Walk> {
 protected:
  // Small whole numbers make every schedule's sums exact, so that one validated result serves for all.
  Tensor operand(int64_t rows, int64_t columns, bool transposed) {
    // Many batches are for the persistent loop, which a small GPU takes with fewer.
    const int64_t batches = std::min<int64_t>(given().sizes[0], backend() == Backend::Shim ? 3 : INT64_MAX);
    if (batches < given().sizes[0]) shimGpu().processors = 8;
    return transposed ? randint({batches, columns, rows}, -2, 3, BFloat16).permuted({0, 2, 1})
                      : randint({batches, rows, columns}, -2, 3, BFloat16);
  }
};
BRAZE_INSTANTIATE_CASES(MatmulCandidatesTest, kAllBackends, walks());

TEST_P(MatmulCandidatesTest, AgreeWithTheFirst) {
  generateEveryMatmul();
  const auto& [sizes, layout, phase] = given();
  const Tensors inputs{operand(sizes[1], sizes[3], (layout & 1) != 0), operand(sizes[3], sizes[2], (layout & 2) != 0),
                       randint({sizes[2]}, -9, 9, BFloat16)};
  const Arguments arguments = argumentsOf(inputs);
  FusionDefinition fusion = defineFusion(inputs, OUTPUTS(castOp(BFloat16, add(matmul(x[0], x[1]), x[2]))));
  const Outcome first = check(fusion, arguments);
  ASSERT_EQ(first.schedulers(), Schedulers{Matmul});
  const Values expected = first.outputs[0].values();

  takeMatmulCandidate(SIZE_MAX);
  const std::string last = run(fusion, arguments).parameters();
  const size_t step = std::getenv("BRAZE_ALL_CANDIDATES") != nullptr ? 1 : kSampledOneIn;
  for (size_t rank = 1 + phase * 5 % step;; rank += step) {
    takeMatmulCandidate(rank);
    const Outcome outcome = run(fusion, arguments);
    EXPECT_TRUE(outcome.outputs[0].values() == expected) << rank << ": " << outcome.parameters();
    if (outcome.parameters() == last) break;
  }
}

// Among the candidates whose names hold `trait`, the one of this rank.
std::function<size_t(const Decision&)> takingUnpadded(const std::string& trait, size_t rank) {
  return [=](const Decision& decision) -> size_t {
    if (decision.kind.name == "pad") return takingName("pad", "unpadded")(decision);
    if (decision.kind.name == "fuse") return takingName("fuse", "fused")(decision);
    const Axes places = filter(allAxes(decision.candidates.size()),
                               [&](int64_t i) { return countOf(decision.candidates[i], trait) > 0; });
    return places.empty() ? 0 : places[rank % places.size()];
  };
}

BRAZE_SUITE(DirectMatmulTest, kGpuBackends);

TEST_P(DirectMatmulTest, FewRowsAgainstPlainGatedAndQuantisedWeights) {
  generateEveryMatmul();
  enable(EnableOption::FuseMultipleMatmuls);
  for (const auto& [rank, m, k] : {std::tuple{0, 3, 1112}, {1, 7, 203}, {2, 16, 2304}}) {
    decideBy(takingUnpadded("direct", rank));
    const Tensor tokens = randn({m, k}, BFloat16);
    for (const Outcome& outcome : {checkAs(Matmul, {tokens, randint({75, k}, -127, 128, Int8), randn({75}, BFloat16)},
                                           OUTPUTS(mul(linear(x[0], castOp(BFloat16, x[1])), x[2]))),
                                   checkAs(Matmul, {tokens, randn({40, k}, BFloat16), randn({40, k}, BFloat16)},
                                           OUTPUTS(mul(silu(linear(x[0], x[1])), linear(x[0], x[2]))))})
      EXPECT_TRUE(mentions(outcome.parameters(), {"direct"}));
  }
}

BRAZE_SUITE(SkewedRowsTest, kGpuBackends);

TEST_P(SkewedRowsTest, AreReadInPlaceAndKeepAnInfinityInItsRow) {
  generateEveryMatmul();
  for (const int64_t n : {264, 131}) {
    Values a = randint({3 + 1101 * 189}, -2, 3, Half).values();
    a[3 + 5 * 189 + 188] = a[3 + 9 * 189] = INFINITY;
    const Tensors inputs{tensorOf({std::ssize(a)}, a, Half).view({1101, 189}, {189, 1}, 3),
                         randint({189, 264}, 1, 3, Half).view({189, n}, {264, 1}), randn({1101, n}, Half)};
    for (size_t rank = 0; rank < 40; rank += 13) {
      decideBy(takingUnpadded("skewed", rank));
      const Outcome outcome = checkAs(Matmul, inputs, OUTPUTS(castOp(Half, add(matmul(x[0], x[1]), x[2]))));
      EXPECT_TRUE(mentions(outcome.parameters(), {"skewed"}));
      EXPECT_EQ(outcome.report.launches, 1);
    }
  }
}

}  // namespace
}  // namespace braze::test
