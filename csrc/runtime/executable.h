#pragma once

#include "braze/device/cublaslt.h"
#include "braze/runtime/bound_kernel.h"
#include "braze/runtime/graph_replay.h"
#include "braze/runtime/kernel_cache.h"

namespace braze {

// A plan with its kernels loaded. A run allocates, launches, and frees each intermediate after its last use.
class Executable {
 public:
  using Loader = std::function<std::vector<std::shared_ptr<LoadedKernel>>(const std::vector<const KernelLaunch*>&)>;

  struct Settings {
    // Whether launches go through a CUDA graph, if there are several and all are on one GPU.
    bool as_graph = false;
    // Intermediates up to this size share one allocation. Each would take the host as long as a GPU takes to move
    // several megabytes.
    int64_t most_packed_bytes = int64_t{1} << 20;
    // How the verify option gets at a result.
    std::function<Tensor(const Tensor&)> download = [](const Tensor& tensor) { return tensor.to(Device::cpu()); };
  };

  // Under the verify option, each run calls `load` again.
  Executable(Plan plan, const Loader& load, const Settings& settings);

  std::vector<Tensor> run(const CallInputs& inputs, Host& host) const;
  const Report& report() const { return report_; }

 private:
  struct Location {
    int slot;
    int64_t offset_bytes;
  };
  struct BoundGemm {
    std::unique_ptr<LibraryGemm> gemm;
    Location a;
    Location b;
    std::optional<Location> bias;
    int output;
  };
  struct BoundStep {
    std::variant<std::monostate, BoundKernel, BoundGemm, Segment, Verification> work;
    std::string name;
    Device device;
    std::vector<int> allocated;
    std::vector<int> released;
    std::vector<int> spent_inputs;

    int64_t workspaceBytes() const;
  };
  // One piece of memory. The inputs come first.
  struct Slot {
    const TensorView* tensor;
    // The result whose shape and strides it is allocated with, if the caller gets it.
    std::optional<int> result;
  };
  struct Result {
    int slot;
    Shape sizes;
    Layout layout;
    // Whether this is the very tensor that its slot is allocated as.
    bool is_allocation = false;
  };
  // One allocation for several intermediates on a GPU: for all in a replayed call, and otherwise for the small ones.
  struct Packed {
    Device device;
    int64_t bytes = 0;
    // Slots, and their offsets.
    std::vector<std::pair<int, int64_t>> offsets;
    // The library's workspace, if it is there, comes first.
    int64_t workspace_bytes = 0;
  };
  struct Frame;

  int slotOf(const TensorView* tensor);
  void findResults();
  BoundStep bind(const Launch& launch, std::shared_ptr<LoadedKernel> kernel);
  std::vector<Device> devices() const;
  void packScratch(Device device, int64_t most_bytes);
  void allocate(int slot, Frame& frame) const;
  Tensor tensorOf(const TensorView* tensor, const Frame& frame) const;
  void verify(const Verification& segment, const Frame& frame) const;
  void evaluate(const Segment& segment, const Frame& frame) const;
  void launch(const BoundStep& step, const Frame& frame, void* workspace, Stream stream) const;
  void launchEach(Frame& frame) const;
  void replay(Frame& frame, Stream stream) const;

  std::unique_ptr<Fusion> fusion_;
  Loader load_;
  Settings settings_;
  Report report_;
  std::unordered_map<const TensorView*, int> slot_numbers_;
  std::vector<Slot> slots_;
  std::vector<BoundStep> steps_;
  std::vector<Result> results_;
  Packed packed_;
  std::unique_ptr<GraphCache> graphs_;
};

}  // namespace braze
