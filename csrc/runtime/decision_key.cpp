#include "braze/runtime/decision_key.h"

#include <bit>
#include <unordered_map>

#include "braze/base/hash.h"
#include "braze/passes/concretize.h"
#include "braze/scheduler/matmul/ranking.h"

namespace braze {
namespace {

// The first few, and how many more there are.
std::string abridged(std::vector<std::string> items, size_t most) {
  if (items.size() <= most + 1) return join(items);
  const size_t more = items.size() - most;
  items.resize(most);
  return format("{} and {} more", join(items), more);
}

// An op's arguments, other than sizes.
std::string attributesOf(const Expr& expr) {
  return std::visit(
      [](const auto& op) -> std::string {
        if constexpr (requires { op.axes; }) return join(op.axes);
        if constexpr (requires { op.order; }) return join(op.order);
        if constexpr (requires { op.steps; }) return join(op.steps);
        if constexpr (requires { op.axis; }) return std::to_string(op.axis);
        return "";
      },
      expr.op());
}

class Description {
 public:
  Description(const Segment& segment, const DeclaredSizes& sizes) : sizes_(sizes) {
    // A scalar's value changes no time.
    for (const Expr* expr : segment.exprs) {
      if (!expr->output()->isScalar()) add(*expr);
    }
    for (const TensorView* output : segment.outputs) {
      outputs_.push_back(inMemory(output));
      whole_ += format("output {} {}\n", nameOf(output, output->storage.device), outputs_.back());
    }
  }

  // For people, and then a digest of all of it.
  std::string text() const {
    return format("{} of {} -> {} #{}", abridged(ops_, 5), abridged(inputs_, 3), abridged(outputs_, 1),
                  digestOf(whole_).substr(0, 16));
  }

 private:
  std::string typeOf(const TensorView* tensor) const {
    const Shape declared = sizes_.shapeOf(tensor);
    return format("{}{}", tensor->dtype(), mapped(allAxes(declared.size()), [&](int64_t axis) {
                    const auto size = static_cast<uint64_t>(tensor->shape()[axis]);
                    return declared[axis] == kSymbolic && size > 1 ? format("<={}", std::bit_ceil(size))
                                                                   : std::to_string(size);
                  }));
  }

  // Strides follow the sizes, so in a bucket only their order counts.
  std::string inMemory(const TensorView* tensor) const {
    const Shape& shape = tensor->shape();
    const Strides& strides = tensor->storage.strides;
    if (!sizes_.dynamic)
      return typeOf(tensor) + (sameLayout(shape, strides, contiguousStrides(shape)) ? "" : format(" by {}", strides));
    const Axes order =
        filter(memoryOrder(shape, strides), [&](int64_t axis) { return shape[axis] == 1 || strides[axis] != 0; });
    return typeOf(tensor) + (order == allAxes(shape.size()) ? "" : format(" in the order {}", order));
  }

  // Tensors are numbered as they are met. One that is read before it is defined is an input.
  std::string nameOf(const TensorView* tensor, Device reader) {
    if (tensor->isScalar()) return "scalar";
    const auto [entry, is_new] = numbers_.try_emplace(tensor, numbers_.size());
    if (is_new) {
      inputs_.push_back(inMemory(tensor));
      // Where a lone value such as a seed lies changes no decision, and may differ from call to call.
      const Device device = tensor->rank() == 0 ? reader : tensor->storage.device;
      whole_ += format("input {} {} {}\n", inputs_.back(), device.isCuda(),
                       sizes_.dynamic ? 0 : tensor->storage.misalignment);
    }
    return std::to_string(entry->second);
  }

