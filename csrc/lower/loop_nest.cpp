#include "braze/lower/loop_nest.h"

#include "braze/base/containers.h"

namespace braze {

using kir::Type;
using kir::Value;

LoopNest::LoopNest(const LoopDomain& domain, VariableSet reduced, size_t variable_count, KernelBuilder& builder,
                   IndexEmitter& indices, const LoopNest* blocks_from)
    : domain_(domain),
      reduced_(reduced),
      variable_count_(variable_count),
      builder_(builder),
      indices_(indices),
      leaves_(domain.nodeCount()) {
  blocks_from == nullptr ? bindBlocks() : copyBlocks(*blocks_from);
  indices.lane(1);
  bindThreads();
  for (const auto& [axis, type] : domain.loops()) {
    if (type == ParallelType::Serial) leaves_[axis] = indices.variable({"", Type::index()}, rangeOf(axis));
    if (type == ParallelType::Vectorize) leaves_[axis] = indices.lane(domain[axis].extent);
  }
}

// One too many where the extent follows the sizes, so that whether a test is needed does not.
int64_t LoopNest::rangeOf(Axis axis) const {
  return domain_[axis].extent + (!domain_[axis].fixed && domain_[axis].bounded_by_parent ? 1 : 0);
}

void LoopNest::bindBlocks() {
  std::vector<LoopDomain::Loop> loops = filter(domain_.loops(), [&](const LoopDomain::Loop& loop) {
    return loop.type == ParallelType::BIDx && !(domain_[loop.axis].fixed && domain_[loop.axis].extent == 1);
  });
  Value rest{"block", Type::index()};
  for (; loops.size() > 1; loops.pop_back()) {
    const Value divisor = builder_.divisorArgument(domain_[loops.back().axis].extent);
    const Value outer = builder_.define("block", Type::index(), format("quotientOf({}, {})", rest, divisor));
    const Value inner =
        builder_.define("block", Type::index(), format("{} - {} * Index({}.value)", rest, outer, divisor));
    leaves_[loops.back().axis] = indices_.variable(inner, rangeOf(loops.back().axis));
    rest = outer;
  }
  if (!loops.empty()) leaves_[loops[0].axis] = indices_.variable(rest, rangeOf(loops[0].axis));
}

void LoopNest::copyBlocks(const LoopNest& other) {
  const auto isBlock = [](const LoopDomain::Loop& loop) { return loop.type == ParallelType::BIDx; };
  const std::vector<LoopDomain::Loop> own = filter(domain_.loops(), isBlock);
  const std::vector<LoopDomain::Loop> theirs = filter(other.domain_.loops(), isBlock);
  for (size_t i = 0; i < own.size(); ++i) leaves_[own[i].axis] = other.leaves_[theirs[i].axis];
}

void LoopNest::bindThreads() {
  int64_t stride = domain_.extentOf(ParallelType::TIDx);
  for (const auto& [axis, type] : domain_.loops()) {
    const int64_t extent = domain_[axis].extent;
    if (type != ParallelType::TIDx || extent == 1) continue;
    stride /= extent;
    leaves_[axis] = indices_.variable(
        builder_.define("thread", Type::index(), format("threadNumber() / {} % {}", stride, extent)), extent);
  }
}

std::vector<LoopNest::Axis> LoopNest::leavesOf(Part part, ParallelType type) const {
  std::vector<Axis> leaves;
  for (const LoopDomain::Loop& loop : domain_.loops()) {
    if (loop.type == type && partOf(loop.axis) == part) leaves.push_back(loop.axis);
  }
  return leaves;
}

int64_t LoopNest::extentOf(Part part, ParallelType type) const {
  return numelOf(mapped(leavesOf(part, type), [&](Axis axis) { return domain_[axis].extent; }));
}

int64_t LoopNest::threadStrideOf(Part part) const {
  int64_t stride = 1;
  for (const auto& [axis, type] : domain_.loops()) {
    if (type == ParallelType::TIDx && domain_[axis].extent > 1)
      stride = partOf(axis) == part ? 1 : stride * domain_[axis].extent;
  }
  return stride;
}

std::vector<Index> LoopNest::isFirst(Part part, ParallelType type) const {
  return mapped(leavesOf(part, type), [&](Axis axis) { return leaves_[axis] * -1; });
}

void LoopNest::open(Part part, bool backwards) {
  for (const Axis axis : leavesOf(part, ParallelType::Serial)) {
    const LoopDomain::Node& node = domain_[axis];
    const Value extent =
        node.fixed ? Value{std::to_string(node.extent), Type::index()} : builder_.sizeArgument(node.extent);
    const Value step = builder_.openLoop(extent);
    indices_.rebind(leaves_[axis],
                    backwards ? builder_.define("back", Type::index(), format("{} - 1 - {}", extent, step)) : step);
  }
}

void LoopNest::openGuarded(Part part, bool backwards) {
  open(part, backwards);
  if (part == Part::Steps && leavesOf(part, ParallelType::Serial).empty()) return;
  const std::vector<Point> points = part == Part::Rows ? rowPoints() : stepPoints();
  for (const Point::Guard& guard : points[0].guards) {
    const auto hasIt = [&](const Point& point) { return contains(point.guardsOf(guard.covers), guard.condition); };
    const Index condition = indices_.uniformed(guard.condition);
    if (((guard.covers & reduced_) != 0) == (part == Part::Steps) && !indices_.variesByLane(condition) &&
        allOf(points, hasIt))
      indices_.assume(condition);
  }
}

std::vector<std::vector<Index>> LoopNest::unrolled(std::vector<std::vector<Index>> leaves, Part part) const {
  for (const Axis axis : leavesOf(part, ParallelType::Unroll)) {
    std::vector<std::vector<Index>> more;
    for (const std::vector<Index>& given : leaves) {
      for (int64_t i = 0; i < domain_[axis].extent; ++i) more.emplace_back(given)[axis] = i;
    }
    leaves = std::move(more);
  }
  return leaves;
}

std::vector<Point> LoopNest::rowPoints() {
  std::vector<Index> leaves = leaves_;
  for (const LoopDomain::Loop& loop : domain_.loops()) {
    if (partOf(loop.axis) == Part::Steps) leaves[loop.axis] = 0;
  }
  std::vector<Point> points =
      mapped(unrolled({leaves}, Part::Rows), [&](const std::vector<Index>& nodes) { return resolve(nodes); });
  for (int row = 0; row < std::ssize(points); ++row) {
    points[row].row = row;
    std::erase_if(points[row].guards, [&](const Point::Guard& guard) { return (guard.covers & reduced_) != 0; });
  }
  return points;
}

std::vector<Point> LoopNest::stepPoints(const std::optional<Index>& turn) {
  std::map<Axis, Index> values;
  for (const Axis axis : leavesOf(Part::Rows, ParallelType::Serial)) values[axis] = turn.value_or(leaves_[axis]);
  return pointsWith(values);
}

std::optional<LoopNest::Axis> LoopNest::innermost(Part part, ParallelType type) const {
  const std::vector<Axis> leaves = leavesOf(part, type);
  return leaves.empty() ? std::nullopt : std::optional(leaves.back());
}

std::vector<Point> LoopNest::pointsWith(const std::map<Axis, Index>& values) {
  std::vector<Index> leaves = leaves_;
  for (const auto& [axis, value] : values) leaves[axis] = value;
  std::vector<Point> points = mapped(unrolled(unrolled({leaves}, Part::Steps), Part::Rows),
                                     [&](const std::vector<Index>& nodes) { return resolve(nodes); });
  const int64_t rows = extentOf(Part::Rows, ParallelType::Unroll);
  for (size_t i = 0; i < points.size(); ++i) points[i].row = static_cast<int>(i % rows);
  return points;
}

int64_t LoopNest::slotCount() const {
  if (slots_ != nullptr) return slots_->count;
  return extentOf(Part::Steps, ParallelType::Serial) * domain_.extentOf(ParallelType::Unroll) *
         domain_.extentOf(ParallelType::TIDx) * domain_.extentOf(ParallelType::Vectorize);
}

Point LoopNest::resolve(std::vector<Index> nodes) {
  IndexSpace& space = indices_.space();
  Point point{Coordinates(variable_count_)};
  for (const auto& [axis, type] : domain_.loops()) {
    const bool counts = type != ParallelType::BIDx && (type != ParallelType::Serial || partOf(axis) == Part::Steps);
    if (counts) point.slot = point.slot * domain_[axis].extent + nodes[axis];
  }
  const auto guardEnd = [&](Axis axis) {
    if (!domain_[axis].bounded_by_parent)
      point.guards.push_back({Index(domain_[axis].extent - 1) - nodes[axis], domain_[axis].variables});
  };
  for (auto step = domain_.steps().rbegin(); step != domain_.steps().rend(); ++step) {
    std::visit(
        Overloaded{[&](const LoopDomain::Root& root) { point.variables[root.variable] = nodes[root.axis]; },
                   [&](const LoopDomain::Split& split) {
                     nodes[split.parent] =
                         nodes[split.halves.outer] * domain_[split.halves.inner].extent + nodes[split.halves.inner];
                     guardEnd(split.parent);
                   },
                   [&](const LoopDomain::Merge& merge) {
                     const Coordinates parts = space.coordinatesAt(
                         nodes[merge.merged], mapped(merge.parts, [&](Axis part) { return domain_[part].extent; }));
                     for (size_t i = 0; i < parts.size(); ++i) nodes[merge.parts[i]] = parts[i];
                   },
                   [&](const LoopDomain::Skew& skew) {
                     const Index origin =
                         space.substitute(skew.origin, [&](int variable) { return point.variables[variable]; });
                     nodes[skew.parent] =
                         nodes[skew.child] + space.divide(origin, skew.multiple).quotient * skew.multiple - origin;
                     point.guards.push_back({nodes[skew.parent], domain_[skew.parent].variables});
                     guardEnd(skew.parent);
                   }},
        *step);
  }
  if (slots_ == nullptr) return point;
  point.slot = 0;
  for (const auto& [axis, stride] : slots_->strides) point.slot = point.slot + nodes[axis] * stride;
  return point;
}

}  // namespace braze
