#include "braze/runtime/validate.h"

#include <bit>
#include <cmath>
#include <random>
#include <unordered_set>

#include "braze/analysis/values.h"
#include "braze/base/containers.h"
#include "braze/base/format.h"
#include "braze/runtime/evaluator.h"
#include "braze/runtime/evaluator_ops.h"
#include "braze/runtime/rounding_error.h"
#include "braze/runtime/signature.h"

namespace braze {
namespace {

double rootMeanSquareOf(const std::vector<double>& values) {
  double norm = 0;
  for (const double value : values) norm = std::isfinite(value) ? std::hypot(norm, value) : norm;
  return values.empty() ? 0 : norm / std::sqrt(values.size());
}

using Tensors = std::unordered_set<const TensorView*>;

// The 16-bit results that nothing but the outputs shows. The reference leaves them unrounded, and a comparison allows
// for exactly that one rounding.
Tensors findLastRoundings(const Fusion& fusion) {
  Tensors computed_with;
  Tensors last;
  const std::vector<Expr*> exprs = fusion.exprs();
  for (auto each = exprs.rbegin(); each != exprs.rend(); ++each) {
    const Expr& expr = **each;
    const bool is_shown = !computed_with.contains(expr.output());
    if (is_shown && passesOn(expr)) continue;
    if (is_shown && is16BitFloat(expr.output()->dtype()) && (expr.isMatmul() || expr.is<CastOp>()))
      last.insert(expr.output());
    computed_with.insert(expr.inputs().begin(), expr.inputs().end());
  }
  return last;
}

// Moves each result by as much as rounding could, so that a run shows how far an output may move.
class Disturbance {
 public:
  Disturbance(uint64_t seed, const Tensors& last_roundings, bool tf32)
      : bits_(seed), last_roundings_(last_roundings), tf32_(tf32) {}

  void operator()(const Expr& expr, const std::vector<Tensor>& operands, Tensor& result) {
    RoundingError error = roundingErrorOf(expr, tf32_);
    if (last_roundings_.contains(expr.output())) {
      error.relative -= roundoffOf(expr.output()->dtype());
      error.absolute = 0;
    }
    if (error.relative <= 0 || result.numel() == 0) return;
    if (error.of_terms > 0) {
      error.absolute += error.of_terms * std::sqrt(error.terms) * rootMeanSquareOf(operands[0].values()) *
                        (expr.isMatmul() ? rootMeanSquareOf(operands[1].values()) : 1);
    }
    std::vector<double> values = result.values();
    // Equal values round the same way, so their errors add up. But equal sums may each be added in their own order.
    const uint64_t salt = bits_() | 1;
    const bool each_apart = expr.accumulates() && (salt & 2) != 0;
    const auto signOf = [&](double value) {
      return std::popcount(each_apart ? bits_() : std::bit_cast<uint64_t>(value) * salt ^ salt) % 2 == 0 ? 1 : -1;
    };
    for (double& value : values) {
      if (std::isfinite(value) && value != 0)
        value += signOf(value) * (std::abs(value) * error.relative + error.absolute);
    }
    result = Tensor::fromValues(result.sizes, values, DataType::Double);
  }

 private:
  std::mt19937_64 bits_;
  const Tensors& last_roundings_;
  bool tf32_;
};

// Values that are close but not equal may all round the same way too, which only real rounding shows.
void roundToOwnType(const Expr& expr, Tensor& result) {
  const DataType dtype = expr.output()->dtype();
  if (isFloating(dtype)) result = evaluation::dense(evaluation::dense(result, dtype), DataType::Double);
}

Tensor onHost(const Argument& argument, DataType dtype) {
  if (const auto* tensor = std::get_if<Tensor>(&argument)) return tensor->to(Device::cpu());
  Tensor tensor = Tensor::empty({}, dtype);
  std::get<Scalar>(argument).store(tensor.data, dtype);
  return tensor;
}

class Reference {
 public:
  Reference(const Fusion& fusion, const Arguments& arguments, const RunOptions& options) {
    const CallInputs inputs(fusion, arguments, options);
    const Signature signature = SignatureReader(fusion).read(inputs, options);
    concrete_ = concretize(fusion, signature.inputs, signature.default_device);
    for (size_t i = 0; i < inputs.size(); ++i) inputs_.push_back(onHost(inputs[i], concrete_->inputs()[i]->dtype()));
    for (const auto& [tensor, updated] : concrete_->outputs()) {
      if (updated == nullptr) outputs_.push_back(tensor);
    }
  }

