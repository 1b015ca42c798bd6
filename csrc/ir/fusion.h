// The graph: tensors, their axes, and the expressions that define them.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "braze/base/locks.h"
#include "braze/ir/op.h"

namespace braze {

class Expr;
class Fusion;
class TensorView;

// A scalar is a TensorView of rank 0 that isScalar().
using Val = TensorView;

// The size of an axis that is known only when the fusion runs.
inline constexpr int64_t kSymbolic = -1;

enum class IterType : uint8_t { Iteration, Broadcast, Reduction };

// One axis of one tensor.
class IterDomain {
 public:
  IterDomain(int64_t extent, IterType type) : extent_(extent), type_(type) {}

  int64_t extent() const { return extent_; }
  bool isSymbolic() const { return extent_ == kSymbolic; }
  IterType getIterType() const { return type_; }
  bool isBroadcast() const { return type_ == IterType::Broadcast; }
  bool isReduction() const { return type_ == IterType::Reduction; }

 private:
  int64_t extent_;
  IterType type_;
};

// An integer argument of an op: a number, or a scalar that is evaluated when the fusion runs.
struct Extent {
  template <std::integral T>
  Extent(T number) : value(static_cast<int64_t>(number)) {}
  Extent(Val* scalar);

  bool isKnown() const { return scalar == nullptr; }

  int64_t value = 0;
  Val* scalar = nullptr;
};
using Extents = std::vector<Extent>;

// One flag per axis, in allocation order: whether the stride follows from the next inner axis. Empty for an axis that
// is broadcast or expanded.
using Contiguity = std::vector<std::optional<bool>>;

class TensorView {
 public:
  TensorView(Fusion* fusion, int id, DataType dtype, std::vector<IterDomain> domain, bool is_scalar);

  Fusion* fusion() const { return fusion_; }
  int id() const { return id_; }
  std::string name() const;
  DataType dtype() const { return dtype_; }
  bool isScalar() const { return is_scalar_; }

  // The sizes, without reduction axes. kSymbolic stands for an unknown one.
  const Shape& shape() const { return shape_; }
  int64_t rank() const { return static_cast<int64_t>(shape_.size()); }
  int64_t numel() const { return numelOf(shape_); }
  int64_t bytes() const { return numel() * sizeOf(dtype_); }

  // Every axis, with the reduced ones.
  std::vector<const IterDomain*> getLogicalDomain() const;
  // The axes of shape().
  std::vector<const IterDomain*> noReductions() const;
  // An axis of the logical domain; a negative position counts from the end.
  const IterDomain* axis(int64_t position) const;

  // The order of the axes in memory, outermost first. An input must arrive so, and an output is allocated so.
  void setAllocationDomain(const std::vector<const IterDomain*>& order, bool contiguous);
  void setAllocationDomain(const std::vector<const IterDomain*>& order, Contiguity contiguity);
  // The same by ranks: stride_order[i] is axis i's rank, with 0 innermost.
  void setStrideOrder(const Axes& stride_order, Contiguity contiguity = {});
  bool hasAllocation() const { return !allocation_order_.empty(); }
  // Positions in shape(), outermost first. The logical order unless another was set.
  Axes allocationOrder() const { return hasAllocation() ? allocation_order_ : allAxes(shape_.size()); }
  const Contiguity& contiguity() const { return contiguity_; }

  // Marks a 0-D input as a CPU tensor that may be used on any device.
  void setCpuScalar(bool is_cpu);
  bool isCpuScalar() const { return is_cpu_scalar_; }

  Expr* definition() const { return definition_; }
  const std::vector<Expr*>& uses() const { return uses_; }
  bool isFusionInput() const { return is_input_; }
  bool isFusionOutput() const { return times_output_ > 0; }
  // Whether it is an input that an output is written into.
  bool isUpdated() const { return is_updated_; }

  // The op that defines this tensor, if it is a T.
  template <typename T>
  const T* definedBy() const;

  // Known once the fusion is bound to its inputs: where the tensor lives, and how it lies there if it is stored.
  struct Storage {
    Device device;
    Strides strides;
    // Bytes from a 16-byte boundary to the first element.
    int64_t misalignment = 0;
    // It has no memory of its own: each reader computes it, or reads it where it lies in the tensor that it views.
    bool inlined = false;
  };
  Storage storage;

 private:
  friend class Fusion;
  void setAllocationOrder(Axes order, Contiguity contiguity);

  Fusion* fusion_;
  int id_;
  DataType dtype_;
  std::vector<IterDomain> domain_;
  Shape shape_;
  bool is_scalar_;
  bool is_cpu_scalar_ = false;
  bool is_input_ = false;
  int times_output_ = 0;
  bool is_updated_ = false;
  Axes allocation_order_;
  Contiguity contiguity_;
  Expr* definition_ = nullptr;
  std::vector<Expr*> uses_;
};

class Expr {
 public:
  Expr(Op op, std::vector<TensorView*> inputs, Extents extents)
      : op_(std::move(op)), inputs_(std::move(inputs)), extents_(std::move(extents)) {}

