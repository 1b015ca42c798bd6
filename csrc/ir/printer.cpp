#include "braze/ir/printer.h"

#include "braze/base/containers.h"
#include "braze/base/format.h"

namespace braze {
namespace {

std::string listOf(const Extents& extents, size_t first = 0, size_t step = 1) {
  std::vector<std::string> items;
  for (size_t i = first; i < extents.size(); i += step) {
    items.push_back(extents[i].isKnown() ? std::to_string(extents[i].value) : extents[i].scalar->name());
  }
  return format("{}", items);
}

std::string deviceArgument(const std::optional<Device>& device) {
  return device ? format(", device=\"{}\"", *device) : "";
}

std::string argumentsOf(const Expr& expr) {
  const std::string inputs = join(expr.inputs(), ", ", [](const TensorView* input) { return input->name(); });
  const std::string dtype = format("dtype=DataType.{}", expr.output()->dtype());
  const Extents& extents = expr.extents();
  return std::visit(
      Overloaded{[&](const ConstantOp& op) { return format("{}, {}", op.value, dtype); },
                 [&](const SizeOp& op) { return format("{}, dim={}", inputs, op.axis); },
                 [&](const FullOp& op) {
                   return format("{}, {}, {}{}", listOf(extents), inputs, dtype, deviceArgument(op.device));
                 },
                 [&](const IotaOp& op) {
                   const std::string length = listOf(extents);
                   return format("{}, {}{}", length.substr(1, length.size() - 2), dtype, deviceArgument(op.device));
                 },
                 [&](const RandomOp& op) {
                   return format("{}, seed={}, stream={}{}", listOf(extents), inputs, op.stream,
                                 deviceArgument(op.device));
                 },
                 [&](const CastOp& op) {
                   return format("{}, {}{}", inputs, dtype,
                                 op.optional ? ", optional=True"
                                 : op.pinned ? ", pinned=True"
                                             : "");
                 },
                 [&](const BroadcastOp& op) {
                   const auto flags = mapped(allAxes(expr.output()->shape().size()),
                                             [&](int64_t axis) { return Scalar(contains(op.axes, axis)); });
                   return format("{}, is_broadcast_dim={}", inputs, flags);
                 },
                 [&](const SqueezeOp& op) { return format("{}, dims={}", inputs, op.axes); },
                 [&](const PermuteOp& op) { return format("{}, dims={}", inputs, op.order); },
                 [&](const ExpandOp&) { return format("{}, shape={}", inputs, listOf(extents)); },
                 [&](const ReshapeOp&) { return format("{}, new_shape={}", inputs, listOf(extents)); },
                 [&](const SliceOp& op) {
                   return format("{}, start_indices={}, end_indices={}, strides={}", inputs, listOf(extents, 0, 2),
                                 listOf(extents, 1, 2), op.steps);
                 },
                 [&](const PadOp&) {
                   Extents widths;  // The last axis comes first.
                   for (size_t end = extents.size(); end > 0; end -= 2)
                     append(widths, {extents[end - 2], extents[end - 1]});
                   return format("{}, {}, {}", expr.input(0)->name(), listOf(widths), expr.input(1)->name());
                 },
                 [&](const CumSumOp& op) { return format("{}, dim={}, {}", inputs, op.axis, dtype); },
                 [&](const CatOp& op) { return format("[{}], dim={}", inputs, op.axis); },
                 [&](const GatherOp& op) { return format("{}, dim={}, wrap={}", inputs, op.axis, Scalar(op.wraps)); },
                 [&](const ReductionOp& op) {
                   // Unless the type is named, a sum of Int32 gives Int.
                   const bool narrow = expr.output()->dtype() == DataType::Int32;
                   return format("{}, dims={}{}", inputs, op.axes, narrow ? ", " + dtype : "");
                 },
                 [&](const MmaOp& op) { return format("{}, dims={}", inputs, op.axes); },
                 [&](const auto&) { return std::string(inputs); }},
      expr.op());
}

std::string strideOrderOf(const TensorView* tensor) {
  Axes order = tensor->allocationOrder();
  std::reverse(order.begin(), order.end());
  return format("{}", inversePermutation(order));
}

std::string declarationOf(const TensorView* input) {
  if (input->isScalar()) return format("define_scalar(None, dtype=DataType.{})", input->dtype());
  std::string arguments = format("shape={}, dtype=DataType.{}", input->shape(), input->dtype());
  if (!input->contiguity().empty()) {
    arguments += format(", contiguity={}", mapped(input->contiguity(), [](std::optional<bool> flag) {
                          return flag ? toString(Scalar(*flag)) : "None";
                        }));
  }
  if (input->hasAllocation()) arguments += ", stride_order=" + strideOrderOf(input);
  if (input->isCpuScalar()) arguments += ", is_cpu=True";
  return format("define_tensor({})", arguments);
}

}  // namespace

std::string callOf(const Expr& expr) {
  return format("{}({})", expr.is<GatherOp>() ? "take_along_axis" : nameOf(expr.op()), argumentsOf(expr));
}

std::string toString(const TensorView* tensor) {
  if (tensor == nullptr) return "null";
  if (tensor->isScalar()) return format("{}: {}", tensor->name(), tensor->dtype());
  return format("{}: {}{}", tensor->name(), tensor->dtype(),
                mapped(tensor->getLogicalDomain(), [](const IterDomain* axis) {
                  return (axis->isReduction() ? "r" : "") + (axis->isSymbolic() ? "?" : std::to_string(axis->extent()));
                }));
}

std::string toString(const Expr* expr) { return format("{} = {}", expr->output(), callOf(*expr)); }

std::string toString(const Fusion& fusion) {
  std::string text;
  for (const TensorView* input : fusion.inputs()) text += format("input {}\n", input);
  for (const Expr* expr : fusion.exprs()) text += format("{}\n", expr);
  for (const auto& [tensor, updated] : fusion.outputs()) {
    text += format("output {}{}\n", tensor->name(), updated != nullptr ? " into " + updated->name() : "");
  }
  return text;
}

std::string pythonDefinitionOf(const Fusion& fusion) {
  std::string text = "def define(fd: FusionDefinition) -> None:\n";
  for (const TensorView* input : fusion.inputs())
    text += format("    {} = fd.{}\n", input->name(), declarationOf(input));
  for (const Expr* expr : fusion.exprs()) {
    const TensorView* output = expr->output();
    const std::string call = (expr->is<ConstantOp>() ? "fd." : "fd.ops.") + callOf(*expr);
    text += format("    {} = {}\n", output->name(),
                   output->hasAllocation() ? format("fd.ops.stride_order({}, {})", call, strideOrderOf(output)) : call);
  }
  for (const auto& [tensor, updated] : fusion.outputs()) {
    text += format("    fd.add_output({}{})\n", tensor->name(), updated != nullptr ? ", " + updated->name() : "");
  }
  return text;
}

}  // namespace braze
