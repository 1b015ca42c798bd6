#include <algorithm>

#include "braze/base/format.h"
#include "braze/passes/passes.h"

namespace braze {
namespace {

// What ties a tensor to its device. One that is made from scalars, 0-D CPU tensors and sources with no device has no
// tie, and goes where it is needed.
struct Tie {
  const TensorView* origin = nullptr;
  bool operator!() const { return origin == nullptr; }
};

std::optional<Device> statedDeviceOf(const Expr& expr) {
  return std::visit(
      [](const auto& op) -> std::optional<Device> {
        if constexpr (requires { op.device; }) return op.device;
        return std::nullopt;
      },
      expr.op());
}

// Kernels on any device take such a tensor by value.
bool isHostValue(const TensorView* tensor) { return !tensor->storage.device.isCuda() && tensor->numel() == 1; }

std::string describe(const TensorView* origin) {
  const std::vector<TensorView*>& inputs = origin->fusion()->inputs();
  const auto position = std::find(inputs.begin(), inputs.end(), origin);
  const std::string name = position != inputs.end() ? format("input {}", position - inputs.begin())
                                                    : format("a result of {}", nameOf(origin->definition()->op()));
  return format("{} is on {}", name, origin->storage.device);
}

}  // namespace

void assignDevices(Fusion& fusion, Device default_device) {
  std::vector<Tie> ties(fusion.tensorCount());
  const auto tieToItself = [&](const TensorView* tensor) {
    if (tensor->rank() > 0 || tensor->storage.device.isCuda()) ties[tensor->id()] = {tensor};
  };
  for (const TensorView* input : fusion.inputs()) tieToItself(input);

  // A 0-D result of CPU tensors is computed there, but ties its readers no more than a 0-D input does.
  std::vector<bool> stays_on_host(fusion.tensorCount());
  const std::vector<Expr*> exprs = fusion.exprs();
  for (const Expr* expr : exprs) {
    TensorView* output = expr->output();
    Device& device = output->storage.device;
    Tie& tie = ties[output->id()];
    const bool from_nothing =
        expr->is<FullOp, IotaOp, RandomOp>() || (output->rank() > 0 && expr->input(0)->isScalar() && expr->isView());
    device = statedDeviceOf(*expr).value_or(from_nothing ? default_device : Device::cpu());
    if (statedDeviceOf(*expr)) tieToItself(output);
    for (const TensorView* input : expr->inputs()) {
      const Tie other = ties[input->id()];
      if (!other) {
        if (!tie && !statedDeviceOf(*expr) && input->storage.device.isCuda()) device = input->storage.device;
        continue;
      }
      BRAZE_CHECK(!tie || device == input->storage.device, "{}: {}, but {}; expected one device, or a 0-D CPU tensor",
                  nameOf(expr->op()), describe(tie.origin), describe(other.origin));
      tie = other;
      device = input->storage.device;
    }
    if (tie.origin != nullptr && output->rank() == 0 && !device.isCuda()) {
      stays_on_host[output->id()] = true;
      tie = {};
    }
  }

  for (auto expr = exprs.rbegin(); expr != exprs.rend(); ++expr) {
    for (TensorView* input : (*expr)->inputs()) {
      const bool by_value = isHostValue(input) && !(*expr)->isMatmul();
      const bool placed = input->isFusionInput() || input->isScalar() || stays_on_host[input->id()];
      if (!ties[input->id()] && !placed && !by_value) input->storage.device = (*expr)->output()->storage.device;
    }
  }
  for (const auto& [tensor, updated] : fusion.outputs()) {
    if (updated == nullptr) continue;
    BRAZE_CHECK(!ties[tensor->id()] || tensor->storage.device == updated->storage.device,
                "add_output: the result is on {}, but {}; expected one device", tensor->storage.device,
                describe(updated));
    tensor->storage.device = updated->storage.device;
  }
}

}  // namespace braze
