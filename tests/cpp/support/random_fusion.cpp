#include "support/random_fusion.h"

#include <limits>
#include <set>

namespace braze::test {
namespace {

constexpr int64_t kMostElements = 1 << 21;

class Generator {
 public:
  explicit Generator(uint64_t seed) : bits_(seed) {}

  RandomFusion run() {
    const FusionGuard guard(result_.fusion.get());
    pool_ = {input(firstShape(), anyType())};
    for (int64_t steps = between(1, 9); steps > 0; --steps) {
      TensorView* made = step(oneIn(4) ? pickFrom(pool_) : pool_.back());
      if (made->numel() <= kMostElements && made->rank() <= 6) addUnique(pool_, made);
    }
    addOutput(pool_.back());
    for (TensorView* tensor : pool_) {
      if (tensor != pool_.back() && oneIn(tensor->uses().empty() ? 2 : 6)) addOutput(tensor);
    }
    if (oneIn(4)) result_.options.disable.set(DisableOption::HorizontalFusion);
    if (oneIn(4)) return std::move(result_);
    result_.options.enable.set(EnableOption::FuseMatmul);
    if (oneIn(2)) result_.options.enable.set(EnableOption::FuseMultipleMatmuls);
    if (oneIn(2)) result_.options.disable.set(DisableOption::MatmulExprEval);
    if (oneIn(4)) result_.options.disable.set(DisableOption::Wgmma);
    return std::move(result_);
  }

 private:
  // The standard distributions differ between libraries, and a seed must mean one fusion everywhere. For the same
  // reason no call below draws in two of its arguments.
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(bits_() % (high - low + 1)); }
  bool oneIn(int64_t count) { return between(1, count) == 1; }
  template <typename T>
  T pickFrom(const std::vector<T>& choices) {
    return choices[bits_() % choices.size()];
  }
  Axes anyOrder(int64_t rank) {
    Axes order = allAxes(rank);
    for (int64_t axis = 1; axis < rank; ++axis) std::swap(order[axis], order[between(0, axis)]);
    return order;
  }
  Axes someAxes(int64_t rank) {
    if (rank > 0 && oneIn(3)) return {rank - 1};
    return filter(allAxes(rank), [&](int64_t) { return oneIn(2); });
  }

  DataType anyType() { return oneIn(4) ? kDataTypes[between(0, std::ssize(kDataTypes) - 1)] : floatType(); }
  DataType floatType() { return pickFrom<DataType>({Float, Float, Float, Half, BFloat16, BFloat16, Double}); }
  int64_t anySize() {
    return oneIn(40) ? 0 : pickFrom<int64_t>({1, 1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 24, 32, 33, 64, 67, 130});
  }

  // One in four is large, for the schedules that split a row or keep it in shared memory.
  Shape firstShape() {
    Shape sizes = mapped(allAxes(oneIn(20) ? 0 : between(1, 4)), [&](int64_t) { return anySize(); });
    const int64_t budget = oneIn(4) ? pickFrom<int64_t>({1 << 15, 1 << 17, 1 << 19, 1 << 20}) : 0;
    while (numelOf(sizes) > std::max<int64_t>(budget, 1 << 14)) *std::max_element(sizes.begin(), sizes.end()) /= 3;
    if (budget == 0 || numelOf(sizes) == 0 || sizes.empty()) return sizes;
    int64_t& longest = oneIn(2) ? sizes.back() : sizes[between(0, std::ssize(sizes) - 1)];
    longest = between(budget / 2, budget) / (numelOf(sizes) / longest) + 1;
    if (oneIn(2)) longest = roundUp(longest, 8);
    return sizes;
  }

  // Dense, permuted, with gaps and steps, reversed or expanded, and at any offset.
  RandomFusion::Input layOut(const Shape& sizes) {
    RandomFusion::Input input{{}, sizes, Strides(sizes.size()), oneIn(4) ? between(1, 9) : 0};
    const Axes order = oneIn(4) ? anyOrder(std::ssize(sizes)) : allAxes(sizes.size());
    int64_t stride = oneIn(16) ? 2 : 1;
    for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
      if (oneIn(24)) continue;
      input.strides[*axis] = oneIn(24) ? -stride : stride;
      stride *= std::max<int64_t>(sizes[*axis], 1) + (oneIn(8) ? between(1, 8) : 0);
    }
    if (numelOf(sizes) > 0) input.offset -= offsetRange(sizes, input.strides).low;
    return input;
  }