  const Op& op() const { return op_; }
  template <typename T>
  const T* as() const {
    return std::get_if<T>(&op_);
  }
  template <typename... Ts>
  bool is() const {
    return (std::holds_alternative<Ts>(op_) || ...);
  }
  bool is(ElementwiseKind kind) const { return is<ElementwiseOp>() && as<ElementwiseOp>()->kind == kind; }
  bool is(ReductionKind kind) const { return is<ReductionOp>() && as<ReductionOp>()->kind == kind; }

  bool isPointwise() const { return is<ElementwiseOp, WhereOp, CastOp, SetOp>(); }
  // Whether the output only rearranges or repeats the input's elements.
  bool isView() const { return is<BroadcastOp, SqueezeOp, PermuteOp, ExpandOp, ReshapeOp, SliceOp>(); }
  bool isDivision() const { return is(ElementwiseKind::div) || is(ElementwiseKind::truediv); }
  bool isMatmul() const { return is<MatmulOp, LinearOp, MmaOp>(); }
  // Whether each element of the output takes in a whole run of the inputs'.
  bool accumulates() const { return isMatmul() || is<ReductionOp, CumSumOp>(); }

  const std::vector<TensorView*>& inputs() const { return inputs_; }
  TensorView* input(size_t position) const { return inputs_[position]; }
  const Extents& extents() const { return extents_; }
  TensorView* output() const { return output_; }

 private:
  friend class Fusion;
  Op op_;
  std::vector<TensorView*> inputs_;
  Extents extents_;
  TensorView* output_ = nullptr;
};

template <typename T>
const T* TensorView::definedBy() const {
  return definition_ == nullptr ? nullptr : definition_->as<T>();
}

// Owns a graph. Pointers into it stay valid for as long as it lives.
class Fusion {
 public:
  struct Output {
    TensorView* tensor;
    // The input that this output is written into. Such an output is not returned.
    TensorView* updated_input = nullptr;
  };

  Fusion() = default;
  Fusion(const Fusion&) = delete;
  Fusion& operator=(const Fusion&) = delete;

  // Values with no definition, to be passed to addInput().
  TensorView* newTensor(const Shape& shape, DataType dtype);
  Val* newScalar(DataType dtype);

  // Adds an op and returns its output. Checks the shapes as far as they are known; types are the business of `ops`.
  TensorView* add(Op op, std::vector<TensorView*> inputs, DataType dtype, Extents extents = {});

  void addInput(TensorView* input);
  void addOutput(TensorView* output);
  void aliasOutputToInput(TensorView* output, TensorView* input);

  const std::vector<TensorView*>& inputs() const { return inputs_; }
  const std::vector<Output>& outputs() const { return outputs_; }
  size_t tensorCount() const { return tensors_.size(); }

  // The expressions that the outputs need, producers first.
  std::vector<Expr*> exprs() const;

  // The seed that is drawn for each call, and a stream of it that no other op has.
  Val* seed();
  uint32_t newRandomStream() { return random_streams_++; }
  bool usesSeed() const { return seed_ != nullptr; }

  // After this, any change is an error: plans that were compiled from the graph would no longer match it.
  void freeze() { frozen_ = true; }
  void checkMutable(std::string_view action) const;

  // For passes.
  void replaceInput(Expr* expr, size_t position, TensorView* replacement);
  void replaceOutput(size_t position, TensorView* replacement);
  // Makes `tensor` the output of what defines `replacement`, which must have its shape and type and no uses.
  void redefine(TensorView* tensor, TensorView* replacement);
  // Makes every expression that reads `tensor` read `replacement`.
  void replaceUses(TensorView* tensor, TensorView* replacement);
  // Drops from each tensor's uses() the expressions that no output needs.
  void forgetDeadUses();

 private:
  TensorView* create(DataType dtype, std::vector<IterDomain> domain, bool is_scalar);
  void checkOwns(const TensorView* tensor, std::string_view action) const;

  std::deque<TensorView> tensors_;
  std::deque<Expr> exprs_;
  std::vector<TensorView*> inputs_;
  std::vector<Output> outputs_;
  Val* seed_ = nullptr;
  uint32_t random_streams_ = 0;
  bool frozen_ = false;
  // What exprs() gave, until the graph changes. Every pass asks for it, and threads share a finished fusion.
  mutable std::optional<std::vector<Expr*>> order_;
  mutable Mutex order_mutex_;
};

// The expressions that `roots` need, producers first. The walk does not pass the tensors in `boundary`.
std::vector<Expr*> exprsBetween(const std::vector<TensorView*>& boundary, const std::vector<TensorView*>& roots);

// Names the fusion that this thread's ops go into when no operand names one.
class FusionGuard {
 public:
  explicit FusionGuard(Fusion* fusion);
  ~FusionGuard();
  FusionGuard(const FusionGuard&) = delete;
  FusionGuard& operator=(const FusionGuard&) = delete;

  static Fusion* getCurFusion();

 private:
  Fusion* previous_;
};

// "T3: Float[?, 4096]"
std::string toString(const TensorView* tensor);

}  // namespace braze
