// Each row of the elementwise table on each type, against values that share no code with the table.
#include <numeric>

#include "support/fixture.h"

namespace braze::test {
namespace {

using Kind = ElementwiseKind;
using OnFloats = double (*)(double, double);
using OnIntegers = int64_t (*)(int64_t, int64_t);

double floorQuotient(double a, double b) {
  if (b == 0 || std::isinf(a)) return b == 0 ? a / b : NAN;
  if (std::isinf(b)) return a * b < 0 ? -1 : a / b;
  // Wide enough that the quotient of two of the test's values does not round up to a whole number.
  return static_cast<double>(std::floor(static_cast<long double>(a) / b));
}

double floorRemainder(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest * b < 0 ? rest + b : rest;
}

#define UNARY(name, value)                                        \
  {                                                               \
    Kind::name, [](auto a, auto) -> decltype(a) { return value; } \
  }
#define BINARY(name, value)                                         \
  {                                                                 \
    Kind::name, [](auto a, auto b) -> decltype(a) { return value; } \
  }
#define LIBM(name) UNARY(name, std::name(a))
// clang-format off
#define ON_ANY_NUMBER                                                                                              \
  UNARY(abs, std::abs(a)), UNARY(neg, -a), UNARY(relu, a < 0 ? 0 : a), UNARY(sign, (a > 0) - (a < 0)),             \
  LIBM(ceil), LIBM(floor), LIBM(trunc), UNARY(round, std::nearbyint(a)), LIBM(isfinite), LIBM(isinf), LIBM(isnan), \
  LIBM(signbit), UNARY(logical_not, !a), BINARY(logical_and, a && b), BINARY(logical_or, a || b),                  \
  BINARY(logical_xor, !a != !b), BINARY(add, a + b), BINARY(sub, a - b), BINARY(mul, a * b), BINARY(div, a / b),   \
  BINARY(eq, a == b), BINARY(ne, a != b), BINARY(lt, a < b), BINARY(le, a <= b), BINARY(gt, a > b),                \
  BINARY(ge, a >= b), BINARY(maximum, std::isnan(b) ? b : std::max(a, b)),                                         \
  BINARY(minimum, std::isnan(b) ? b : std::min(a, b)), BINARY(fmod, std::fmod(a, b)),                              \
  BINARY(floor_divide, floorQuotient(a, b)), BINARY(remainder, floorRemainder(a, b))

const std::map<Kind, OnFloats>& onFloats() {
  static const std::map<Kind, OnFloats> table{
      ON_ANY_NUMBER, LIBM(acos), LIBM(acosh), LIBM(asin), LIBM(asinh), LIBM(atan), LIBM(atanh), LIBM(cos), LIBM(cosh),
      LIBM(erf), LIBM(erfc), LIBM(exp), LIBM(exp2), LIBM(expm1), LIBM(lgamma), LIBM(log), LIBM(log10), LIBM(log1p),
      LIBM(log2), LIBM(sin), LIBM(sinh), LIBM(sqrt), LIBM(tan), LIBM(tanh), UNARY(frac, a - std::trunc(a)),
      UNARY(reciprocal, 1 / a), UNARY(rsqrt, 1 / std::sqrt(a)), UNARY(sigmoid, 1 / (1 + std::exp(-a))),
      UNARY(silu, a / (1 + std::exp(-a))), BINARY(atan2, std::atan2(a, b)), BINARY(copysign, std::copysign(a, b)),
      BINARY(hypot, std::hypot(a, b)), BINARY(pow, std::pow(a, b)), BINARY(truediv, a / b)};
  return table;
}

const std::map<Kind, OnIntegers>& onIntegers() {
  static const std::map<Kind, OnIntegers> table{
      ON_ANY_NUMBER, UNARY(bitwise_not, ~a), BINARY(bitwise_and, a & b), BINARY(bitwise_or, a | b),
      BINARY(bitwise_xor, a ^ b), BINARY(bitwise_left_shift, b < 0 || b > 63 ? 0 : a << b),
      BINARY(bitwise_right_shift, a >> (b < 0 || b > 63 ? 63 : b)),
      BINARY(pow, b < 0 && std::abs(a) != 1 ? 0 : std::llround(std::pow(static_cast<long double>(a), b)))};
  return table;
}
// clang-format on

bool gives(DataType dtype, const ElementwiseInfo& op) { return op.rule != TypeRule::Integer || !isFloating(dtype); }

// Arithmetic on 16-bit floats gives Float.
DataType resultTypeOf(const ElementwiseInfo& op, DataType dtype) {
  if (op.rule == TypeRule::Predicate || op.rule == TypeRule::Logical) return Bool;
  return op.rule == TypeRule::Floating && !isFloating(dtype) ? Float : computeType(dtype);
}

double expectedOf(const ElementwiseInfo& op, DataType dtype, double a, double b) {
  const DataType result = resultTypeOf(op, dtype);
  if (isFloating(dtype) || isFloating(result)) return Scalar(onFloats().at(op.kind)(a, b)).castTo(result).as<double>();
  if (dtype == Bool && op.kind == Kind::bitwise_not) return 1 - a;
  return Scalar(onIntegers().at(op.kind)(static_cast<int64_t>(a), static_cast<int64_t>(b))).castTo(result).as<double>();
}

// Equal, or within a few units in the last place for an op that rounds. A zero keeps its sign.
bool agrees(const ElementwiseInfo& op, DataType result, double got, double expected) {
  if (std::isnan(expected)) return std::isnan(got);
  const bool either_zero = contains(std::array{Kind::maximum, Kind::minimum, Kind::relu}, op.kind);
  if (got == expected) return either_zero || std::signbit(got) == std::signbit(expected);
  if (!isFloating(result) || !op.has(kCostly) || std::isinf(expected)) return false;
  // CUDA documents 6 for lgamma, and glibc 4 for its vector functions.
  const double unit = result == Float ? 0x1p-23 : 0x1p-52;
  return std::abs(got - expected) <= 6 * unit * std::abs(expected) + (result == Float ? 0x1p-126 : 0x1p-1022);
}

BRAZE_CASE_SUITE(ElementwiseTest, DataType, kAllBackends, kDataTypes);

TEST_P(ElementwiseTest, EveryOpOnEveryPairOfTellingValues) {
  const DataType dtype = given();
  const Values firsts = isFloating(dtype) ? Values{0.0, -0.0,  0.5, -0.5,    1,     -1,  1.5,      2.5,       -2.5,
                                                   0.3, -0.75, 7,   -31.125, 1e-4F, 100, INFINITY, -INFINITY, NAN}
                                          : Values{0, 1, -1, 2, -2, 3, 7, -7, 100, -128, 127};
  // An integer divisor of 0 is an error, and these keep an integer power inside 53 bits.
  Values seconds = isFloating(dtype) ? firsts : Values{1, 2, 3, 5, 6};
  if (isInteger(dtype) && dtype != UInt8) append(seconds, {-1, -2, -3});
  const Tensors inputs{tensorOf({std::ssize(seconds), 1}, seconds, dtype),
                       tensorOf({std::ssize(firsts)}, firsts, dtype)};
  const Values as = inputs[1].values();
  const Values bs = inputs[0].values();
  const auto ops = filter<ElementwiseInfo>({elementwiseOps().begin(), elementwiseOps().end()},
                                           [&](const ElementwiseInfo& op) { return gives(dtype, op); });
  const Outcome outcome = run(inputs, [&](const TensorViews& x) {
    return mapped(ops, [&](const ElementwiseInfo& op) {
      return op.arity == 1 ? elementwise(op.kind, {x[1]}) : elementwise(op.kind, {x[1], x[0]});
    });
  });
  // An op that changes nothing, such as floor of an integer, may be a view.
  EXPECT_TRUE(allOf(outcome.schedulers(), [](SchedulerType type) { return type == PointWise || type == NoOp; }));
  for (size_t i = 0; i < ops.size(); ++i) {
    ASSERT_EQ(outcome.outputs[i].dtype, resultTypeOf(ops[i], dtype)) << ops[i].name;
    const Values got = outcome.outputs[i].values();
    for (size_t at = 0; at < got.size(); ++at) {
      const double a = as[at % as.size()];
      const double b = bs[at / as.size()];
      const double expected = expectedOf(ops[i], dtype, a, b);
      EXPECT_TRUE(agrees(ops[i], outcome.outputs[i].dtype, got[at], expected))
          << format("{}({}, {}) is {}; expected {}", ops[i].name, a, b, got[at], expected);
    }
  }
}

TEST_P(ElementwiseTest, CastsToEveryType) {
  const Tensor input = tensorOf({9}, {0, 1, -1, 2.75, -2.75, 0.25, 100, 127, -128}, given());
  const Outcome outcome = run({input}, [](const TensorViews& x) {
    return mapped(kDataTypes, [&](DataType dtype) { return set(castOp(dtype, x[0])); });
  });
  EXPECT_EQ(outcome.schedulers(), Schedulers{PointWise});
  for (const Tensor& output : outcome.outputs) {
    const Values expected = mapped(input.values(), [&](double value) -> double {
      if (output.dtype == Bool) return value != 0;
      const auto whole = static_cast<int64_t>(value);
      if (output.dtype == UInt8) return static_cast<uint8_t>(whole);
      if (output.dtype == Int8) return static_cast<int8_t>(whole);
      return isFloating(output.dtype) ? value : static_cast<double>(whole);
    });
    EXPECT_EQ(output.values(), expected) << toString(output);
  }
}

constexpr DataType kWideIntegers[] = {Int32, Int};
BRAZE_CASE_SUITE(OverflowTest, DataType, kAllBackends, kWideIntegers);

// A compiler that may assume no overflow knows each of these answers in advance.
TEST_P(OverflowTest, WrapsBeforeAComparison) {
  const double least = given() == Int ? -0x1p63 : -0x1p31;
  const Outcome outcome = run({tensorOf({2}, {least, -least / 2}, given())},
                              OUTPUTS(lt(sub(x[0], 1), x[0]), lt(abs(x[0]), 0), lt(mul(abs(x[0]), 3), 0)));
  EXPECT_EQ(outcome.schedulers(), Schedulers{PointWise});
  EXPECT_EQ(mapped(outcome.outputs, [](const Tensor& output) { return output.values(); }),
            (std::vector<Values>{{0, 1}, {1, 0}, {1, 1}}));
}

constexpr DataType kNarrowFloats[] = {Half, BFloat16};
BRAZE_CASE_SUITE(NarrowResultTest, DataType, kAllBackends, kNarrowFloats);

// These have quicker forms on a GPU where the result is rounded to 16 bits.
TEST_P(NarrowResultTest, IsWithinOneUnitInTheLastPlaceForEveryInput) {
  const DataType dtype = given();
  const Tensor every = Tensor::empty({1 << 16}, dtype);
  std::iota(static_cast<uint16_t*>(every.data), static_cast<uint16_t*>(every.data) + every.numel(), 0);
  const std::vector kinds{Kind::exp, Kind::tanh, Kind::erf, Kind::sigmoid, Kind::silu, Kind::rsqrt, Kind::reciprocal};
  const Outcome outcome = run({place(every)}, [&](const TensorViews& x) {
    return mapped(kinds, [&](Kind kind) { return castOp(dtype, elementwise(kind, {x[0]})); });
  });
  EXPECT_EQ(outcome.schedulers(), Schedulers{PointWise});
  const Values inputs = every.values();
  for (size_t i = 0; i < kinds.size(); ++i) {
    const Values got = outcome.outputs[i].values();
    for (size_t at = 0; at < got.size(); ++at) {
      const double exact = onFloats().at(kinds[i])(inputs[at], 0);
      // Float32's exp overflows before these two reach the least bfloat16, in PyTorch as well.
      const bool underflows = inputs[at] < -87 && (kinds[i] == Kind::sigmoid || kinds[i] == Kind::silu) && got[at] == 0;
      const double unit =
          dtype == Half ? std::max(0x1p-24, std::abs(exact) * 0x1p-10) : std::max(0x1p-126, std::abs(exact) * 0x1p-7);
      ASSERT_TRUE(std::abs(got[at] - exact) <= unit || got[at] == Scalar(exact).castTo(dtype).as<double>() ||
                  (std::isnan(got[at]) && std::isnan(exact)) || underflows)
          << format("{}({}) is {}; expected {}", infoOf(kinds[i]).name, inputs[at], got[at], exact);
    }
  }
}

TEST_P(NarrowResultTest, GeluAndItsPartsHaveOnlyFloat32sErrorForEveryInput) {
  const DataType dtype = given();
  Values inputs;
  for (int step = -2600; step <= 2600; ++step) inputs.push_back(step / 256.0);
  append(inputs, {-1e4, -100, 100, 1e4, 1e-3, -1e-5, NAN, INFINITY});
  checkAs(PointWise, {tensorOf({std::ssize(inputs)}, inputs, dtype)}, [&](const TensorViews& x) {
    return mapped(TensorViews{gelu(x[0]), tanhGelu(x[0]), sub(tanh(x[0]), x[0]), sub(1, erf(x[0]))},
                  [&](TensorView* result) { return castOp(dtype, result); });
  });
}

TEST_P(NarrowResultTest, AWrittenCastRoundsToEvenAndAnOptionalOneDoesNot) {
  const double half_unit = given() == Half ? 0x1p-11 : 0x1p-8;
  const Outcome outcome = run({tensorOf({2}, {1 + half_unit, 1 + 3 * half_unit})},
                              OUTPUTS(sub(castOp(given(), x[0]), x[0]), sub(optionalCast(given(), x[0]), x[0])));
  EXPECT_EQ(outcome.schedulers(), Schedulers{PointWise});
  EXPECT_EQ(outcome.outputs[0].values(), (Values{-half_unit, half_unit}));
  EXPECT_EQ(outcome.outputs[1].values(), (Values{0, 0}));
}

}  // namespace
}  // namespace braze::test