  // Integers lie in [low, high].
  TensorView* input(const Shape& sizes, DataType dtype, int64_t low = -9, int64_t high = 9) {
    RandomFusion::Input& input = result_.inputs.emplace_back(layOut(sizes));
    const int64_t count = numelOf(sizes) == 0 ? 0 : input.offset + offsetRange(sizes, input.strides).high + 1;
    if (isFloating(dtype)) {
      input.memory = Tensor::randn({count}, dtype, Device::cpu(), bits_());
    } else {
      std::mt19937_64 bits(bits_());
      Values values(count);
      for (double& value : values)
        value = static_cast<double>(dtype == Bool ? static_cast<int64_t>(bits() % 2)
                                                  : low + static_cast<int64_t>(bits() % (high - low + 1)));
      input.memory = Tensor::fromValues({count}, values, dtype);
    }
    TensorView* tensor = makeConcreteTensor(sizes, dtype);
    result_.fusion->addInput(tensor);
    return tensor;
  }

  // Whether no rounding can change the values. Only then may a comparison, or another op with steps, read them.
  static bool isExact(const TensorView* tensor) {
    const Expr* expr = tensor->definition();
    if (expr == nullptr || !isFloating(tensor->dtype()) || expr->is<RandomOp, ConstantOp>()) return true;
    return (expr->isView() || expr->is<SetOp, PadOp, CatOp, GatherOp, WhereOp>()) && allOf(expr->inputs(), isExact);
  }

  // Integers are clamped on their way to floats, since they may have grown until they wrapped.
  static TensorView* asFloats(TensorView* tensor) {
    return isFloating(tensor->dtype()) ? tensor : castOp(Float, clamp(castOp(Int, tensor), -9, 9));
  }

  // A tensor that broadcasts against `tensor`: an earlier one, a source, or a new input.
  TensorView* partnerOf(const TensorView* tensor) {
    const Shape& sizes = tensor->shape();
    const TensorViews alike = filter(pool_, [&](const TensorView* other) {
      return other->numel() == tensor->numel() && isFloating(other->dtype()) == isFloating(tensor->dtype());
    });
    if (!alike.empty() && oneIn(2)) return reshape(pickFrom(alike), Extents(sizes.begin(), sizes.end()));
    if (isFloating(tensor->dtype()) && oneIn(10)) return rand(Extents(sizes.begin(), sizes.end()));
    if (!sizes.empty() && oneIn(10)) return remainder(iota(sizes.back()), 5);
    Shape own(sizes.begin() + (oneIn(2) ? 0 : between(0, tensor->rank())), sizes.end());
    for (int64_t& size : own) size = oneIn(5) ? 1 : size;
    return input(own, isFloating(tensor->dtype()) && oneIn(3) ? floatType() : tensor->dtype());
  }

  TensorView* unary(TensorView* x) {
    using enum ElementwiseKind;
    if (!isFloating(x->dtype()) && oneIn(2)) return elementwise(pickFrom<ElementwiseKind>({abs, bitwise_not}), {x});
    if (isExact(x) && oneIn(4)) return elementwise(pickFrom<ElementwiseKind>({floor, sign, round, signbit}), {x});
    return elementwise(pickFrom<ElementwiseKind>({abs, neg, relu, tanh, sigmoid, silu, erf, atan}), {asFloats(x)});
  }

  TensorView* binary(TensorView* x) {
    using enum ElementwiseKind;
    TensorView* y = partnerOf(x);
    if (oneIn(2)) std::swap(x, y);
    if (isExact(x) && isExact(y) && oneIn(4)) return elementwise(pickFrom<ElementwiseKind>({lt, ge, eq}), {x, y});
    if (oneIn(8)) return where(input(x->shape(), Bool), x, y);
    if (!isFloating(x->dtype()) && !isFloating(y->dtype()) && oneIn(3)) {
      return elementwise(pickFrom<ElementwiseKind>({remainder, floor_divide, div, bitwise_xor}),
                         {castOp(Int32, x), braze::bitwise_or(castOp(Int32, y), 1)});
    }
    return elementwise(pickFrom<ElementwiseKind>({add, add, sub, mul, maximum, minimum}), {x, y});
  }

