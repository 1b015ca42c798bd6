// `fd.ops`, with nvFuser's names for the ops and their arguments.
#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>

#include <functional>

#include "bindings.h"
#include "braze/base/containers.h"
#include "braze/base/format.h"

namespace braze::python {
namespace {

using namespace nb::literals;
using Value = TensorView*;
using Pair = std::array<int64_t, 2>;
// One axis, several, or None for all.
using Dims = std::optional<std::variant<int64_t, Axes>>;

Axes axesOf(const TensorView* tensor, const Dims& dims) {
  if (!dims) return allAxes(tensor->shape().size());
  return std::visit([](const auto& axes) { return Axes{axes}; }, *dims);
}

Fusion* fusionOf(Value value) { return value->fusion(); }
Fusion* fusionOf(const std::pair<Value, Value>& values) { return values.first->fusion(); }

// What Python passes for a parameter, and how that becomes the argument. An Extent checks its value, so it is made here
// and not in a caster.
template <typename Parameter>
struct Passed {
  using Type = Parameter;
  static Parameter convert(const char* /*op*/, Type value) { return value; }
};

template <>
struct Passed<const Extent&> {
  using Type = std::variant<Value, int64_t>;
  static Extent convert(const char* op, const Type& size) {
    try {
      return std::visit([](auto value) { return Extent(value); }, size);
    } catch (const Error& error) {
      fail("{}: {}", op, error.what());
    }
  }
};

template <>
struct Passed<const Extents&> {
  using Type = std::vector<Passed<const Extent&>::Type>;
  static Extents convert(const char* op, const Type& sizes) {
    return mapped(sizes, [&](const auto& size) { return Passed<const Extent&>::convert(op, size); });
  }
};

template <>
struct Passed<const std::optional<Extent>&> {
  using Type = std::optional<Passed<const Extent&>::Type>;
  static std::optional<Extent> convert(const char* op, const Type& size) {
    return size ? std::optional(Passed<const Extent&>::convert(op, *size)) : std::nullopt;
  }
};

// A list's caster turns None into a null pointer.
template <>
struct Passed<const std::vector<Value>&> {
  using Type = std::vector<Value>;
  static Type convert(const char* op, Type tensors) {
    BRAZE_CHECK(!contains(tensors, nullptr), "{}: the list holds None; expected only tensors", op);
    return tensors;
  }
};

class Binder {
 public:
  explicit Binder(nb::module_& module) : ops_(module, "Ops", "The ops that a fusion is made of.") {}

  template <typename Function, typename... Extras>
  void operator()(const char* name, Function function, const Extras&... extras) {
    bind(name, std::function(function), extras...);
  }

  nb::class_<Ops>& type() { return ops_; }

 private:
  template <typename Result, typename... Parameters, typename... Extras>
  void bind(const char* name, std::function<Result(Parameters...)> function, const Extras&... extras) {
    const auto record = [name, function = std::move(function)](const Ops& ops,
                                                               typename Passed<Parameters>::Type... arguments) {
      const FusionGuard guard(ops.fusion);
      Result result = function(Passed<Parameters>::convert(name, arguments)...);
      BRAZE_CHECK(fusionOf(result) == ops.fusion, "{}: an operand belongs to another fusion", name);
      return result;
    };
    ops_.def(name, record, nb::rv_policy::reference_internal, extras...);
  }

