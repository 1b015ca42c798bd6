#include "braze/runtime/verify.h"

#include "braze/base/containers.h"
#include "braze/base/format.h"
#include "braze/runtime/reference_fusions.h"
#include "braze/runtime/repro_script.h"

namespace braze {
namespace {

// Nothing that is made here reaches the caller.
class ScratchHost : public Host {
 public:
  explicit ScratchHost(Host& host) : host_(host) {}

  Stream stream(Device device) override { return host_.stream(device); }
  std::shared_ptr<void> allocateScratch(int64_t bytes, Device device) override {
    return host_.allocateScratch(bytes, device);
  }
  Tensor allocateOutput(const Shape& sizes, const Strides& strides, DataType dtype, Device device) override {
    const std::shared_ptr<void> memory =
        allocateScratch((offsetRange(sizes, strides).high + 1) * sizeOf(dtype), device);
    return {memory.get(), dtype, device, sizes, strides, memory};
  }

 private:
  Host& host_;
};

// One output of the segment, and what the runs so far say of it.
struct Output {
  Tensor ours;
  Tensor exact;
  // The furthest that any run has moved each element.
  Tensor spread;
  // Empty once every element is explained.
  std::string complaint = "not compared";
};

class Verifier {
 public:
  Verifier(const Verification& segment, const Executable::Loader& load, const Executable::Settings& settings,
           Host& host)
      : segment_(segment), load_(load), settings_(settings), host_(host), fused_(segment.target) {
    Options& options = fused_.options;
    options.dump = {};
    fused_.decide = nullptr;
    // The library multiplies where it may, and Hopper's main loops never do.
    options.enable = {};
    if (options.has(DisableOption::MatmulExprEval)) options.enable.set(EnableOption::FuseMatmul);
    options.disable.set(DisableOption::Wgmma);
    options.disable.set(DisableOption::HorizontalFusion);
    options.disable.set(DisableOption::NarrowKernels);
    op_by_op_ = fused_;
    op_by_op_.op_by_op = true;
  }

  // What is wrong with the outputs, or nothing.
  std::string complaintAbout(const Arguments& inputs, const std::vector<Tensor>& ours) {
    const Fusion& standalone = *segment_.standalone;
    const std::vector<Tensor> exact = run(*exactFormOf(standalone), inputs, op_by_op_);
    for (size_t i = 0; i < ours.size(); ++i) outputs_.push_back({ours[i], exact[i], zerosLike(ours[i])});
    if (explainsAll(exact)) return "";
    // A right result takes a few runs. Only a wrong one takes them all.
    constexpr int64_t kMostRuns = 24;
    const auto disturbed = disturbedFormOf(standalone, segment_.target.options.has(EnableOption::Tf32));
    for (int64_t seed = 0; seed < kMostRuns; ++seed) {
      if (explainsAll(run(*disturbed, concatenated(inputs, {Scalar(seed)}), op_by_op_))) return "";
      // Overflow, and a test for equality with a saved value, show only with real roundings.
      if (seed == kMostRuns / 4 && explainsAll(run(*roundedFormOf(standalone), inputs, op_by_op_))) return "";
    }
    const auto wrong = std::find_if(outputs_.begin(), outputs_.end(), isDoubtful);
    return format("In output {} ({}), {}", wrong - outputs_.begin(), wrong->ours, wrong->complaint);
  }

 private:
  static bool isDoubtful(const Output& output) { return !output.complaint.empty(); }

  std::vector<Tensor> run(const Fusion& fusion, const Arguments& arguments, const Target& target) {
    const RunOptions options{.device = segment_.device};
    const CallInputs inputs(fusion, arguments, options);
    return Executable(makePlan(fusion, SignatureReader(fusion).read(inputs, options), target), load_, settings_)
        .run(inputs, host_);
  }

  Tensor zerosLike(const Tensor& tensor) {
    if (!zero_) zero_ = run(*zeroFusion(), {}, fused_)[0];
    return zero_->view(tensor.sizes, Strides(tensor.sizes.size()));
  }

  bool explainsAll(const std::vector<Tensor>& values) {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (isDoubtful(outputs_[i])) compare(outputs_[i], values[i]);
    }
    return !anyOf(outputs_, isDoubtful);
  }

  void compare(Output& output, const Tensor& values) {
    const std::vector<Tensor> results = run(*comparisonOf(output.ours.sizes, output.ours.dtype, values.dtype),
                                            {output.ours, output.exact, output.spread, values}, fused_);
    const auto numberAt = [&](size_t position) { return settings_.download(results[position]).values()[0]; };
    if (numberAt(1) == 0) {
      output = {.complaint = ""};
      return;
    }
    output.spread = results[0];
    output.complaint = format("{} of {} elements are off. Element {} is {}; expected {}", numberAt(1),
                              output.ours.numel(), numberAt(2), numberAt(3), numberAt(4));
  }

  const Verification& segment_;
  const Executable::Loader& load_;
  const Executable::Settings& settings_;
  ScratchHost host_;
  Target fused_;
  Target op_by_op_;
  std::optional<Tensor> zero_;
  std::vector<Output> outputs_;
};

}  // namespace

void verifySegment(const Verification& segment, const Arguments& inputs, const std::vector<Tensor>& outputs,
                   const Executable::Loader& load, const Executable::Settings& settings, Host& host) {
  const std::string complaint = Verifier(segment, load, settings, host).complaintAbout(inputs, outputs);
  if (complaint.empty()) return;
  std::string script;
  try {
    script = format("To reproduce it, run {}", writeReproScript(segment, inputs, settings.download).string());
  } catch (const Error& error) {
    script = format("No script could be written to reproduce it: {}", error.what());
  }
  fail("verify: {} disagrees with its ops run one by one.\n{}.\n{}", segment.name, complaint, script);
}

}  // namespace braze