  const std::vector<TensorView*>& outputs() const { return outputs_; }

  const Fusion& fusion() const { return *concrete_; }

  // The casts among `unrounded` are left out.
  std::vector<Tensor> evaluate(const Tensors& unrounded = {}, decltype(Evaluator::inspect) disturbance = {}) const {
    Evaluator evaluator(Evaluator::Precision::Float64);
    evaluator.inspect = [&](const Expr& expr, const std::vector<Tensor>& operands, Tensor& result) {
      if (expr.is<CastOp>() && unrounded.contains(expr.output()))
        result = evaluation::dense(operands[0], DataType::Double);
      if (disturbance) disturbance(expr, operands, result);
    };
    for (size_t i = 0; i < inputs_.size(); ++i) evaluator.bind(concrete_->inputs()[i], inputs_[i]);
    evaluator.run(exprsBetween({}, outputs_), outputs_);
    return mapped(outputs_, [&](const TensorView* output) { return evaluator.valueOf(output); });
  }

 private:
  std::unique_ptr<Fusion> concrete_;
  std::vector<Tensor> inputs_;
  std::vector<TensorView*> outputs_;
};

// One output against its exact values, with a tolerance for each element that runs with simulated rounding widen.
class Comparison {
 public:
  Comparison(size_t position, const Tensor& got, const Tensor& expected)
      : position_(position),
        got_(got),
        ours_(got.values()),
        exact_(expected.values()),
        spread_(exact_.size()),
        unbounded_(exact_.size()) {
    // A double cannot tell large integers apart.
    const Tensor our_integers =
        got.dtype == DataType::Int ? evaluation::dense(got.to(Device::cpu()), DataType::Int) : Tensor();
    const Tensor exact_integers = got.dtype == DataType::Int ? evaluation::dense(expected, DataType::Int) : Tensor();
    for (size_t i = 0; i < exact_.size(); ++i) {
      const bool equal = got.dtype == DataType::Int ? static_cast<const int64_t*>(our_integers.data)[i] ==
                                                          static_cast<const int64_t*>(exact_integers.data)[i]
                                                    : same(ours_[i], Scalar(exact_[i]).castTo(got.dtype).as<double>());
      if (!equal) doubtful_.push_back(i);
    }
  }

  bool agrees() const { return doubtful_.empty(); }

  void widen(const std::vector<double>& values) {
    constexpr double kMargin = 4;
    // A few runs can miss an element's own spread by chance, so it also gets the mean of the elements of its size.
    std::unordered_map<int, std::pair<double, double>> totals;
    for (size_t i = 0; i < exact_.size(); ++i) {
      const double moved = same(values[i], exact_[i]) ? 0 : std::abs(values[i] - exact_[i]);
      spread_[i] = std::isfinite(moved) ? std::max(spread_[i], moved) : spread_[i];
      unbounded_[i] = unbounded_[i] || !std::isfinite(moved);
      auto& [sum, count] = totals[std::ilogb(exact_[i])];
      sum += isFloating(got_.dtype) ? spread_[i] : 0;
      ++count;
    }
    const auto toleranceOf = [&](size_t i) {
      const auto& [sum, count] = totals[std::ilogb(exact_[i])];
      return kMargin * (spread_[i] + sum / count) + lastRoundingOf(i);
    };
    std::erase_if(doubtful_, [&](size_t i) {
      return std::abs(ours_[i] - exact_[i]) < toleranceOf(i) || (unbounded_[i] && same(ours_[i], values[i])) ||
             (std::isinf(ours_[i]) && overflows(exact_[i] + std::copysign(toleranceOf(i), ours_[i]), ours_[i]));
    });
    if (!agrees()) tolerance_ = toleranceOf(doubtful_[0]);
  }

  // Where rounding can make a value infinite or NaN, no tolerance follows from the runs. A few such are let through.
  void excuseUnbounded() {
    constexpr size_t kOneIn = 100;
    const auto unchecked = filter(doubtful_, [&](size_t i) { return static_cast<bool>(unbounded_[i]); });
    BRAZE_CHECK(unchecked.size() * kOneIn <= exact_.size(),
                "testValidate: {} of the {} elements of output {} ({}) cannot be checked, since rounding may make them "
                "infinite or NaN; expected at most 1 in {}. Element {} is {}, and exactly {}",
                unchecked.size(), exact_.size(), position_, got_, kOneIn, unchecked[0], ours_[unchecked[0]],
                exact_[unchecked[0]]);
    std::erase_if(doubtful_, [&](size_t i) { return unbounded_[i]; });
  }

