// The generated functions through which a streaming main loop folds each chunk of an inner product.
#pragma once

#include "braze/lower/matmul/lowering.h"
#include "braze/lower/reduction_emitter.h"

namespace braze {

// What a row carries along for one reduction.
struct CarriedState {
  std::string reducer;
  int tag;
  std::string identity;
};

// Adds the function that gives the first states of `stages`.
void addStartOf(KernelBuilder& builder, const std::vector<int>& stages,
                const std::function<CarriedState(int)>& describe);
// One stage's part of `states`, which are those of `stages`.
std::string stateAmong(const std::vector<int>& stages, int stage, std::string_view states);

class FoldLowering {
 public:
  // Adds the functions. While this lives, `lowering` has the outer product's outputs, and its epilogue sees the rows'
  // results.
  FoldLowering(const StreamingKernel& kernel, MatmulLowering& lowering, int64_t lanes);
  FoldLowering(const FoldLowering&) = delete;
  FoldLowering& operator=(const FoldLowering&) = delete;

 private:
  using Value = kir::Value;
  enum class Phase : uint8_t { Score, Weigh, Conclude };

  void addStart();
  void addBand();
  void addScore();
  void addWeigh();
  void addConclude();

  // The uses of tanh that are cheaper on small products. A chunk with a larger one then counts as an edge.
  std::vector<int> limitProducts();
  Point chunkPoint();
  // The use whose value the main loop gets for the outer product's operand.
  int weightsUse() const;
  Value masked(const Value& value, const Point& point, double outside);
  bool isWeighted(int stage) const { return chain_.softmax && chain_.softmax->find(stage) != nullptr; }
  std::string stateOf(int stage, std::string_view states) const { return stateAmong(carried_, stage, states); }

  std::optional<Value> provide(int use, const Point& point);
  Value resultOf(int stage, const Point& point);
  Value corrected(Value total, const OnlineSoftmax::WeightedSum& sum, const Point& point);

  const StreamingKernel& kernel_;
  const Chain& chain_;
  const IterationSpace& space_;
  MatmulLowering& lowering_;
  KernelBuilder& builder_;
  Emitter& emitter_;
  int64_t lanes_;
  DataType sum_type_;
  // The reductions that have a state. The softmax's maximum is the main loop's own.
  std::vector<int> carried_;
  Phase phase_ = Phase::Score;
  // Whether the function is for chunks that cross the end of the axis or the edge of the band.
  bool at_edge_ = false;
};

// Each is in the file of its main loop's name.

kir::Kernel lowerStreaming(const StreamingKernel& kernel, const CpuStreamingParams& params, Device device);
kir::Kernel lowerStreaming(const StreamingKernel& kernel, const HopperStreamingParams& params, Device device);
kir::Kernel lowerStreaming(const StreamingKernel& kernel, const RowEpilogueParams& params, Device device);
kir::Kernel lowerStreaming(const StreamingKernel& kernel, const TiledStreamingParams& params, Device device);

}  // namespace braze
