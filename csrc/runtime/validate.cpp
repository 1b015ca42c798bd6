#include "braze/runtime/validate.h"

#include <bit>
#include <cmath>
#include <random>

#include "braze/analysis/values.h"
#include "braze/base/containers.h"
#include "braze/base/format.h"
#include "braze/runtime/evaluator.h"
#include "braze/runtime/evaluator_ops.h"
#include "braze/runtime/signature.h"

namespace braze {
namespace {

// The largest relative error of one rounding.
double roundoffOf(DataType dtype) {
  if (is16BitFloat(dtype)) return dtype == DataType::Half ? 0x1p-11 : 0x1p-8;
  return dtype == DataType::Float ? 0x1p-24 : 0x1p-53;
}

// The spacing of subnormal values.
double tiniestOf(DataType dtype) {
  return dtype == DataType::Half ? 0x1p-24 : dtype == DataType::Double ? 0x1p-1022 : 0x1p-126;
}

double rootMeanSquareOf(const std::vector<double>& values) {
  double norm = 0;
  for (const double value : values) norm = std::isfinite(value) ? std::hypot(norm, value) : norm;
  return values.empty() ? 0 : norm / std::sqrt(values.size());
}

using Roundoffs = std::unordered_map<const TensorView*, double>;

// A function may be approximate, by a small part of the last place, where its result goes on only in 16 bits.
Roundoffs approximationsFor(const std::vector<TensorView*>& outputs) {
  const auto partOf = [](DataType dtype) { return is16BitFloat(dtype) ? roundoffOf(dtype) / 8 : 0; };
  Roundoffs allowed;
  for (const TensorView* output : outputs) allowed[output] = partOf(output->dtype());
  const std::vector<Expr*> exprs = exprsBetween({}, outputs);
  for (auto expr = exprs.rbegin(); expr != exprs.rend(); ++expr) {
    const double asked = std::max(allowed.at((*expr)->output()), partOf((*expr)->output()->dtype()));
    for (const TensorView* input : (*expr)->inputs()) {
      double& least = allowed.try_emplace(input, asked).first->second;
      least = std::min(least, asked);
    }
  }
  return allowed;
}

// Moves each result by as much as rounding could, so that a run shows how far an output may move.
class Disturbance {
 public:
  Disturbance(uint64_t seed, Roundoffs approximations) : bits_(seed), approximations_(std::move(approximations)) {}

  void operator()(const Expr& expr, const std::vector<Tensor>& operands, Tensor& result) {
    const DataType dtype = expr.output()->dtype();
    const auto* elementwise = expr.as<ElementwiseOp>();
    const bool sums = expr.accumulates() && !expr.is(ReductionKind::Max) && !expr.is(ReductionKind::Min);
    const bool rounds = sums || (expr.is<CastOp>() && !isWideningCast(expr.output())) ||
                        (elementwise != nullptr && !infoOf(elementwise->kind).has(kSteps));
    if (!isFloating(dtype) || !rounds || result.numel() == 0) return;
    double relative = roundoffOf(dtype);
    // Library functions are within a few units in the last place.
    if (elementwise != nullptr && infoOf(elementwise->kind).has(kCostly))
      relative = std::max(3 * relative, approximations_.at(expr.output()));
    // PyTorch's silu gives 0 once exp(-x) overflows, where the result is still some times the least normal number.
    double absolute = expr.is(ElementwiseKind::silu) ? 8 * tiniestOf(computeType(dtype)) : 0;
    if (sums) {
      // Each of n additions rounds a partial sum of about sqrt(n) terms, in a tree or in chains of some length.
      const auto* scan = expr.as<CumSumOp>();
      double terms = scan != nullptr ? static_cast<double>(result.sizes[scan->axis]) : 1;
      for (const IterDomain* axis : expr.output()->getLogicalDomain())
        terms *= axis->isReduction() ? static_cast<double>(axis->extent()) : 1;
      // These have no wider type to carry their result in, so they may be one chain.
      const bool is_chain = expr.is(ReductionKind::Prod) || (scan != nullptr && dtype == DataType::Double);
      const double growth = roundoffOf(computeType(dtype)) * std::min(std::sqrt(terms), is_chain ? terms : 32);
      relative += growth;
      absolute = growth * std::sqrt(terms) * rootMeanSquareOf(operands[0].values()) *
                 (expr.isMatmul() ? rootMeanSquareOf(operands[1].values()) : 1);
      if (expr.is(ReductionKind::Prod)) absolute = 0;
    }
    std::vector<double> values = result.values();
    // Equal values round the same way, so their errors add up. But equal sums may each be added in their own order.
    const uint64_t salt = bits_() | 1;
    const bool each_apart = sums && (salt & 2) != 0;
    const auto signOf = [&](double value) {
      return std::popcount(each_apart ? bits_() : std::bit_cast<uint64_t>(value) * salt ^ salt) % 2 == 0 ? 1 : -1;
    };
    for (double& value : values) {
      if (std::isfinite(value) && value != 0)
        value += signOf(value) * (std::abs(value) * relative + absolute + tiniestOf(dtype));
    }
    result = Tensor::fromValues(result.sizes, values, DataType::Double);
  }

 private:
  std::mt19937_64 bits_;
  Roundoffs approximations_;
};

// Values that are close but not equal may all round the same way too, which only real rounding shows.
void roundToOwnType(const Expr& expr, const std::vector<Tensor>& /*operands*/, Tensor& result) {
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

  std::vector<Tensor> evaluate(decltype(Evaluator::inspect) disturbance = {}) const {
    Evaluator evaluator(Evaluator::Precision::Float64);
    evaluator.inspect = std::move(disturbance);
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
      : position_(position), got_(got), ours_(got.values()), exact_(expected.values()), spread_(exact_.size()) {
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
      spread_[i] = std::isnan(moved) ? INFINITY : std::max(spread_[i], moved);
      auto& [sum, count] = totals[std::ilogb(exact_[i])];
      sum += isFloating(got_.dtype) && std::isfinite(spread_[i]) ? spread_[i] : 0;
      ++count;
    }
    const auto toleranceOf = [&](size_t i) {
      const auto& [sum, count] = totals[std::ilogb(exact_[i])];
      return kMargin * (spread_[i] + sum / count);
    };
    std::erase_if(doubtful_, [&](size_t i) {
      return std::isinf(toleranceOf(i)) || std::abs(ours_[i] - exact_[i]) < toleranceOf(i);
    });
    if (!agrees()) tolerance_ = toleranceOf(doubtful_[0]);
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

  size_t position_;
  Tensor got_;
  std::vector<double> ours_;
  std::vector<double> exact_;
  // The furthest that any run has moved each element.
  std::vector<double> spread_;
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
  const std::vector<Tensor> expected = reference.evaluate();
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
    const std::vector<Tensor> disturbed = reference.evaluate(Disturbance(run, approximationsFor(reference.outputs())));
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!comparisons[i].agrees()) comparisons[i].widen(disturbed[i].values());
    }
  }
  if (allAgree()) return;
  const std::vector<Tensor> rounded = reference.evaluate(roundToOwnType);
  for (size_t i = 0; i < outputs.size(); ++i) {
    comparisons[i].widenByRounded(rounded[i]);
    if (!comparisons[i].agrees()) comparisons[i].reject();
  }
}

}  // namespace braze