  // What overflowed in a run with real roundings may do so in ours, but excuses no other value.
  void widenByRounded(const Tensor& rounded) {
    std::vector<double> values = rounded.values();
    std::erase_if(doubtful_, [&](size_t i) { return !std::isfinite(values[i]) && same(ours_[i], values[i]); });
    for (size_t i = 0; i < values.size(); ++i) values[i] = std::isfinite(values[i]) ? values[i] : exact_[i];
    widen(values);
  }

  [[noreturn]] void reject() const {
    const size_t i = doubtful_[0];
    fail("testValidate: element {} of output {} ({}) is {}; expected {} within {}. In all, {} elements are off", i,
         position_, got_, ours_[i], exact_[i], tolerance_, doubtful_.size());
  }

 private:
  static bool same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }
  bool overflows(double value, double infinity) const {
    return Scalar(value).castTo(got_.dtype).as<double>() == infinity;
  }

  // Half a unit in the last place of 16 bits, and a little more: a near tie may go either way.
  double lastRoundingOf(size_t i) const {
    constexpr double kNearTie = 1 + 1.0 / 64;
    if (!is16BitFloat(got_.dtype) || !std::isfinite(ours_[i])) return 0;
    const double power = ours_[i] == 0 ? 0 : std::ldexp(1, std::ilogb(ours_[i]));
    return kNearTie *
           std::max(power * roundoffOf(got_.dtype), tiniestOf(got_.dtype) / (got_.dtype == DataType::Half ? 2 : 1));
  }

  size_t position_;
  Tensor got_;
  std::vector<double> ours_;
  std::vector<double> exact_;
  // The furthest that any run has moved each element.
  std::vector<double> spread_;
  // Whether a run has moved it to or from an infinity or a NaN.
  std::vector<bool> unbounded_;
  // The elements that no run has explained yet, and the tolerance of the first.
  std::vector<size_t> doubtful_;
  double tolerance_ = 0;
};

}  // namespace

std::vector<Tensor> evaluateReference(const Fusion& fusion, const Arguments& inputs, const RunOptions& options) {
  return Reference(fusion, inputs, options).evaluate();
}

void testValidate(const Fusion* fusion, const std::vector<Tensor>& outputs, const Arguments& inputs,
                  const RunOptions& options) {
  const Reference reference(*fusion, inputs, options);
  BRAZE_CHECK(outputs.size() == reference.outputs().size(), "testValidate: there are {} outputs; expected {}",
              outputs.size(), reference.outputs().size());
  const Tensors last_roundings = findLastRoundings(reference.fusion());
  const std::vector<Tensor> expected = reference.evaluate(last_roundings);
  std::vector<Comparison> comparisons;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorView* declared = reference.outputs()[i];
    BRAZE_CHECK(outputs[i].sizes == declared->shape() && outputs[i].dtype == declared->dtype(),
                "testValidate: output {} is {}; expected {}{}", i, outputs[i], declared->dtype(), declared->shape());
    comparisons.emplace_back(i, outputs[i], expected[i]);
  }
  const auto allAgree = [&] { return allOf(comparisons, [](const Comparison& one) { return one.agrees(); }); };
  // A right result takes one or two runs. Only a wrong one takes them all.
  constexpr uint64_t kMostRuns = 16;
  for (uint64_t run = 0; run < kMostRuns && !allAgree(); ++run) {
    const std::vector<Tensor> disturbed =
        reference.evaluate(last_roundings, Disturbance(run, last_roundings, options.inForce().has(EnableOption::Tf32)));
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!comparisons[i].agrees()) comparisons[i].widen(disturbed[i].values());
    }
  }
  if (allAgree()) return;
  const std::vector<Tensor> rounded =
      reference.evaluate(last_roundings, [&](const Expr& expr, const auto& /*operands*/, Tensor& result) {
        if (!last_roundings.contains(expr.output()) && !passesOn(expr)) roundToOwnType(expr, result);
      });
  for (size_t i = 0; i < outputs.size(); ++i) {
    comparisons[i].widenByRounded(rounded[i]);
    comparisons[i].excuseUnbounded();
    if (!comparisons[i].agrees()) comparisons[i].reject();
  }
}

}  // namespace braze
