#include "braze/ir/shape_rules.h"

#include <array>

#include "braze/base/containers.h"
#include "braze/base/format.h"

namespace braze {
namespace {

using Domain = std::vector<IterDomain>;

IterDomain axisOfSize(int64_t size) { return {size, size == 1 ? IterType::Broadcast : IterType::Iteration}; }
Domain domainOf(const Shape& shape) { return mapped(shape, axisOfSize); }
bool mayEqual(int64_t a, int64_t b) { return a == b || a == kSymbolic || b == kSymbolic; }

class ShapeRules {
 public:
  explicit ShapeRules(const Expr& expr) : expr_(expr), name_(nameOf(expr.op())) {}

  Domain operator()(const ConstantOp&) const { return {}; }
  Domain operator()(const SizeOp&) const { return {}; }
  Domain operator()(const SeedOp&) const { return {}; }
  Domain operator()(const FullOp&) const { return domainOf(givenShape()); }
  Domain operator()(const IotaOp&) const { return domainOf(givenShape()); }
  Domain operator()(const RandomOp&) const { return domainOf(givenShape()); }
  Domain operator()(const ElementwiseOp&) const { return domainOf(broadcastInputs()); }
  Domain operator()(const WhereOp&) const { return domainOf(broadcastInputs()); }
  Domain operator()(const CastOp&) const { return domainOf(shape(0)); }
  Domain operator()(const SetOp&) const { return domainOf(shape(0)); }
  Domain operator()(const CumSumOp&) const { return domainOf(shape(0)); }
  Domain operator()(const PermuteOp& op) const { return domainOf(pick(shape(0), op.order)); }

  Domain operator()(const BroadcastOp& op) const {
    Shape sizes = shape(0);
    for (const int64_t axis : op.axes) sizes.insert(sizes.begin() + axis, 1);
    return domainOf(sizes);
  }

  Domain operator()(const SqueezeOp& op) const {
    for (const int64_t axis : op.axes) {
      BRAZE_CHECK(mayEqual(shape(0)[axis], 1), "squeeze: axis {} of {} has size {}, but only size 1 can be squeezed",
                  axis, shape(0), shape(0)[axis]);
    }
    return domainOf(pick(shape(0), otherAxes(shape(0).size(), op.axes)));
  }

  Domain operator()(const ExpandOp&) const {
    Shape sizes = shape(0);
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      const Extent& target = expr_.extents()[axis];
      if (!target.isKnown()) {
        if (sizes[axis] == 1) sizes[axis] = kSymbolic;
      } else if (target.value != -1) {
        BRAZE_CHECK(target.value >= 0 && (sizes[axis] == 1 || mayEqual(sizes[axis], target.value)),
                    "expand: axis {} of {} has size {}, which cannot become {}; expected size 1 or the same size", axis,
                    shape(0), sizes[axis], target.value);
        sizes[axis] = target.value;
      }
    }
    return domainOf(sizes);
  }

  Domain operator()(const ReshapeOp&) const {
    Shape sizes;
    Axes inferred;
    for (const Extent& extent : expr_.extents()) {
      BRAZE_CHECK(extent.value >= -1, "reshape: a size is {}; expected -1 or more", extent.value);
      if (extent.isKnown() && extent.value == -1) inferred.push_back(std::ssize(sizes));
      sizes.push_back(extent.isKnown() ? extent.value : kSymbolic);
    }
    BRAZE_CHECK(inferred.size() <= 1, "reshape: {} has {} sizes of -1; expected at most one", sizes, inferred.size());
    const Shape stated = pick(sizes, otherAxes(sizes.size(), inferred));
    if (contains(shape(0), kSymbolic) || contains(stated, kSymbolic)) return domainOf(sizes);
    const int64_t total = numelOf(shape(0));
    const int64_t rest = checkedNumel(stated);
    BRAZE_CHECK(inferred.empty() ? rest == total : rest != 0 && total % rest == 0,
                "reshape: {} has {} elements, which do not fill the shape {}", shape(0), total, sizes);
    if (!inferred.empty()) sizes[inferred[0]] = total / rest;
    return domainOf(sizes);
  }