  void add(const Expr& expr) {
    const std::string operands =
        join(expr.inputs(), " ", [&](const TensorView* input) { return nameOf(input, expr.output()->storage.device); });
    numbers_.emplace(expr.output(), numbers_.size());
    whole_ += format("{}({}; {}) {}", braze::nameOf(expr.op()), operands, attributesOf(expr), typeOf(expr.output()));
    if (!sizes_.dynamic)
      whole_ += join(expr.extents(), " ", [](Extent extent) { return std::to_string(extent.value); });
    // On a GPU, this decides which candidates there are.
    if (expr.isMatmul() && expr.output()->storage.device.isCuda()) {
      const MatmulPattern pattern = matchMatmul(expr).value();
      for (const int operand : {0, 1})
        whole_ += isAligned(operandLayoutOf(pattern, MatmulAxes(pattern), operand)) ? " aligned" : " misaligned";
    }
    whole_ += '\n';
    if (!expr.output()->storage.inlined) addUnique(ops_, std::string(braze::nameOf(expr.op())));
  }

  const DeclaredSizes& sizes_;
  std::unordered_map<const TensorView*, size_t> numbers_;
  std::string whole_;
  std::vector<std::string> ops_;
  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
};

// Those that can change a decision's answer, and not those that say how it is found or kept.
std::string optionsOf(Options options) {
  for (const EnableOption option :
       {EnableOption::Autotune, EnableOption::CudaGraphs, EnableOption::Verify, EnableOption::KernelDebug})
    options.enable.unset(option);
  for (const DisableOption option : {DisableOption::KernelCache, DisableOption::DecisionCache})
    options.disable.unset(option);
  const auto disabled = mapped(options.disable.names(), [](std::string_view name) { return format("no {}", name); });
  std::vector<std::string> names =
      concatenated(mapped(options.enable.names(), [](std::string_view name) { return std::string(name); }), disabled);
  std::sort(names.begin(), names.end());
  return names.empty() ? "no options" : join(names);
}

// In any case and with any spaces, since people edit them.
std::vector<std::string> traitsOf(const std::string& name) {
  std::vector<std::string> traits(1);
  for (const unsigned char c : lowerCase(name)) {
    if (c == ',') traits.emplace_back();
    if (c != ',' && std::isspace(c) == 0) traits.back() += static_cast<char>(c);
  }
  return traits;
}

}  // namespace

DeclaredSizes DeclaredSizes::of(const Fusion& declared) {
  const auto shapes = mapped(declared.inputs(), [](const TensorView* input) { return input->shape(); });
  return {anyOf(shapes, [](const Shape& shape) { return contains(shape, kSymbolic); }) ||
              contains(findShapingInputs(declared), true),
          shapes};
}

DeclaredSizes DeclaredSizes::forInputs(const std::vector<TensorView*>& tensors) const {
  return {dynamic, mapped(tensors, [&](const TensorView* tensor) { return shapeOf(tensor); })};
}

Shape DeclaredSizes::shapeOf(const TensorView* tensor) const {
  if (!dynamic || tensor->rank() == 0) return tensor->shape();
  if (!tensor->isFusionInput()) return Shape(tensor->rank(), kSymbolic);
  const std::vector<TensorView*>& all = tensor->fusion()->inputs();
  return inputs[std::find(all.begin(), all.end(), tensor) - all.begin()];
}

std::string keyOf(const Decision& decision, const DeclaredSizes& sizes, const Options& options,
                  std::string_view device_model) {
  return format("{} | {} | {} | {}{}{} v{}", device_model, optionsOf(options),
                Description(decision.segment, sizes).text(), decision.given, decision.given.empty() ? "" : " ",
                decision.kind.name, decision.kind.version);
}

std::optional<size_t> matchCandidate(const std::vector<std::string>& candidates, const std::string& recorded,
                                     bool bucketed) {
  const std::vector<std::string> wanted = traitsOf(recorded);
  std::optional<size_t> best;
  size_t fewest = bucketed ? SIZE_MAX : 0;
  for (size_t i = 0; i < candidates.size(); ++i) {
    const std::vector<std::string> traits = traitsOf(candidates[i]);
    if (traits == wanted) return i;
    const size_t shared = filter(traits, [&](const std::string& trait) { return contains(wanted, trait); }).size();
    const size_t differences = traits.size() + wanted.size() - 2 * shared;
    if (traits[0] != wanted[0] || differences >= fewest) continue;
    best = i;
    fewest = differences;
  }
  return best;
}

}  // namespace braze