  TensorView* cast(TensorView* x) {
    if (isExact(x) && oneIn(3)) return castOp(pickFrom<DataType>({Bool, Int8, Int32, Int}), x);
    const DataType dtype = floatType();
    return oneIn(3) ? optionalCast(dtype, asFloats(x)) : castOp(dtype, asFloats(x));
  }

  TensorView* reduction(TensorView* x, const Axes& axes, bool keep_dims) {
    switch (numelOf(pick(x->shape(), axes)) == 0 ? 0 : between(0, 9)) {
      case 1:
        return max(x, axes, keep_dims);
      case 2:
        return min(x, axes, keep_dims);
      case 3:
        return isExact(x) ? argmax(x, axes, keep_dims) : logSumExp(x, axes, keep_dims);
      case 4:
        return isExact(x) ? any(x, axes, keep_dims) : mean(x, axes, keep_dims);
      case 5:
        return varMean(asFloats(x), axes, 0, keep_dims).var;
      case 6:
        return isFloating(x->dtype()) ? mean(x, axes, keep_dims) : prod(bitwise_or(x, 1), axes, keep_dims);
      default:
        return sum(x, axes, keep_dims);
    }
  }

  TensorView* normalization(TensorView* x) {
    if (x->rank() == 0 || x->numel() == 0) return x;
    x = asFloats(x);
    if (oneIn(3)) return softmax(x, oneIn(2) ? -1 : between(0, x->rank() - 1));
    if (oneIn(4)) return layerNorm(x, between(1, x->rank()), nullptr, nullptr, 0.1);
    const Axes axes = someAxes(x->rank());
    TensorView* centred = sub(x, asFloats(reduction(x, axes, true)));
    // As in a backward pass.
    if (oneIn(3)) pool_.push_back(sum(oneIn(2) ? x : centred, otherAxes(x->rank(), axes)));
    return centred;
  }

  TensorView* reshaped(TensorView* x) {
    Shape sizes = x->shape();
    if (sizes.size() > 1 && oneIn(2)) {
      const auto axis = sizes.begin() + between(1, x->rank() - 1);
      axis[-1] *= *axis;
      sizes.erase(axis);
    }
    for (int64_t splits = between(0, 2); splits > 0 && !sizes.empty(); --splits) {
      const auto axis = sizes.begin() + between(0, std::ssize(sizes) - 1);
      const int64_t factor =
          pickFrom(filter<int64_t>({1, 2, 3, 4, 5, 8, 16}, [&](int64_t f) { return *axis % f == 0; }));
      *axis /= factor;
      sizes.insert(axis + between(0, 1), factor);
    }
    return reshape(x, Extents(sizes.begin(), sizes.end()));
  }

  TensorView* indexMap(TensorView* x) {
    if (x->rank() == 0) return expand(x, {anySize()});
    const int64_t axis = between(0, x->rank() - 1);
    const int64_t size = x->shape()[axis];
    Shape other = x->shape();
    other[axis] = x->numel() > 1 << 14 ? std::min(anySize(), size) : anySize();
    switch (between(0, 9)) {
      case 0:
      case 1:
        return permute(x, anyOrder(x->rank()));
      case 2:
        return sliceAxis(x, axis, {between(0, size / 2), size - between(0, size / 3), oneIn(3) ? between(2, 3) : 1});
      case 3:
        return oneIn(2) ? flip(x, someAxes(x->rank())) : sliceAxis(x, axis, {size - between(1, 2), 0, -between(1, 2)});
      case 4: {
        Extents widths;
        for (int64_t padded = x->rank(); padded-- > axis;)
          append(widths, {between(x->shape()[padded] > 1 ? -1 : 0, 3), between(0, 4)});
        return pad(x, widths, between(0, 2));
      }
      case 5:
        return cat({oneIn(2) ? x : input(other, x->dtype()), oneIn(2) ? unary(x) : x, input(other, x->dtype())}, axis);
      case 6: {
        Extents sizes(x->rank(), -1);
        sizes.insert(sizes.begin() + axis, between(1, 5));
        return expand(unsqueeze(x, axis), sizes);
      }
      case 7:
        return size == 0 ? x : indexSelect(x, axis, input({other[axis]}, oneIn(2) ? Int : Int32, 0, size - 1));
      case 8:
        return size == 0 ? x : takeAlongAxis(x, input(other, Int, -size, size - 1), axis);
      default:
        return reshaped(x);
    }
  }

