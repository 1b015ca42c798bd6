// Random work on the rows of a product, as in a norm and its gradient, forced into the matmul's kernel.
#include "support/random_fusion.h"

namespace braze::test {
namespace {

// Each step joins two earlier values, or reduces one along its rows.
TensorViews randomEpilogue(uint64_t seed, const TensorViews& x) {
  std::mt19937_64 bits(seed);
  TensorView* product = linear(x[0], x[1]);
  // These all follow the product: a reduction that comes before the matmul keeps the two apart.
  TensorViews whole{product};
  TensorViews all{x[3], x[4], product, x[2], x[2]};
  const auto recent = [&](const TensorViews& values) {
    return values[values.size() - 1 - std::min(bits() % values.size(), bits() % values.size())];
  };
  for (uint64_t steps = 3 + bits() % 8; steps > 0; --steps) {
    TensorView* a = recent(whole);
    TensorView* b = recent(all);
    const TensorViews choices{mul(a, b),
                              mul(a, b),
                              add(a, b),
                              sub(mul(a, 0.5), b),
                              optionalCast(BFloat16, mul(a, 0.7)),
                              tanh(a),
                              gelu(a),
                              exp(sub(a, max(a, {1}, true))),
                              mean(a, {1}, true),
                              mean(mul(a, b), {1}, true),
                              rsqrt(add(mean(mul(a, a), {1}, true), 1))};
    const size_t choice = bits() % choices.size();
    all.push_back(choices[choice]);
    if (choice < choices.size() - 3) whole.push_back(all.back());
  }
  TensorView* last = add(mul(mean(mul(product, recent(all)), {1}, true), recent(all)), mul(whole.back(), all.back()));
  return bits() % 3 == 0 ? TensorViews{castOp(BFloat16, last), set(recent(all))} : TensorViews{castOp(BFloat16, last)};
}

BRAZE_CASE_SUITE(RandomEpilogueTest, int64_t, kGpuBackends, fuzzSeeds());

TEST_P(RandomEpilogueTest, AgreesWithTheReference) {
  streamEveryChain(given() % 3);
  const int64_t width = std::array{16, 40, 64, 200, 264}[given() % 5];
  const Outcome outcome = check({randn({70, 16}, BFloat16), randn({width, 16}, BFloat16, 0.25),
                                 randn({70, width}, BFloat16), randn({70, 1}), randn({width}, BFloat16)},
                                [&](const TensorViews& x) { return randomEpilogue(given(), x); });
  EXPECT_TRUE(contains(outcome.schedulers(), Streaming)) << toString(outcome.report);
}

}  // namespace
}  // namespace braze::test