  nb::class_<Ops> ops_;
};

void bindPointwise(Binder& bind) {
  for (const ElementwiseInfo& info : elementwiseOps()) {
    const ElementwiseKind kind = info.kind;
    const auto unary = [kind](const Operand& a) { return elementwise(kind, {a}); };
    const auto binary = [kind](const Operand& a, const Operand& b) { return elementwise(kind, {a, b}); };
    // The table's names are string literals, so they end in a zero.
    info.arity == 1 ? bind(info.name.data(), unary, "arg"_a) : bind(info.name.data(), binary, "arg1"_a, "arg2"_a);
  }
  const auto clampOp = [](Value x, const std::optional<Operand>& low, const std::optional<Operand>& high) {
    if (low) x = maximum(x, *low);
    return high ? minimum(x, *high) : x;
  };
  const auto cast = [](Value x, DataType dtype, bool optional, bool pinned) {
    if (pinned) return pinnedCast(dtype, x);
    return optional ? optionalCast(dtype, x) : castOp(dtype, x);
  };
  bind("where", where, "condition"_a, "if_true"_a, "if_false"_a);
  bind("clamp", clampOp, "arg"_a, "min_val"_a = nb::none(), "max_val"_a = nb::none());
  bind("addcmul", addcmul, "arg1"_a, "arg2"_a, "arg3"_a, "value"_a = 1);
  bind("lerp", lerp, "start"_a, "end"_a, "weight"_a);
  bind("threshold", threshold, "arg"_a, "threshold"_a, "value"_a);
  bind("triu", triu, "arg"_a, "diagonal"_a = 0);
  bind(
      "mod", [](const Operand& a, const Operand& b) { return fmod(a, b); }, "arg1"_a, "arg2"_a);
  bind("cast", cast, "arg"_a, "dtype"_a, "optional"_a = false, "pinned"_a = false);
  bind("set", set, "arg"_a);
  bind("segment_set", set, "arg"_a);
  bind("stride_order", strideOrder, "arg"_a, "stride_order"_a);
}

// PyTorch has no negative strides.
Value copiedIfReversed(Value view, const Strides& steps) {
  return anyOf(steps, [](int64_t step) { return step < 0; }) ? set(view) : view;
}

Value sliceOp(Value x, const Extents& starts, const Extents& stops, const std::optional<Strides>& strides,
              int64_t /*manual_normalization*/) {
  const Strides steps = strides.value_or(Strides(starts.size(), 1));
  BRAZE_CHECK(stops.size() == starts.size() && steps.size() == starts.size(),
              "slice: {} starts, {} ends and {} strides were given; expected as many of each", starts.size(),
              stops.size(), steps.size());
  Value view = slice(x, mapped(allAxes(starts.size()), [&](int64_t i) {
                       return Slice{starts[i], stops[i], steps[i]};
                     }));
  return copiedIfReversed(view, steps);
}

void bindIndexMaps(Binder& bind) {
  const auto squeezeOp = [](Value x, const Axes& dims, bool expanded) {
    for (const int64_t dim : expanded ? dims : Axes{}) x = sliceAxis(x, dim, {0, 1});
    return squeeze(x, dims);
  };
  const auto selectOp = [](Value x, const Extent& index, int64_t dim) { return select(x, dim, index); };
  const auto sliceAxisOp = [](Value x, int64_t dim, const Extent& start, const std::optional<Extent>& stop,
                              int64_t step) {
    constexpr int64_t kEnd = std::numeric_limits<int64_t>::max();
    return copiedIfReversed(sliceAxis(x, dim, {start, stop.value_or(step < 0 ? -kEnd : kEnd), step}), {step});
  };
  const auto padOp = [](Value x, const Extents& widths, const std::optional<Operand>& value) {
    return pad(x, widths, value.value_or(0));
  };
  const auto gatherOp = [](Value x, Value index, int64_t dim) { return gather(x, dim, index); };
  const auto indexSelectOp = [](Value x, Value index, int64_t dim) { return indexSelect(x, dim, index); };
  bind("broadcast", broadcast, "arg"_a, "is_broadcast_dim"_a);
  bind("broadcast_in_dim", broadcastInDim, "arg"_a, "shape"_a, "broadcast_dims"_a);
  bind("unsqueeze", unsqueeze, "arg"_a, "dim"_a);
  bind("squeeze", squeezeOp, "arg"_a, "dims"_a, "squeeze_expanded"_a = false);
  bind("permute", permute, "arg"_a, "dims"_a);
  bind("transpose", transpose, "arg"_a, "dim0"_a = -2, "dim1"_a = -1);
  bind("expand", expand, "arg"_a, "shape"_a);
  bind("reshape", reshape, "arg"_a, "new_shape"_a);
  bind("slice", sliceOp, "arg"_a, "start_indices"_a, "end_indices"_a, "strides"_a = nb::none(),
       "manual_normalization"_a = 0);
  bind("slice_axis", sliceAxisOp, "arg"_a, "dim"_a, "start"_a, "stop"_a = nb::none(), "step"_a = 1);
  bind("select", selectOp, "arg"_a, "index"_a, "dim"_a);
  bind("flip", flip, "arg"_a, "dims"_a);
  bind("pad", padOp, "arg"_a, "pad_widths"_a, "value"_a = nb::none());
  bind(
      "cat",
      [](const std::vector<Value>& tensors, int64_t dim, int64_t /*manual_padding*/) { return cat(tensors, dim); },
      "tensors"_a, "dim"_a = 0, "manual_padding"_a = 0);
  bind("gather", gatherOp, "arg"_a, "index"_a, "dim"_a);
  bind("index_select", indexSelectOp, "arg"_a, "index"_a, "dim"_a);
  bind("take_along_axis", takeAlongAxis, "arg"_a, "index"_a, "dim"_a, "wrap"_a = true,
       "reported"_a = "take_along_axis");
  bind("size", size, "arg"_a, "dim"_a);
  const auto shapeOp = [](const Ops& ops, Value x) {
    BRAZE_CHECK(x->fusion() == ops.fusion, "shape: {} belongs to another fusion", x);
    return sizesOf(x);
  };
  bind.type().def("shape", shapeOp, "arg"_a, nb::rv_policy::reference_internal);
}

void bindReductions(Binder& bind) {
  const auto bindOne = [&](const char* name, auto function) {
    bind(name, function, "arg"_a, "dims"_a = nb::none(), "keepdim"_a = false, "dtype"_a = nb::none());
  };
  using Type = std::optional<DataType>;
  for (const auto& [name, reduce] : {std::pair{"sum", &sum}, {"prod", &prod}}) {
    bindOne(name, [reduce = reduce](Value x, const Dims& dims, bool keep, Type dtype) {
      return reduce(x, axesOf(x, dims), keep, dtype);
    });
  }
  bind("cumsum", &cumsum, "arg"_a, "dim"_a, "dtype"_a = nb::none());
  using Reduction = Value (*)(Value, const Axes&, bool);
  for (const auto& [name, reduce] : {std::pair<const char*, Reduction>{"max", max},
                                     {"min", min},
                                     {"argmax", argmax},
                                     {"argmin", argmin},
                                     {"any", any},
                                     {"all", all},
                                     {"mean", mean},
                                     {"logsumexp", logSumExp},
                                     {"squared_deviations", squaredDeviations}}) {
    bindOne(name, [reduce = reduce](Value x, const Dims& dims, bool keep, Type dtype) {
      return reduce(dtype ? castOp(*dtype, x) : x, axesOf(x, dims), keep);
    });
  }
  const auto varMeanOp = [](Value x, const Dims& dims, double correction, bool keep) {
    const VarMean result = varMean(x, axesOf(x, dims), correction, keep);
    return std::pair(result.var, result.mean);
  };
  const auto varOp = [=](Value x, const Dims& dims, double correction, bool keep) {
    return varMeanOp(x, dims, correction, keep).first;
  };
  bind("var_mean", varMeanOp, "arg"_a, "dims"_a = nb::none(), "correction"_a = 1, "keepdim"_a = false);
  bind("var", varOp, "arg"_a, "dims"_a = nb::none(), "correction"_a = 1, "keepdim"_a = false);
}

void bindSources(Binder& bind) {
  using Device = std::optional<std::string>;
  const auto parsed = [](const Device& device) { return deviceFrom(nb::cast(device)); };
  const auto fullOp = [=](const Extents& shape, const Operand& value, DataType dtype, const Device& device) {
    return full(shape, value, dtype, parsed(device));
  };
  const auto iotaOp = [=](const Extent& length, const std::optional<Operand>& start, const std::optional<Operand>& step,
                          DataType dtype, const Device& device) {
    return iota(length, start.value_or(0), step.value_or(1), dtype, parsed(device));
  };
  const auto randomOp = [=](const Extents& shape, Value seed, uint32_t stream, const Device& device) {
    return rand(shape, {seed, stream, parsed(device)});
  };
  bind("full", fullOp, "shape"_a, "fill_value"_a, "dtype"_a, "device"_a = nb::none());
  bind("iota", iotaOp, "length"_a, "start"_a = nb::none(), "step"_a = nb::none(), "dtype"_a = DataType::Int,
       "device"_a = nb::none());
  bind("seed", [] { return FusionGuard::getCurFusion()->seed(); });
  bind("random", randomOp, "shape"_a, "seed"_a = nb::none(), "stream"_a = 0, "device"_a = nb::none());

  const auto bindDistribution = [&](const char* name, auto draw, nb::arg first, nb::arg second) {
    const auto op = [=](const Operand& a, const Operand& b, const Extents& shape, Value seed, Value offset,
                        DataType dtype, uint32_t stream, const Device& device) {
      BRAZE_CHECK(seed != nullptr || offset == nullptr, "{}: rng_offset was given; expected rng_seed with it", name);
      // A large odd factor, so that nearby pairs of a seed and an offset do not meet.
      if (offset != nullptr) seed = add(seed, mul(offset, int64_t{0x2545F4914F6CDD1D}));
      return draw(shape, a, b, dtype, {seed, stream, parsed(device)});
    };
    bind(name, op, first, second, "shape"_a, "rng_seed"_a = nb::none(), "rng_offset"_a = nb::none(),
         "dtype"_a = DataType::Float, "stream"_a = 0, "device"_a = nb::none());
  };
  bindDistribution("uniform", uniform, "minval"_a, "maxval"_a);
  bindDistribution("normal", normal, "mean"_a, "std"_a);
  bind(
      "bernoulli", [](Value probability) { return bernoulli(probability); }, "probability"_a);
}

void bindComposites(Binder& bind) {
  const auto avgPool = [](Value x, Pair size, std::optional<Pair> stride, Pair padding, bool count_padding) {
    return avgPool2d(x, {size, stride.value_or(size), padding}, count_padding);
  };
  const auto maxPool = [](Value x, Pair size, std::optional<Pair> stride, Pair padding) {
    return maxPool2d(x, {size, stride.value_or(size), padding});
  };
  const auto dropoutOp = [](Value x, double probability) { return dropout(x, probability); };
  bind("matmul", matmul, "arg1"_a, "arg2"_a);
  bind("linear", linear, "arg1"_a, "arg2"_a, "bias"_a = nb::none());
  bind("fused_multiply_sum", fusedMultiplySum, "arg1"_a, "arg2"_a, "dims"_a);
  bind("gelu", gelu, "arg"_a);
  bind("tanh_gelu", tanhGelu, "arg"_a);
  bind("softmax", softmax, "arg"_a, "dim"_a);
  bind("safe_softmax", safeSoftmax, "arg"_a, "dim"_a);
  bind("log_softmax", logSoftmax, "arg"_a, "dim"_a);
  bind("layer_norm", layerNorm, "arg"_a, "rank"_a = 1, "weight"_a = nb::none(), "bias"_a = nb::none(), "eps"_a = 1e-5);
  bind("rms_norm", rmsNorm, "arg"_a, "rank"_a = 1, "weight"_a = nb::none(), "eps"_a = 1e-6);
  bind("dropout", dropoutOp, "arg"_a, "p"_a);
  bind("avg_pool2d", avgPool, "arg"_a, "kernel_size"_a, "stride"_a = nb::none(), "padding"_a = Pair{},
       "count_include_pad"_a = true);
  bind("max_pool2d", maxPool, "arg"_a, "kernel_size"_a, "stride"_a = nb::none(), "padding"_a = Pair{});
  bind("adaptive_avg_pool2d", adaptiveAvgPool2d, "arg"_a, "height"_a, "width"_a);
}

}  // namespace

std::vector<Val*> sizesOf(TensorView* tensor) {
  return mapped(allAxes(tensor->shape().size()), [&](int64_t axis) { return size(tensor, axis); });
}

void bindOps(nb::module_& module) {
  Binder bind(module);
  bindPointwise(bind);
  bindIndexMaps(bind);
  bindReductions(bind);
  bindSources(bind);
  bindComposites(bind);
  const auto arities = [] {
    return mapped(elementwiseOps(), [](const ElementwiseInfo& info) { return std::pair(info.name, info.arity); });
  };
  module.def("elementwise_ops", arities, "The name and the number of operands of each elementwise op.");
  const auto discontinuous = [] {
    std::vector<std::string_view> names;
    for (const ElementwiseInfo& info : elementwiseOps()) {
      if (info.has(kSteps)) names.push_back(info.name);
    }
    return names;
  };
  module.def("discontinuous_ops", discontinuous, "The elementwise ops whose results can jump.");
}

}  // namespace braze::python