  TensorView* product(TensorView* x) {
    if (x->rank() == 0 || x->numel() > 1 << 16) return binary(x);
    x = castOp(oneIn(2) ? pickFrom<DataType>({Half, BFloat16}) : floatType(), asFloats(x));
    const DataType dtype = x->dtype();
    const int64_t k = x->shape().back();
    const int64_t n = std::min(anySize(), kMostElements / std::max<int64_t>(k, 1));
    const auto weight = [&](const Shape& sizes) { return input(sizes, dtype); };
    switch (between(0, 6)) {
      case 0:
        return matmul(x, weight({k}));
      case 1:
        return linear(x, weight({n, k}));
      case 2: {
        const TensorViews parameters{weight({n, k}), weight(Shape(between(0, 1), n))};
        return linear(x, parameters[0], parameters[1]);
      }
      case 3: {
        const TensorViews weights{weight({n, k}), weight({n, k})};
        return mul(sigmoid(linear(x, weights[0])), linear(x, weights[1]));
      }
      case 4:
        return x->numel() * n > kMostElements ? x : sum(mul(unsqueeze(x, -2), weight({n, k})), {-1});
      case 5:
        return x->rank() < 2 ? x
                             : matmul(transpose(x), x->shape().back() > 256 ? weight({x->shape().end()[-2], n}) : x);
      default: {
        Shape batch(x->shape().begin(), x->shape().end() - std::min<int64_t>(x->rank(), 2));
        for (int64_t& size : batch) size = oneIn(3) ? 1 : size == 1 ? between(1, 3) : size;
        return matmul(x, weight(concatenated(numelOf(batch) * k * n > kMostElements ? Shape() : batch, {k, n})));
      }
    }
  }

  // Floats are scaled down, or a later product of halves would overflow.
  TensorView* runningSums(TensorView* x) {
    if (x->rank() == 0) return x;
    const int64_t axis = between(0, x->rank() - 1);
    return isFloating(x->dtype()) ? div(cumsum(x, axis), x->shape()[axis] + 1) : cumsum(x, axis);
  }

  // Scores as attention hides them: by their positions, by a tensor, or not at all.
  TensorView* masked(TensorView* scores) {
    const Shape& sizes = scores->shape();
    if (oneIn(2)) return scores;
    TensorView* distance = sub(unsqueeze(iota(sizes.end()[-2]), 1), iota(sizes.back()));
    TensorView* seen = ge(distance, -between(0, 70));
    if (oneIn(2)) seen = logical_and(seen, le(distance, std::max(between(0, 70), sizes.end()[-2] - sizes.back())));

    if (oneIn(4)) seen = logical_or(seen, input({sizes.back()}, Bool));
    return where(seen, scores, -std::numeric_limits<double>::infinity());
  }

  // A product that only reductions or another matmul read.
  TensorView* chain(TensorView* x) {
    if (x->rank() < 2 || x->numel() > 1 << 14 || x->numel() == 0) return product(x);
    const DataType dtype = pickFrom<DataType>({Half, BFloat16, Float});
    const int64_t streamed = between(1, 300);
    const Shape batch(x->shape().begin() + between(0, x->rank() - 2), x->shape().end() - 2);
    if (x->numel() / x->shape().back() * streamed > kMostElements / 4) return product(x);
    x = castOp(dtype, tanh(asFloats(x)));
    TensorView* scores = mul(matmul(x, input(concatenated(batch, {x->shape().back(), streamed}), dtype)), 0.25);
    if (oneIn(3)) scores = binary(scores);
    if (oneIn(3)) scores = unary(scores);
    if (oneIn(4)) return reduction(scores, {scores->rank() - between(1, 2)}, false);
    if (oneIn(8)) return normalization(scores);
    if (oneIn(2)) scores = softmax(masked(scores), -1);
    scores = castOp(dtype, scores);
    if (oneIn(6)) return matmul(input({anySize(), scores->shape().end()[-2]}, dtype), scores);
    return matmul(scores, input(concatenated(batch, {streamed, anySize()}), dtype));
  }

