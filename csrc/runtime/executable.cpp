#include "braze/runtime/executable.h"

#include <cstring>
#include <set>

#include "braze/base/containers.h"
#include "braze/base/format.h"
#include "braze/device/devices.h"
#include "braze/device/profiler_range.h"
#include "braze/runtime/evaluator.h"
#include "braze/runtime/verify.h"

namespace braze {

namespace {

int64_t scratchBytesOf(const TensorView* tensor) {
  return (offsetRange(tensor->shape(), tensor->storage.strides).high + 1) * sizeOf(tensor->dtype());
}

}  // namespace

// What belongs to one run.
struct Executable::Frame {
  Host& host;
  std::vector<void*> addresses;
  std::vector<std::shared_ptr<void>> owners;
  std::vector<Tensor> results;
  std::shared_ptr<void> packed;

  void* at(const Location& location) const {
    return static_cast<char*>(addresses[location.slot]) + location.offset_bytes;
  }
};

Executable::Executable(Plan plan, const Loader& load, const Settings& settings)
    : fusion_(std::move(plan.fusion)), load_(load), settings_(settings), report_(std::move(plan.report)) {
  for (const TensorView* input : fusion_->inputs()) slotOf(input);
  for (const auto& [tensor, input] : plan.in_place) slot_numbers_[tensor] = slotOf(input);
  const std::vector<std::shared_ptr<LoadedKernel>> kernels = load(plan.kernels());
  auto kernel = kernels.begin();
  std::map<int, size_t> last_uses;
  for (const Launch& launch : plan.launches) {
    std::vector<int> allocated;
    for (const TensorView* tensor : launch.writes) {
      if (!slot_numbers_.contains(tensor)) allocated.push_back(slotOf(tensor));
    }
    for (const TensorView* tensor : concatenated(launch.reads, launch.writes))
      last_uses[slot_numbers_.at(tensor)] = steps_.size();
    steps_.push_back(bind(launch, std::holds_alternative<KernelLaunch>(launch.work) ? *kernel++ : nullptr));
    steps_.back().allocated = std::move(allocated);
  }
  findResults();
  std::set<int> viewed;
  for (const Result& result : results_) viewed.insert(result.slot);
  for (const auto& [slot, step] : last_uses) {
    if (slot >= std::ssize(fusion_->inputs())) {
      if (!slots_[slot].result) steps_[step].released.push_back(slot);
    } else if (step + 1 < steps_.size() && slots_[slot].tensor->bytes() >= Host::kLargeInputBytes &&
               !viewed.contains(slot)) {
      steps_[step].spent_inputs.push_back(slot);
    }
  }
  const std::vector<Device> used = devices();
  if (used.size() != 1 || !used[0].isCuda()) return;
  // One launch costs no more than a graph's.
  const bool verifies =
      anyOf(steps_, [](const BoundStep& step) { return std::holds_alternative<Verification>(step.work); });
  if (settings.as_graph && report_.launches > 1 && !verifies) graphs_ = std::make_unique<GraphCache>(used[0]);
  packScratch(used[0], graphs_ ? INT64_MAX : settings.most_packed_bytes);
}

int Executable::slotOf(const TensorView* tensor) {
  const auto [entry, is_new] = slot_numbers_.try_emplace(tensor, static_cast<int>(slots_.size()));
  if (is_new) slots_.push_back({tensor});
  return entry->second;
}

void Executable::findResults() {
  for (const auto& [tensor, updated] : fusion_->outputs()) {
    if (updated != nullptr) continue;
    const Placement placement = placementOf(tensor).value();
    results_.push_back({slot_numbers_.at(placement.base), tensor->shape(), placement});
  }
  // Memory is allocated as a result that covers it, so that the caller gets a tensor of its own rather than a view.
  for (const bool must_cover : {true, false}) {
    for (int i = 0; i < std::ssize(results_); ++i) {
      Result& result = results_[i];
      Slot& slot = slots_[result.slot];
      const bool covers = result.layout.offset == 0 && numelOf(result.sizes) == slot.tensor->numel() &&
                          hasDistinctAddresses(result.sizes, result.layout.strides);
      if (slot.result || slot.tensor->isFusionInput() || (must_cover && !covers)) continue;
      slot.result = i;
      result.is_allocation = covers;
    }
  }
}

Executable::BoundStep Executable::bind(const Launch& launch, std::shared_ptr<LoadedKernel> kernel) {
  const auto locate = [&](const Placement& placement) {
    return Location{slotOf(placement.base), placement.offset * sizeOf(placement.base->dtype())};
  };
  return std::visit(
      Overloaded{[&](const KernelLaunch& generated) {
                   return BoundStep{
                       BoundKernel(generated, kernel, [&](const TensorView* tensor) { return slotOf(tensor); }),
                       generated.name, generated.device};
                 },
                 [&](const LibraryCall& call) {
                   const Device device = call.output->storage.device;
                   BoundGemm gemm{std::make_unique<LibraryGemm>(call.shape, device), locate(call.a), locate(call.b),
                                  call.bias ? std::optional(locate(*call.bias)) : std::nullopt, slotOf(call.output)};
                   return BoundStep{std::move(gemm), "braze_expr_eval_matmul", device};
                 },
                 [](const Evaluation& evaluation) {
                   return BoundStep{evaluation.segment, "braze_expr_eval"};
                 },
                 [](const Verification& segment) {
                   return BoundStep{segment, "braze_verify", segment.device};
                 },
                 [](const Allocation&) {
                   return BoundStep{std::monostate{}, "braze_no_op"};
                 }},
      launch.work);
}

void Executable::allocate(int slot, Frame& frame) const {
  const auto& [tensor, result] = slots_[slot];
  const TensorView::Storage& storage = tensor->storage;
  if (!result) {
    frame.owners[slot] = frame.host.allocateScratch(scratchBytesOf(tensor), storage.device);
    frame.addresses[slot] = frame.owners[slot].get();
    return;
  }
  const Result& shown = results_[*result];
  frame.results[*result] =
      shown.is_allocation
          ? frame.host.allocateOutput(shown.sizes, shown.layout.strides, tensor->dtype(), storage.device)
          : frame.host.allocateOutput(tensor->shape(), storage.strides, tensor->dtype(), storage.device);
  frame.addresses[slot] = frame.results[*result].data;
}

Tensor Executable::tensorOf(const TensorView* tensor, const Frame& frame) const {
  return {frame.addresses[slot_numbers_.at(tensor)], tensor->dtype(), tensor->storage.device, tensor->shape(),
          tensor->storage.strides};
}

void Executable::verify(const Verification& segment, const Frame& frame) const {
  // The default stream cannot be captured.
  const Stream stream = frame.host.stream(segment.device);
  BRAZE_CHECK(!segment.device.isCuda() || stream == nullptr || !isCapturing(segment.device, stream),
              "verify: a CUDA graph is being captured, so no result can be read; expected an ordinary call");
  Arguments inputs;
  for (size_t i = 0; i < segment.inputs.size(); ++i) {
    const Tensor input = tensorOf(segment.inputs[i], frame);
    const TensorView* declared = segment.standalone->inputs()[i];
    if (declared->isScalar()) {
      inputs.emplace_back(Scalar::load(input.data, input.dtype));
    } else {
      inputs.emplace_back(declared->rank() == 0 ? input.view({}, {}) : input);
    }
  }
  const auto outputs = mapped(segment.outputs, [&](const TensorView* output) { return tensorOf(output, frame); });
  verifySegment(segment, inputs, outputs, load_, settings_, frame.host);
}

void Executable::evaluate(const Segment& segment, const Frame& frame) const {
  Evaluator evaluator(Evaluator::Precision::Declared);
  for (const TensorView* input : segment.inputs) evaluator.bind(input, tensorOf(input, frame));
  evaluator.run(segment.exprs, segment.outputs);
  for (const TensorView* output : segment.outputs) copyOnHost(evaluator.valueOf(output), tensorOf(output, frame));
}

int64_t Executable::BoundStep::workspaceBytes() const {
  const auto* call = std::get_if<BoundGemm>(&work);
  return call != nullptr ? call->gemm->workspaceBytes() : 0;
}

void Executable::launch(const BoundStep& step, const Frame& frame, void* workspace, Stream stream) const {
  const ProfilerRange range(step.name.c_str());
  std::visit(Overloaded{[&](const BoundKernel& kernel) { kernel.run(frame.addresses, stream); },
                        [&](const BoundGemm& call) {
                          call.gemm->run(frame.at(call.a), frame.at(call.b), call.bias ? frame.at(*call.bias) : nullptr,
                                         frame.addresses[call.output], workspace, stream);
                        },
                        [&](const Segment& segment) { evaluate(segment, frame); },
                        [&](const Verification& segment) { verify(segment, frame); }, [](std::monostate) {}},
             step.work);
}

void Executable::launchEach(Frame& frame) const {
  for (const BoundStep& step : steps_) {
    for (const int slot : step.allocated) allocate(slot, frame);
    const int64_t bytes = step.workspaceBytes();
    const std::shared_ptr<void> workspace =
        bytes > packed_.workspace_bytes ? frame.host.allocateScratch(bytes, step.device) : nullptr;
    launch(step, frame, (workspace ? workspace : frame.packed).get(),
           step.device.isCuda() ? frame.host.stream(step.device) : nullptr);
    for (const int slot : step.released) frame.owners[slot].reset();
    for (const int input : step.spent_inputs) frame.host.doneWithInput(input);
  }
}

std::vector<Device> Executable::devices() const {
  std::vector<Device> used;
  for (const BoundStep& step : steps_) {
    if (!std::holds_alternative<std::monostate>(step.work)) addUnique(used, step.device);
  }
  return used;
}

void Executable::packScratch(Device device, int64_t most_bytes) {
  packed_.device = device;
  for (const BoundStep& step : steps_) {
    if (step.workspaceBytes() <= most_bytes)
      packed_.workspace_bytes = std::max(packed_.workspace_bytes, step.workspaceBytes());
  }
  Arena arena;
  if (packed_.workspace_bytes > 0) arena.take(packed_.workspace_bytes);
  std::map<int, int64_t> offsets;
  for (BoundStep& step : steps_) {
    for (const int slot : step.allocated) {
      const int64_t bytes = scratchBytesOf(slots_[slot].tensor);
      if (!slots_[slot].result && bytes <= most_bytes) offsets[slot] = arena.take(bytes);
    }
    const auto isPacked = [&](int slot) { return offsets.contains(slot); };
    for (const int slot : filter(step.released, isPacked)) arena.release(offsets[slot]);
    std::erase_if(step.allocated, isPacked);
    std::erase_if(step.released, isPacked);
  }
  packed_.bytes = arena.bytes();
  packed_.offsets.assign(offsets.begin(), offsets.end());
}

void Executable::replay(Frame& frame, Stream stream) const {
  std::vector<int64_t> key;
  key.reserve(fusion_->inputs().size() + results_.size() + 1);
  for (int slot = 0; slot < std::ssize(slots_); ++slot) {
    const auto& [tensor, result] = slots_[slot];
    if (result) allocate(slot, frame);
    if (!result && slot >= std::ssize(fusion_->inputs())) continue;
    // A kernel gets the value of a scalar or of a CPU tensor, and the address of any other.
    if (tensor->isScalar() || (!result && !tensor->storage.device.isCuda() && tensor->numel() == 1)) {
      std::memcpy(&key.emplace_back(), frame.addresses[slot], sizeOf(tensor->dtype()));
    } else {
      key.push_back(reinterpret_cast<intptr_t>(frame.addresses[slot]));
    }
  }
  key.push_back(reinterpret_cast<intptr_t>(frame.packed.get()));
  const auto enqueue = [&](Stream to) {
    for (const BoundStep& step : steps_) launch(step, frame, frame.packed.get(), to);
  };
  graphs_->run(key, stream, std::cref(enqueue));
}

std::vector<Tensor> Executable::run(const CallInputs& inputs, Host& host) const {
  Frame frame{host, std::vector<void*>(slots_.size()), std::vector<std::shared_ptr<void>>(slots_.size()),
              std::vector<Tensor>(results_.size())};
  std::vector<uint64_t> scalars;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const auto* tensor = std::get_if<Tensor>(&inputs[i])) {
      frame.addresses[i] = tensor->data;
    } else {
      scalars.resize(inputs.size());
      std::get<Scalar>(inputs[i]).store(frame.addresses[i] = &scalars[i], slots_[i].tensor->dtype());
    }
  }
  if (packed_.bytes > 0) frame.packed = host.allocateScratch(packed_.bytes, packed_.device);
  for (const auto& [slot, offset] : packed_.offsets)
    frame.addresses[slot] = static_cast<char*>(frame.packed.get()) + offset;
  const Stream stream = graphs_ ? host.stream(graphs_->device()) : nullptr;
  // Inside the caller's own graph, launches are already replayed.
  if (graphs_ && !isCapturing(graphs_->device(), stream)) {
    replay(frame, stream);
  } else {
    launchEach(frame);
  }
  // A slot's own result last, since the others are views of what it holds until then.
  for (const bool own : {false, true}) {
    for (int i = 0; i < std::ssize(results_); ++i) {
      const Result& result = results_[i];
      const std::optional<int> holder = slots_[result.slot].result;
      if (result.is_allocation || (holder == i) != own) continue;
      const Tensor& memory = holder ? frame.results[*holder] : std::get<Tensor>(inputs[result.slot]);
      frame.results[i] = memory.view(result.sizes, result.layout.strides, result.layout.offset);
    }
  }
  return std::move(frame.results);
}

}  // namespace braze
