// testValidate accepts rounding and rejects mistakes, even small ones in one element.
#include "support/fixture.h"

namespace braze::test {
namespace {

class ValidateTest : public Fixture {
 protected:
  ValidateTest() : Fixture(Backend::Cpu) {}

  // Whether the result still passes once `change` has been at it.
  bool accepts(const Tensors& inputs, const Definition& definition, const std::function<void(Values&)>& change) {
    FusionDefinition fusion = defineFusion(inputs, definition);
    const Tensor right = check(fusion, argumentsOf(inputs)).outputs[0];
    Values values = right.values();
    change(values);
    return !failsWith(
        [&] { testValidate(fusion.fusion(), {tensorOf(right.sizes, values, right.dtype)}, argumentsOf(inputs)); },
        {"testValidate", "element"});
  }
  bool acceptsError(const Tensors& inputs, const Definition& definition, double error) {
    return accepts(inputs, definition, [&](Values& values) { values.back() += error; });
  }
};

TEST_F(ValidateTest, RejectsASmallErrorInOneElement) {
  EXPECT_FALSE(acceptsError({randn({500})}, OUTPUTS(tanh(x[0])), 1e-5));
  EXPECT_FALSE(acceptsError({randn({500}, Double)}, OUTPUTS(tanh(x[0])), 1e-13));
  EXPECT_FALSE(acceptsError({randn({500}, Half)}, OUTPUTS(castOp(Half, tanh(x[0]))), 0.01));
  EXPECT_FALSE(acceptsError({randn({500})}, OUTPUTS(set(x[0])), 1e-6));
}

TEST_F(ValidateTest, RejectsAnErrorOfOneUnitInTheLastPlace) {
  const Tensors inputs{tensorOf({3}, {0.25, 2, 1}, BFloat16)};
  EXPECT_FALSE(acceptsError(inputs, OUTPUTS(castOp(BFloat16, tanh(x[0]))), 0x1p-8));
  EXPECT_FALSE(acceptsError(inputs, OUTPUTS(castOp(BFloat16, tanh(x[0]))), -0x1p-8));
}

TEST_F(ValidateTest, RejectsACoarseFunctionWhoseErrorCancellationMagnifies) {
  EXPECT_FALSE(
      accepts({tensorOf({1}, {-4})}, OUTPUTS(castOp(BFloat16, gelu(x[0]))), [](Values& values) { values[0] *= 1.08; }));
}

TEST_F(ValidateTest, LetsOnlyAFewElementsGoUnchecked) {
  // Rounding may take the operand of the root below 0.
  const auto root = OUTPUTS(sqrt(sub(mul(x[0], 3), 3)));
  Values mostly_safe(500, 2);
  mostly_safe.back() = 1;
  EXPECT_TRUE(acceptsError({tensorOf({500}, mostly_safe)}, root, 7));
  EXPECT_FALSE(accepts({tensorOf({500}, Values(500, 1))}, root, [](Values& values) { values.assign(500, 7); }));
}

TEST_F(ValidateTest, RejectsASumThatMissesOneTerm) {
  EXPECT_FALSE(acceptsError({randn({100'000})}, OUTPUTS(sum(x[0], {0})), 0.05));
  EXPECT_FALSE(acceptsError({randn({40, 256}, Half), randn({256, 40}, Half)}, OUTPUTS(matmul(x[0], x[1])), 0.25));
}

TEST_F(ValidateTest, RejectsAFloatMatmulWithThePrecisionOfTf32) {
  EXPECT_FALSE(acceptsError({randn({40, 256}), randn({256, 40})}, OUTPUTS(matmul(x[0], x[1])), 16 * 0x1p-11));
}

TEST_F(ValidateTest, RejectsAWrongSmallValueAmongLargeOnes) {
  Values scores(100, -12);
  scores[0] = 0;
  EXPECT_FALSE(accepts({tensorOf({100}, scores)}, OUTPUTS(castOp(BFloat16, softmax(x[0], 0))),
                       [](Values& values) { values.back() *= 2; }));
}

TEST_F(ValidateTest, RejectsNaNInfinityAndWrongIntegers) {
  EXPECT_FALSE(acceptsError({randn({50})}, OUTPUTS(exp(x[0])), NAN));
  EXPECT_FALSE(acceptsError({randn({50})}, OUTPUTS(exp(x[0])), INFINITY));
  EXPECT_FALSE(accepts({tensorOf({2}, {1, -1})}, OUTPUTS(log(x[0])), [](Values& values) { values[1] = 0; }));
  EXPECT_FALSE(acceptsError({randn({4, 50})}, OUTPUTS(argmax(x[0], {1})), 1));
}

TEST_F(ValidateTest, RejectsAnotherShapeOrType) {
  const Tensor input = randint({6}, 0, 9, Float);
  const FusionDefinition fusion = defineFusion({input}, OUTPUTS(set(x[0])));
  for (const Tensor& output : {input.view({2, 3}, {3, 1}), tensorOf({6}, input.values(), Double)})
    EXPECT_TRUE(
        failsWith([&] { testValidate(fusion.fusion(), {output}, {input}); }, {"output 0", "expected Float[6]"}));
}

TEST_F(ValidateTest, AcceptsWhatCancellationMagnifies) {
  EXPECT_TRUE(acceptsError({randn({50})}, OUTPUTS(sub(add(x[0], 1e4), 1e4)), 4e-4));
}

TEST_F(ValidateTest, AcceptsRoundingsThatAllGoOneWay) {
  // Adding 1 rounds each of these away.
  Values terms(100'000);
  for (size_t i = 0; i < terms.size(); ++i) terms[i] = 4e-8 + 1e-13 * static_cast<double>(i);
  const Tensors inputs{tensorOf({std::ssize(terms)}, terms)};
  const auto definition = OUTPUTS(prod(add(x[0], 1), {0}));
  EXPECT_TRUE(accepts(inputs, definition, [](Values& values) { values[0] = 1; }));
  EXPECT_FALSE(accepts(inputs, definition, [](Values& values) { values[0] = 0.95; }));
}

TEST_F(ValidateTest, EqualRowsMayBeSummedInOtherOrders) {
  const Tensors inputs{tensorOf({8, 250}, Values(2000, 0.3))};
  const Definition aboveTheLeast = [](const TensorViews& x) {
    TensorView* sums = sum(x[0], {1});
    return TensorViews{sub(sums, min(sums, {0}))};
  };
  EXPECT_TRUE(accepts(inputs, aboveTheLeast, [](Values& values) { values[1] = 0x1p-17; }));
  EXPECT_FALSE(accepts(inputs, aboveTheLeast, [](Values& values) { values[1] = 0.01; }));
}

TEST_F(ValidateTest, ARunningSumOfDoublesMayBeOneChain) {
  const Tensors inputs{tensorOf({400'000}, Values(400'000, 0.7), Double)};
  const auto definition = OUTPUTS(cumsum(x[0], 0));
  EXPECT_TRUE(accepts(inputs, definition, [](Values& values) { values.back() *= 1 + 1e-13; }));
  EXPECT_FALSE(accepts(inputs, definition, [](Values& values) { values.back() *= 1 + 1e-11; }));
}

TEST_F(ValidateTest, AProductInHalvesMayOverflowOnItsWay) {
  const Tensors inputs{Tensor::fromValues({1, 2}, {200, 200}, Half)};
  FusionDefinition fusion = defineFusion(inputs, OUTPUTS(sqrt(castOp(Float, linear(x[0], x[0], nullptr)))));
  const auto validateAs = [&](double value) {
    testValidate(fusion.fusion(), {Tensor::fromValues({1, 1}, {value}, Float)}, argumentsOf(inputs));
  };
  EXPECT_NO_THROW(validateAs(std::sqrt(80'000)));
  EXPECT_NO_THROW(validateAs(INFINITY));
  for (const double wrong : {0.0, 300.0, std::nan("")}) EXPECT_THROW(validateAs(wrong), Error) << wrong;
}

TEST_F(ValidateTest, SiluMayVanishWhereItsExponentialOverflows) {
  const auto vanish = [](Values& values) { values[0] = 0; };
  EXPECT_TRUE(accepts({tensorOf({1}, {-88.8})}, OUTPUTS(silu(x[0])), vanish));
  EXPECT_FALSE(accepts({tensorOf({1}, {-85})}, OUTPUTS(silu(x[0])), vanish));
}

}  // namespace
}  // namespace braze::test