  TensorView* step(TensorView* x) {
    const int64_t choice = between(0, 22);
    if (choice == 20) return runningSums(x);
    if (choice > 20) return chain(x);
    if (choice < 2) return unary(x);
    if (choice < 6) return binary(x);
    if (choice < 7) return cast(x);
    if (choice < 11) return choice < 9 ? normalization(x) : product(x);
    if (choice < 17) return indexMap(x);
    const Axes axes = someAxes(x->rank());
    return reduction(x, axes, oneIn(2));
  }

  // Returned as it is, in another stride order, or written into an input.
  void addOutput(TensorView* tensor) {
    Fusion& fusion = *result_.fusion;
    for (size_t i = 0; i < result_.inputs.size(); ++i) {
      const RandomFusion::Input& input = result_.inputs[i];
      if (input.sizes != tensor->shape() || input.memory.dtype != tensor->dtype() ||
          !hasDistinctAddresses(input.sizes, input.strides) || updated_.contains(i) || !oneIn(3))
        continue;
      updated_.insert(i);
      result_.updates[fusion.outputs().size()] = i;
      return fusion.addOutput(tensor);
    }
    fusion.addOutput(tensor->rank() > 1 && oneIn(6) ? strideOrder(tensor, anyOrder(tensor->rank())) : tensor);
  }

  std::mt19937_64 bits_;
  RandomFusion result_;
  TensorViews pool_;
  std::set<size_t> updated_;
};

}  // namespace

RandomFusion randomFusion(uint64_t seed) { return Generator(seed).run(); }

std::vector<int64_t> fuzzSeeds() {
  int64_t first = 0;
  int64_t last = 59;
  if (const char* range = std::getenv("BRAZE_FUZZ_SEEDS")) {
    size_t digits = 0;
    first = std::stoll(range, &digits);
    last = range[digits] == '-' ? std::stoll(range + digits + 1) : first;
  }
  return mapped(allAxes(last - first + 1), [&](int64_t seed) { return first + seed; });
}

Report RandomFusion::explain(const DeviceInfo& device) const {
  Tensors tensors = mapped(inputs, [](const Input& input) { return input.viewOf(input.memory); });
  for (Tensor& tensor : tensors) tensor.device.type = device.type;
  return defineFusion(tensors, definition(), updates).explain(argumentsOf(tensors), options, device);
}

Definition RandomFusion::definition() const {
  return [original = fusion](const TensorViews& x) {
    Fusion& fusion = *x[0]->fusion();
    std::map<const TensorView*, TensorView*> copies;
    for (size_t i = 0; i < x.size(); ++i) copies[original->inputs()[i]] = x[i];
    for (const Expr* expr : original->exprs()) {
      const TensorView* output = expr->output();
      const TensorViews operands = mapped(expr->inputs(), [&](const TensorView* input) { return copies.at(input); });
      TensorView* copy = copies[output] =
          expr->is<SeedOp>() ? fusion.seed() : fusion.add(expr->op(), operands, output->dtype(), expr->extents());
      if (output->hasAllocation())
        copy->setAllocationDomain(pick(copy->noReductions(), output->allocationOrder()), true);
    }
    return mapped(original->outputs(), [&](const Fusion::Output& output) { return copies.at(output.tensor); });
  };
}

std::string toString(const RandomFusion& random) {
  std::string text = toString(*random.fusion);
  for (const RandomFusion::Input& input : random.inputs)
    text += format("input {} with strides {} at offset {}\n", input.sizes, input.strides, input.offset);
  for (const auto& [output, input] : random.updates) text += format("output {} goes into input {}\n", output, input);
  return text;
}

}  // namespace braze::test
