// Everything up to kernel text: a pure function of a fusion, a signature and a target.
#pragma once

#include <map>

#include "braze/base/target.h"
#include "braze/lower/kernel_ir.h"
#include "braze/runtime/report.h"
#include "braze/runtime/signature.h"
#include "braze/scheduler/schedule.h"

namespace braze {

// One or more generated kernels that run as one.
struct KernelLaunch {
  std::string name;
  std::string source;
  Device device;
  LaunchShape shape;
  // In the order of their arguments and blocks.
  std::vector<kir::Kernel> members;
};

// Under the verify option, the check that follows a segment's last launch.
struct Verification {
  // "segment 3 (matmul: linear, relu; its schedule)"
  std::string name;
  Device device;
  std::shared_ptr<const Fusion> standalone;
  std::vector<TensorView*> inputs;
  std::vector<TensorView*> outputs;
  Target target;
};

struct Launch {
  std::variant<KernelLaunch, LibraryCall, Evaluation, Allocation, Verification> work;
  std::vector<TensorView*> reads;
  std::vector<TensorView*> writes;
  std::vector<int> segments;
  // The text of a kernel that is still to be grouped. Its statements are not kept.
  std::string body;
};

struct Plan {
  // Owns the tensors that the rest points to.
  std::unique_ptr<Fusion> fusion;
  std::vector<Launch> launches;
  // Tensors whose memory is an input's.
  std::map<const TensorView*, TensorView*> in_place;
  Report report;

  // Its generated launches, in order.
  std::vector<const KernelLaunch*> kernels() const;
};

Plan makePlan(const Fusion& fusion, const Signature& signature, const Target& target);

// For a fusion that has been through the passes and is already cut, with producers first.
Plan planSegments(std::unique_ptr<Fusion> concrete, const std::vector<Segment>& segments, const Target& target);

}  // namespace braze
