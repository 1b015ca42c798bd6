// Every elementwise op, one a row. The evaluator compiles a row's expressions, and generated kernels carry their text.
//
//   X(name, arity, type rule, traits, expression for floats, expression for integers)
//
// Operands are `a` and `b`, of type T. Functions come from base/scalar_math.h. Unless the traits say kByLane, T may
// also be a SIMD vector. `a` stands in for the expression of a kind that the type rule keeps out.
#pragma once

// clang-format off
#define BRAZE_ELEMENTWISE_OPS(X) \
  X(abs,                 1, Same,      kPlain,            fabs(a),                        a < 0 ? T(-wrapping(a)) : a) \
  X(acos,                1, Floating,  kCostly,           acos(a),                        a) \
  X(acosh,               1, Floating,  kCostly,           acosh(a),                       a) \
  X(asin,                1, Floating,  kCostly,           asin(a),                        a) \
  X(asinh,               1, Floating,  kCostly,           asinh(a),                       a) \
  X(atan,                1, Floating,  kCostly,           atan(a),                        a) \
  X(atanh,               1, Floating,  kCostly,           atanh(a),                       a) \
  X(bitwise_not,         1, Integer,   kPlain,            a,                              ~a) \
  X(ceil,                1, Same,      kSteps,            ceil(a),                        a) \
  X(cos,                 1, Floating,  kCostly,           cos(a),                         a) \
  X(cosh,                1, Floating,  kCostly,           cosh(a),                        a) \
  X(erf,                 1, Floating,  kCostly,           erf(a),                         a) \
  X(erfc,                1, Floating,  kCostly,           erfc(a),                        a) \
  X(exp,                 1, Floating,  kCostly,           exp(a),                         a) \
  X(exp2,                1, Floating,  kCostly,           exp2(a),                        a) \
  X(expm1,               1, Floating,  kCostly,           expm1(a),                       a) \
  X(floor,               1, Same,      kSteps,            floor(a),                       a) \
  X(frac,                1, Floating,  kSteps,            a - trunc(a),                   a) \
  X(isfinite,            1, Predicate, kSteps,            a - a == 0,                     a == a) \
  X(isinf,               1, Predicate, kSteps,            (a == a) & (a - a != 0),        a != a) \
  X(isnan,               1, Predicate, kSteps,            a != a,                         a != a) \
  X(lgamma,              1, Floating,  kCostly | kByLane, T(lgamma(double(a))),           a) \
  X(log,                 1, Floating,  kCostly,           log(a),                         a) \
  X(log10,               1, Floating,  kCostly,           log10(a),                       a) \
  X(log1p,               1, Floating,  kCostly,           log1p(a),                       a) \
  X(log2,                1, Floating,  kCostly,           log2(a),                        a) \
  X(logical_not,         1, Logical,   kPlain,            a,                              a == 0) \
  X(neg,                 1, Same,      kPlain,            -a,                             T(-wrapping(a))) \
  X(reciprocal,          1, Floating,  kCostly,           divide(T{} + 1, a),             a) \
  X(relu,                1, Same,      kPlain,            greater(T{}, a),                greater(a, T{})) \
  X(round,               1, Same,      kSteps,            rint(a),                        a) \
  X(rsqrt,               1, Floating,  kCostly,           inverseSqrt(a),                 a) \
  X(sigmoid,             1, Floating,  kCostly,           logistic(a),                    a) \
  X(sign,                1, Same,      kSteps,            a > 0 ? T{} + 1 : a < 0 ? T{} - 1 : T{}, \
                                                          a > 0 ? T{} + 1 : a < 0 ? T{} - 1 : T{}) \
  X(signbit,             1, Predicate, kSteps,            copysign(T{} + 1, a) < 0,       a < 0) \
  X(silu,                1, Floating,  kCostly,           a * logistic(a),                a) \
  X(sin,                 1, Floating,  kCostly,           sin(a),                         a) \
  X(sinh,                1, Floating,  kCostly,           sinh(a),                        a) \
  X(sqrt,                1, Floating,  kCostly,           sqrt(a),                        a) \
  X(tan,                 1, Floating,  kCostly,           tan(a),                         a) \
  X(tanh,                1, Floating,  kCostly,           tanh(a),                        a) \
  X(trunc,               1, Same,      kSteps,            trunc(a),                       a) \
  X(add,                 2, Same,      kPlain,            a + b,                          T(wrapping(a) + wrapping(b))) \
  X(atan2,               2, Floating,  kCostly,           atan2(a, b),                    a) \
  X(bitwise_and,         2, Integer,   kPlain,            a,                              a & b) \
  X(bitwise_left_shift,  2, Integer,   kByLane,           a,                              shiftLeft(a, b)) \
  X(bitwise_or,          2, Integer,   kPlain,            a,                              a | b) \
  X(bitwise_right_shift, 2, Integer,   kByLane,           a,                              shiftRight(a, b)) \
  X(bitwise_xor,         2, Integer,   kPlain,            a,                              a ^ b) \
  X(copysign,            2, Floating,  kSteps,            copysign(a, b),                 a) \
  X(div,                 2, Same,      kCostly | kDivides, divide(a, b),                  integerQuotient(a, b)) \
  X(eq,                  2, Predicate, kSteps,            a == b,                         a == b) \
  X(floor_divide,        2, Same,      kRemainder,        floorQuotient(a, b),            integerFloorQuotient(a, b)) \
  X(fmod,                2, Same,      kRemainder,        fmod(a, b),                     integerRest(a, b)) \
  X(ge,                  2, Predicate, kSteps,            a >= b,                         a >= b) \
  X(gt,                  2, Predicate, kSteps,            a > b,                          a > b) \
  X(hypot,               2, Floating,  kCostly,           hypot(a, b),                    a) \
  X(le,                  2, Predicate, kSteps,            a <= b,                         a <= b) \
  X(logical_and,         2, Logical,   kPlain,            a,                              a & b) \
  X(logical_or,          2, Logical,   kPlain,            a,                              a | b) \
  X(logical_xor,         2, Logical,   kPlain,            a,                              a ^ b) \
  X(lt,                  2, Predicate, kSteps,            a < b,                          a < b) \
  X(maximum,             2, Same,      kPlain,            greater(a, b),                  greater(a, b)) \
  X(minimum,             2, Same,      kPlain,            lesser(a, b),                   lesser(a, b)) \
  X(mul,                 2, Same,      kPlain,            a * b,                          T(wrapping(a) * wrapping(b))) \
  X(ne,                  2, Predicate, kSteps,            a != b,                         a != b) \
  X(pow,                 2, Same,      kCostly,           pow(a, b),                      integerPower(a, b)) \
  X(remainder,           2, Same,      kRemainder,        withDivisorsSign(fmod(a, b), b), \
                                                          withDivisorsSign(integerRest(a, b), b)) \
  X(sub,                 2, Same,      kPlain,            a - b,                          T(wrapping(a) - wrapping(b))) \
  X(truediv,             2, Floating,  kCostly,           divide(a, b),                   a)
// clang-format on