  Domain operator()(const SliceOp&) const {
    Shape sizes = shape(0);
    for (size_t axis = 0; axis < sizes.size(); ++axis)
      sizes[axis] = pairIsKnown(axis) ? sliceRangeOf(expr_, axis).length : kSymbolic;
    return domainOf(sizes);
  }

  Domain operator()(const PadOp&) const {
    Shape sizes = shape(0);
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (!pairIsKnown(axis)) {
        sizes[axis] = kSymbolic;
        continue;
      }
      const int64_t before = expr_.extents()[2 * axis].value;
      const int64_t after = expr_.extents()[2 * axis + 1].value;
      const bool overflows = __builtin_add_overflow(sizes[axis], before, &sizes[axis]) ||
                             __builtin_add_overflow(sizes[axis], after, &sizes[axis]);
      BRAZE_CHECK(!overflows && sizes[axis] >= 0, "pad: widths {} and {} leave axis {} of {} no valid size", before,
                  after, axis, shape(0));
    }
    return domainOf(sizes);
  }

  Domain operator()(const CatOp& op) const {
    Shape sizes = shape(0);
    for (size_t input = 1; input < expr_.inputs().size(); ++input) {
      for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
        const int64_t size = shape(input)[axis];
        if (axis == op.axis) {
          sizes[axis] = size == kSymbolic || sizes[axis] == kSymbolic ? kSymbolic : sizes[axis] + size;
          continue;
        }
        BRAZE_CHECK(mayEqual(size, sizes[axis]), "cat: tensor {} is {}, but axis {} is expected to have size {}", input,
                    shape(input), axis, sizes[axis]);
        sizes[axis] = std::max(sizes[axis], size);
      }
    }
    return domainOf(sizes);
  }

  Domain operator()(const GatherOp& op) const {
    Shape data = shape(0);
    data[op.axis] = 1;
    const Shape sizes = broadcast(data, shape(1));
    BRAZE_CHECK(shape(0)[op.axis] != 0 || contains(sizes, 0) || contains(sizes, kSymbolic),
                "{}: axis {} of {} is empty, so no index is in range", name_, op.axis, shape(0));
    return domainOf(sizes);
  }

  Domain operator()(const ReductionOp& op) const {
    const bool selects = contains(
        std::array{ReductionKind::Max, ReductionKind::Min, ReductionKind::ArgMax, ReductionKind::ArgMin}, op.kind);
    BRAZE_CHECK(!selects || !contains(pick(shape(0), op.axes), 0),
                "{}: axes {} of {} are empty; expected at least one value", name_, op.axes, shape(0));
    return reduced(shape(0), op.axes);
  }

  Domain operator()(const MmaOp& op) const { return reduced(broadcastInputs(), op.axes); }

  Domain operator()(const MatmulOp&) const {
    const Shape& a = shape(0);
    const Shape& b = shape(1);
    const int64_t b_k = b[b.size() == 1 ? 0 : b.size() - 2];
    BRAZE_CHECK(mayEqual(a.back(), b_k), "matmul: the first operand {} ends in {}, but the second {} expects {}", a,
                a.back(), b, b_k);
    const auto batch = [rank = std::max(a.size(), b.size())](Shape sizes) {
      sizes.insert(sizes.begin(), rank - sizes.size(), 1);
      sizes.resize(rank < 2 ? 0 : rank - 2);
      return sizes;
    };
    Shape sizes = broadcast(batch(a), batch(b));
    if (a.size() > 1) sizes.push_back(a[a.size() - 2]);
    if (b.size() > 1) sizes.push_back(b.back());
    return withK(sizes, std::max(a.back(), b_k));
  }

  Domain operator()(const LinearOp&) const {
    const Shape& input = shape(0);
    const Shape& weight = shape(1);
    BRAZE_CHECK(mayEqual(input.back(), weight.back()),
                "linear: the input's last axis is {}, but the weight {} expects {}", input.back(), weight,
                weight.back());
    Shape sizes(input.begin(), input.end() - 1);
    if (weight.size() == 2) sizes.push_back(weight[0]);
    if (expr_.inputs().size() == 3) {
      const Shape& bias = shape(2);
      const bool fits =
          bias.size() <= sizes.size() && std::equal(bias.rbegin(), bias.rend(), sizes.rbegin(),
                                                    [](int64_t a, int64_t b) { return a == 1 || mayEqual(a, b); });
      BRAZE_CHECK(fits, "linear: the bias is {}, but it is expected to broadcast to the result {}", bias, sizes);
    }
    return withK(sizes, std::max(input.back(), weight.back()));
  }

  // Refuses a shape whose offsets in bytes could overflow.
  int64_t checkedNumel(const Shape& sizes) const {
    constexpr int64_t kMaxNumel = int64_t{1} << 56;
    int64_t numel = 1;
    for (const int64_t size : sizes) {
      BRAZE_CHECK(!__builtin_mul_overflow(numel, std::max<int64_t>(size, 1), &numel) && numel <= kMaxNumel,
                  "{}: the shape {} has too many elements; the limit is 2^56", name_, sizes);
    }
    return numelOf(sizes);
  }

 private:
  const Shape& shape(size_t input) const { return expr_.input(input)->shape(); }

  bool pairIsKnown(size_t axis) const {
    return shape(0)[axis] != kSymbolic && expr_.extents()[2 * axis].isKnown() &&
           expr_.extents()[2 * axis + 1].isKnown();
  }

  Shape givenShape() const {
    return mapped(expr_.extents(), [&](const Extent& extent) {
      BRAZE_CHECK(extent.value >= 0, "{}: a size is {}; expected 0 or more", name_, extent.value);
      return extent.isKnown() ? extent.value : kSymbolic;
    });
  }

  Shape broadcast(Shape sizes, const Shape& other) const {
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      BRAZE_CHECK(sizes[axis] == 1 || other[axis] == 1 || mayEqual(sizes[axis], other[axis]),
                  "{}: the shapes {} do not broadcast: sizes {} and {} meet, but they must be equal or 1", name_,
                  mapped(expr_.inputs(), [](const TensorView* input) { return input->shape(); }), sizes[axis],
                  other[axis]);
      if (sizes[axis] == 1 || (sizes[axis] == kSymbolic && other[axis] != 1)) sizes[axis] = other[axis];
    }
    return sizes;
  }

  Shape broadcastInputs() const {
    Shape sizes;
    for (const TensorView* input : expr_.inputs()) {
      if (input->rank() > 0) sizes = sizes.empty() ? input->shape() : broadcast(sizes, input->shape());
    }
    return sizes;
  }

  static Domain reduced(const Shape& sizes, const Axes& axes) {
    Domain domain = domainOf(sizes);
    for (const int64_t axis : axes) domain[axis] = {sizes[axis], IterType::Reduction};
    return domain;
  }

  static Domain withK(const Shape& sizes, int64_t k) { return reduced(concatenated(sizes, {k}), {std::ssize(sizes)}); }

  const Expr& expr_;
  std::string_view name_;
};

}  // namespace

std::vector<IterDomain> outputDomainOf(const Expr& expr) {
  const ShapeRules rules(expr);
  Domain domain = std::visit(rules, expr.op());
  BRAZE_CHECK(std::ssize(domain) <= kMaxRank, "{}: the result has {} axes; the limit is {}", nameOf(expr.op()),
              domain.size(), kMaxRank);
  rules.checkedNumel(mapped(domain, [](const IterDomain& axis) { return axis.extent(); }));
  return domain;
}

SliceRange sliceRangeOf(const Expr& slice, size_t axis) {
  const int64_t size = slice.input(0)->shape()[axis];
  const int64_t step = slice.as<SliceOp>()->steps[axis];
  const auto place = [&](int64_t bound) {
    const int64_t least = step < 0 ? -1 : 0;
    return std::clamp(bound < 0 ? bound + size : bound, least, size + least);
  };
  const int64_t start = place(slice.extents()[2 * axis].value);
  const int64_t span = (place(slice.extents()[2 * axis + 1].value) - start) * (step < 0 ? -1 : 1);
  const int64_t length = span > 0 ? (span - 1) / std::abs(step) + 1 : 0;
  return {length > 0 ? start : 0, length > 1 ? step : 1, length};
}

}  // namespace braze
