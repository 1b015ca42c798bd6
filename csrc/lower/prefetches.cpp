#include "braze/lower/prefetches.h"

#include "braze/base/containers.h"

namespace braze {
namespace {

using Part = LoopNest::Part;

// How far ahead memory is asked for, in elements, or in rows that a kernel walks across.
constexpr int64_t kElementsAhead = 2048;
constexpr int64_t kRowsAhead = 8;
// Two such rows of each tensor fit in the second-level cache.
constexpr int64_t kLongestRow = 32768;
// With more, enough loads are on their way as it is.
constexpr size_t kMostStreams = 8;
// Less is likely to be in a cache already, where asking for it only gets in the loads' way.
constexpr int64_t kLeastBytes = int64_t{12} << 20;
// A tile has more to lose if it is not, since the CPU cannot follow it.
constexpr int64_t kLeastTiledBytes = int64_t{4} << 20;

}  // namespace

Prefetches::Prefetches(const LoopKernel& kernel, KernelBuilder& builder, Emitter& emitter)
    : kernel_(kernel), space_(kernel.space), builder_(builder), emitter_(emitter) {
  if (builder.onGpu() || !kernel.combined.empty()) return;
  for (const Use& use : space_.uses) {
    if (use.kind == Use::Kind::Load) addIfStream({use.tensor, use.offset, false});
  }
  // Where stores follow each other closely, a CPU sees that it need not read the lines that they fill.
  if (!kernel.buffered.empty() || !kernel.crossing_stages.empty()) {
    for (const int store : kernel.stores) addIfStream({space_.stores[store].tensor, space_.stores[store].offset, true});
  }
  int64_t bytes = 0;
  for (const Stream& stream : streams_) bytes += stream.tensor->bytes();
  if (streams_.size() > kMostStreams || bytes < (kernel.staging ? kLeastTiledBytes : kLeastBytes)) streams_.clear();
}

void Prefetches::addIfStream(Stream stream) {
  const VariableSet variables = space_.indices.variablesOf(stream.offset);
  if (variables == 0 || variables != space_.variables) return;
  // Neighbouring windows share their cache lines.
  if (anyOf(streams_, [&](const Stream& other) {
        return other.tensor == stream.tensor && other.offset.terms == stream.offset.terms &&
               std::abs(other.offset.constant - stream.offset.constant) < 16;
      }))
    return;
  streams_.push_back(std::move(stream));
}

void Prefetches::inPass(LoopNest& nest, int pass, int passes) {
  if (streams_.empty()) return;
  IndexEmitter& indices = emitter_.indices();
  const int64_t vectors_ahead = kElementsAhead / indices.lanes();
  const std::optional<LoopNest::Axis> row = nest.innermost(Part::Rows, ParallelType::Serial);
  const std::optional<LoopNest::Axis> step = nest.innermost(Part::Steps, ParallelType::Serial);
  if (!step) {
    if (row) emitAt(nest.pointsWith({{*row, nest.indexOf(*row) + vectors_ahead}}));
    return;
  }
  const int64_t steps = nest.extentOf(Part::Steps, ParallelType::Serial);
  const bool inner = nest.has(Part::Steps, ParallelType::Vectorize);
  if (!inner || !row || passes == 1 || steps * indices.lanes() > kLongestRow)
    return emitAt(nest.pointsWith({{*step, nest.indexOf(*step) + (inner ? vectors_ahead : kRowsAhead)}}));
  // Each pass asks for its share of a later row, so that memory is never idle.
  const kir::Value share = builder_.define("share", kir::Type::index(),
                                           format("Index(uint32({} + {}) / {})", indices.valueOf(nest.indexOf(*step)),
                                                  builder_.sizeArgument(pass * steps), passes));
  emitAt(nest.pointsWith({{*row, nest.indexOf(*row) + distance(ceilDiv(vectors_ahead, steps))},
                          {*step, indices.variable(share, steps + 1)}}));
}

void Prefetches::inTile(LoopNest& nest) {
  if (streams_.empty()) return;
  // A tile's loops are over groups of lines, the lines of a group, and the vectors of a line.
  const std::vector<LoopNest::Axis> loops = nest.leavesOf(Part::Rows, ParallelType::Serial);
  const int64_t lines = ceilDiv(kElementsAhead, nest.extentOf(loops[2]) * emitter_.indices().lanes());
  emitAt(nest.pointsWith({{loops[1], nest.indexOf(loops[1]) + distance(lines)}}));
}

// As an argument, so that the kernel does not depend on it.
Index Prefetches::distance(int64_t steps) {
  return emitter_.indices().variable(builder_.sizeArgument(steps), steps + 1);
}

void Prefetches::emitAt(const std::vector<Point>& points) {
  IndexEmitter& indices = emitter_.indices();
  for (const Point& point : points) {
    for (const auto& [tensor, offset, written] : streams_) {
      if (const std::optional<Index> start = indices.startOfRun(emitter_.at(offset, point)))
        builder_.run(format("prefetch{}({} + {})", written ? "ToWrite" : "", builder_.pointerTo(tensor, written),
                            indices.valueOf(*start)));
    }
  }
}

}  // namespace braze
