// Lowers the kernels whose loops are all generated: pointwise, transpose, reduction, normalisation and scan.

#include "braze/base/containers.h"
#include "braze/lower/loop_nest.h"
#include "braze/lower/lower.h"
#include "braze/lower/prefetches.h"
#include "braze/lower/reduction_emitter.h"
#include "braze/lower/scan_emitter.h"
#include "braze/lower/shared_buffers.h"

namespace braze {
namespace {

using kir::Value;
using Part = LoopNest::Part;

class LoopLowering {
 public:
  LoopLowering(const LoopKernel& kernel, Device device)
      : kernel_(kernel),
        space_(kernel.space),
        builder_(device),
        emitter_(space_, builder_),
        buffers_(builder_, emitter_) {
    for (const Stage& stage : space_.stages) reductions_.emplace_back(stage, builder_, emitter_);
    for (const LoopDomain::Loop& loop : kernel.domain.loops()) spanned_ |= kernel.domain[loop.axis].variables;
    emitter_.provide = [this](int use, const Point& point) { return provide(use, point); };
    emitter_.observe = [this](int use, const Point& point, const Value& value) {
      if (contains(kernel_.buffered, use)) buffers_.put(use, point, value);
    };
  }

  kir::Kernel run() {
    LaunchShape& launch = builder_.kernel().launch;
    launch = {kernel_.domain.extentOf(ParallelType::BIDx),
              static_cast<int>(kernel_.domain.extentOf(ParallelType::TIDx)), kernel_.cluster};
    builder_.kernel().resident_blocks = kernel_.resident_blocks;
    builder_.openFunction("run", "const Arguments& args, Context& context, Index block");
    if (kernel_.backwards) builder_.run(format("block = {} - block", builder_.sizeArgument(launch.blocks - 1)));
    if (kernel_.staging) {
      stageLoads(*kernel_.staging);
    } else {
      nest_.emplace(kernel_.domain, kernel_.reduced, space_.extents.size(), builder_, emitter_.indices());
    }
    fetched_ = filter(kernel_.prefetched, [&](int use) { return isFetchable(use); });
    if (!fetched_.empty()) fetchRows(0);
    startCrossing();
    const size_t outside = builder_.depth();
    // Every thread must reach a barrier, so rows past the end are masked there rather than skipped.
    if (nest_->has(Part::Steps, ParallelType::TIDx) || kernel_.cluster > 1) {
      nest_->open(Part::Rows);
    } else {
      nest_->openGuarded(Part::Rows);
    }
    emitRows();
    builder_.closeTo(outside);
    finishCrossing();
    if (kernel_.staging && !kernel_.staging->stores.empty()) stageStores(*kernel_.staging);
    // No block may leave while another can still read its shared memory.
    if (kernel_.cluster > 1) builder_.run("awaitCluster()");
    builder_.closeTo(0);
    return std::move(builder_.kernel());
  }

 private:
  std::optional<Value> provide(int use, const Point& point) {
    if (space_.uses[use].kind != Use::Kind::Stage) return buffers_.get(use, point);
    const TensorView* result = space_.uses[use].tensor;
    return scans_ ? scans_->valueAt(result, point) : results_.at({result, point.row});
  }

  void stageLoads(const LoopKernel::Staging& staging) {
    LoopNest copying(staging.domain, 0, space_.extents.size(), builder_, emitter_.indices());
    copying.setSlots(staging.copying);
    const size_t outside = builder_.depth();
    copying.open(Part::Rows);
    prefetches_.inTile(copying);
    const auto isAlongRow = [&](const Point::Guard& guard) { return guard.covers == kernel_.reduced; };
    for (const Point& point : copying.rowPoints()) {
      // Past the end of a row lie the next row's slots.
      const std::vector<Index> in_row =
          mapped(filter(point.guards, isAlongRow), [](const Point::Guard& guard) { return guard.condition; });
      for (const int use : staging.loads) buffers_.put(use, point, emitter_.rawValueOf(use, point), in_row);
    }
    buffers_.flush(copying.slotCount());
    builder_.closeTo(outside);
    buffers_.seal();
    if (builder_.onGpu()) {
      builder_.run("syncBlock()");
    } else {
      buffers_.transposeSquares(staging.copying.count);
    }
    nest_.emplace(kernel_.domain, kernel_.reduced, space_.extents.size(), builder_, emitter_.indices(), &copying);
    nest_->setSlots(staging.working);
  }

  void stageStores(const LoopKernel::Staging& staging) {
    builder_.run("syncBlock()");
    LoopNest copying(staging.domain, 0, space_.extents.size(), builder_, emitter_.indices(), &*nest_);
    copying.setSlots(staging.copying);
    for (const Point& point : copying.rowPoints()) {
      for (const int store : staging.stores)
        emitter_.store(space_.stores[store], outgoing_.get(store, point).value(), point, spanned_);
    }
  }

  bool runsAlongRow(int store) const {
    return (space_.uses[space_.stores[store].use].variables & kernel_.reduced) != 0;
  }

  void emitRows() {
    int passes = 0;
    for (const int stage : concatenated(kernel_.stages, kernel_.crossing_stages))
      passes = std::max(passes, levelOf(stage) + 1);
    for (const int store : filter(kernel_.stores, [&](int store) { return runsAlongRow(store); }))
      passes = std::max(passes, passOf(store) + 1);
    if (!fetched_.empty()) takeFetchedRows();
    if (kernel_.staging) {
      prefetches_.inTile(*nest_);
    } else if (kernel_.reduced == 0) {
      prefetches_.inPass(*nest_, 0, 1);
    } else {
      checkRowIndices();
    }
    if (!kernel_.scans.empty()) {
      emitScans();
    } else {
      for (int pass = 0; pass < passes; ++pass) {
        hoistRowValues(pass);
        emitPass(pass, passes);
      }
    }
    const std::vector<Index> once =
        concatenated(nest_->isFirst(Part::Steps, ParallelType::TIDx), nest_->isFirst(Part::Steps, ParallelType::BIDx));
    emitStores(filter(kernel_.stores, [&](int store) { return !runsAlongRow(store); }), nest_->rowPoints(),
               spanned_ & ~kernel_.reduced, once);
  }

  // A CPU's compiler would load and check them again at every step, since a store might have changed them.
  void checkRowIndices() {
    if (builder_.onGpu() || !kernel_.combined.empty()) return;
    for (const Point& row : nest_->rowPoints()) {
      for (const auto& [atom, indirection] : space_.indirections) {
        const Use& index = space_.uses[indirection.use];
        if (index.stages == 0 && (index.variables & kernel_.reduced) == 0) emitter_.at(Index::ofAtom(atom), row);
      }
    }
  }

  // A CPU's compiler would leave a costly function of a row's results inside the loop over that row.
  void hoistRowValues(int pass) {
    if (builder_.onGpu() || pass == 0 || !kernel_.combined.empty()) return;
    for (int id = 0; id < std::ssize(space_.uses); ++id) {
      const Use& use = space_.uses[id];
      const Expr* expr = space_.computationOf(id);
      const bool costly =
          expr != nullptr && expr->is<ElementwiseOp>() && infoOf(expr->as<ElementwiseOp>()->kind).has(kCostly);
      if (!costly || (use.variables & kernel_.reduced) != 0 || space_.passOf(use) != pass ||
          (use.stages & ~stageSetOf(kernel_.stages)) != 0)
        continue;
      for (const Point& row : nest_->rowPoints()) emitter_.rawValueOf(id, row);
    }
  }

  // One answer serves all points of all turns, or a row would be taken from what an earlier one left in its slots.
  bool isFetchable(int use) {
    const Use& load = space_.uses[use];
    const IndexEmitter::Memory memory = emitter_.memoryOf(load.tensor, false);
    return allOf(
        concatenated(nest_->stepPoints(0), nest_->stepPoints(nest_->currentTurn() + 1)),
        [&](const Point& point) { return emitter_.indices().isWholeChunks(memory, emitter_.at(load.offset, point)); });
  }

  void fetchRows(const Index& turn) {
    for (const Point& point : nest_->stepPoints(turn)) {
      for (const int use : fetched_) buffers_.fetch(use, space_.uses[use], point, nest_->slotCount());
    }
    builder_.run("commitCopies()");
    buffers_.seal();
  }

  // A block that takes rows in turn would otherwise leave memory idle while it reduces. Each thread has slots of its
  // own, so no barrier is needed.
  void takeFetchedRows() {
    builder_.run("awaitCopies<0>()");
    for (const Point& point : nest_->stepPoints()) {
      for (const int use : buffers_.sealedUses()) emitter_.rawValueOf(use, point);
    }
    fetchRows(nest_->currentTurn() + 1);
  }

  int levelOf(int stage) const { return kernel_.combined.empty() ? space_.stages[stage].level : 0; }
  int passOf(int store) const { return space_.passOf(space_.uses[space_.stores[store].use]); }

  // All values come before all stores, so that loads overlap and an output may be one of the inputs.
  void emitStores(const std::vector<int>& stores, const std::vector<Point>& points, VariableSet spanned,
                  const std::vector<Index>& conditions) {
    loadAhead(mapped(stores, [&](int store) { return space_.stores[store].use; }), points);
    for (const Point& point : points) {
      for (const int store : stores) emitter_.bitsOf(space_.stores[store].use, point);
    }
    buffers_.flush(nest_->slotCount());
    for (const Point& point : points) {
      for (const int store : stores) {
        const Value bits = emitter_.bitsOf(space_.stores[store].use, point);
        if (kernel_.staging && contains(kernel_.staging->stores, store)) {
          outgoing_.put(store, point, bits, point.guardsOf(kernel_.reduced));
        } else {
          emitter_.store(space_.stores[store], bits, point, spanned, conditions);
        }
      }
    }
    outgoing_.flush(nest_->slotCount());
    outgoing_.seal();
  }

  // A GPU thread issues in order, so its loads must all be on their way before it waits for the first.
  void loadAhead(const std::vector<int>& roots, const std::vector<Point>& points) {
    constexpr size_t kMostLoads = 24;
    if (!builder_.onGpu()) return;
    const std::vector<int> loads = space_.directLoadsOf(roots, buffers_.sealedUses());
    if (loads.size() * points.size() > kMostLoads) return;
    for (const Point& point : points) {
      for (const int use : loads) emitter_.rawValueOf(use, point);
    }
  }

  static const Partials* partialsOf(const std::vector<Partials>& list, int stage) {
    const auto found =
        std::find_if(list.begin(), list.end(), [&](const Partials& partials) { return partials.stage == stage; });
    return found == list.end() ? nullptr : &*found;
  }

  Point withPart(Point point) const {
    point.variables[space_.part_variable] = nest_->indexOf(kernel_.part_axis);
    return point;
  }

  void emitPass(int pass, int passes) {
    const std::vector<int> stages = filter(kernel_.stages, [&](int stage) { return levelOf(stage) == pass; });
    const std::vector<int> crossing =
        filter(kernel_.crossing_stages, [&](int stage) { return levelOf(stage) == pass; });
    const bool lanes_reduce = nest_->has(Part::Steps, ParallelType::Vectorize);
    // A GPU folds a vector at once, which saves registers. A CPU leaves that to the end.
    const bool folds_early = lanes_reduce && builder_.onGpu();
    const std::vector<Point> rows = nest_->rowPoints();
    const int64_t terms = nest_->extentOf(Part::Steps, ParallelType::Unroll);
    const bool long_chain = !builder_.onGpu() && nest_->extentOf(Part::Steps, ParallelType::Serial) * terms > 256;
    const auto reductionOf = [&](size_t i) -> ReductionEmitter& { return reductions_[stages[i % stages.size()]]; };
    std::vector<Value> states;
    std::vector<ReductionEmitter::Carry> carries;
    for (size_t i = 0; i < rows.size() * stages.size(); ++i) {
      const Value identity = reductionOf(i).identity(folds_early ? 1 : emitter_.indices().lanes());
      states.push_back(builder_.declare("state", identity.type, identity.text));
      if (long_chain) carries.push_back(reductionOf(i).startCarry(identity.type.lanes));
    }

    const size_t outside = builder_.depth();
    // Going back the way it came, a pass starts with what is still in the cache.
    nest_->openGuarded(Part::Steps, builder_.onGpu() && pass % 2 == 1);
    prefetches_.inPass(*nest_, pass, passes);
    const std::vector<Point> points = nest_->stepPoints();
    if (kernel_.combined.empty())
      loadAhead(mapped(concatenated(stages, crossing), [&](int stage) { return space_.stages[stage].operands[0]; }),
                points);
    for (const Point& point : points) {
      for (size_t i = 0; i < stages.size(); ++i) {
        ReductionEmitter& reduction = reductions_[stages[i]];
        const Partials* partials = partialsOf(kernel_.combined, stages[i]);
        const Value element = partials != nullptr ? reduction.load(*partials, point, point.guardsOf(spanned_))
                                                  : reduction.ofElement(point, point.guardsOf(kernel_.reduced));
        const Value& state = states[point.row * stages.size() + i];
        builder_.assign(state, reduction.merged(state, element).text);
      }
    }
    for (size_t i = 0; i < carries.size(); ++i) reductionOf(i).carry(carries[i], states[i], terms);
    accumulateCrossing(crossing, points);
    emitStores(filter(kernel_.stores, [&](int store) { return runsAlongRow(store) && passOf(store) == pass; }), points,
               spanned_, {});
    builder_.closeTo(outside);
    buffers_.seal();

    for (size_t i = 0; i < carries.size(); ++i)
      builder_.assign(states[i], reductionOf(i).merged(carries[i].earlier, states[i]).text);
    for (size_t i = 0; i < states.size() && lanes_reduce && !folds_early; ++i)
      states[i] = builder_.declare("total", kir::Type::deduced(), reductionOf(i).folded(states[i]).text);
    combineThreads(stages, states);
    for (size_t i = 0; i < states.size(); ++i) {
      const int stage = stages[i % stages.size()];
      const Point& row = rows[i / stages.size()];
      if (const Partials* partials = partialsOf(kernel_.written, stage)) {
        reductions_[stage].store(states[i], *partials, withPart(row),
                                 concatenated(row.guardsOf(spanned_), nest_->isFirst(Part::Steps, ParallelType::TIDx)));
      } else {
        results_[{space_.stages[stage].expr->output(), row.row}] = reductions_[stage].resultOf(states[i]);
      }
    }
  }

  void emitScans() {
    scans_.emplace(kernel_, *nest_, builder_, emitter_);
    const size_t outside = builder_.depth();
    nest_->has(Part::Steps, ParallelType::TIDx) ? nest_->open(Part::Steps) : nest_->openGuarded(Part::Steps);
    prefetches_.inPass(*nest_, 0, 1);
    const std::vector<Point> points = nest_->stepPoints();
    loadAhead(mapped(kernel_.scans, [&](int stage) { return space_.stages[stage].operands[0]; }), points);
    scans_->advance(points);
    emitStores(filter(kernel_.stores, [&](int store) { return runsAlongRow(store); }), points, spanned_, {});
    builder_.closeTo(outside);
  }

  ReductionEmitter::Team teamOf(Part part) const {
    return {nest_->extentOf(part, ParallelType::TIDx), nest_->threadStrideOf(part)};
  }

  // All states share one barrier.
  void combineThreads(const std::vector<int>& stages, std::vector<Value>& states) {
    if (states.empty()) return;
    const ReductionEmitter::Team team = teamOf(Part::Steps);
    const auto reductionOf = [&](size_t i) -> ReductionEmitter& { return reductions_[stages[i % stages.size()]]; };
    std::vector<Value> slots;
    for (size_t i = 0; i < states.size(); ++i) {
      slots.push_back(reductionOf(i).allocateSlots(states[i], team));
      states[i] = reductionOf(i).publish(states[i], team, slots[i]);
    }
    if (ReductionEmitter::spansWarps(team)) {
      builder_.run("syncBlock()");
      for (size_t i = 0; i < states.size(); ++i) states[i] = reductionOf(i).collect(states[i], team, slots[i]);
      // The next row writes the same slots, unless a barrier of another pass comes first.
      const bool other_passes = anyOf(kernel_.stages, [&](int stage) { return !contains(stages, stage); });
      if (nest_->has(Part::Rows, ParallelType::Serial) && !other_passes) builder_.run("syncBlock()");
    }
    if (kernel_.cluster == 1) return;
    for (size_t i = 0; i < states.size(); ++i) slots[i] = reductionOf(i).publishToCluster(states[i]);
    builder_.run("syncCluster()");
    for (size_t i = 0; i < states.size(); ++i) states[i] = reductionOf(i).collectFromCluster(slots[i], kernel_.cluster);
    const bool last = allOf(kernel_.stages, [&](int stage) { return levelOf(stage) <= levelOf(stages[0]); });
    if (last) builder_.run("arriveInCluster()");
  }

  // A sum across rows is kept in a GPU thread's registers, one state for each of its steps, and on the CPU in memory.

  void startCrossing() {
    if (kernel_.crossing_stages.empty()) return;
    const size_t outside = builder_.depth();
    if (!builder_.onGpu()) nest_->open(Part::Steps);
    for (const Point& point : nest_->stepPoints()) {
      for (const int stage : kernel_.crossing_stages) {
        const Value identity = reductions_[stage].identity(emitter_.indices().lanes());
        if (builder_.onGpu()) {
          crossing_states_[stage].push_back(builder_.declare("across", identity.type, identity.text));
        } else {
          reductions_[stage].store(identity, *partialsOf(kernel_.written, stage), withPart(point),
                                   point.guardsOf(kernel_.reduced));
        }
      }
    }
    builder_.closeTo(outside);
  }

  void accumulateCrossing(const std::vector<int>& stages, const std::vector<Point>& points) {
    for (size_t step = 0; step < points.size(); ++step) {
      for (const int stage : stages) {
        ReductionEmitter& reduction = reductions_[stage];
        const Point point = withPart(points[step]);
        // Steps past the end are never written out, so only rows past the end need masking.
        const Value element = reduction.ofElement(point, point.guardsOf(spanned_ & ~kernel_.reduced));
        if (builder_.onGpu()) {
          builder_.assign(crossing_states_[stage][step], reduction.merged(crossing_states_[stage][step], element).text);
          continue;
        }
        const Partials& partials = *partialsOf(kernel_.written, stage);
        const Value sum =
            reduction.merged(reduction.load(partials, point, point.guardsOf(kernel_.reduced), true), element);
        reduction.store(builder_.declare("across", sum.type, sum.text), partials, point,
                        point.guardsOf(kernel_.reduced));
      }
    }
  }

  void finishCrossing() {
    const ReductionEmitter::Team team = teamOf(Part::Rows);
    for (const auto& [stage, states] : crossing_states_) {
      ReductionEmitter& reduction = reductions_[stage];
      const std::vector<Point> points = nest_->stepPoints();
      const Value slots = reduction.allocateSlots(states[0], team);
      for (size_t step = 0; step < states.size(); ++step) {
        if (step > 0 && ReductionEmitter::spansWarps(team)) builder_.run("syncBlock()");
        const Value published = reduction.publish(states[step], team, slots);
        if (ReductionEmitter::spansWarps(team)) builder_.run("syncBlock()");
        reduction.store(
            reduction.collect(published, team, slots), *partialsOf(kernel_.written, stage), withPart(points[step]),
            concatenated(points[step].guardsOf(kernel_.reduced), nest_->isFirst(Part::Rows, ParallelType::TIDx)));
      }
    }
  }

  const LoopKernel& kernel_;
  const IterationSpace& space_;
  KernelBuilder builder_;
  Emitter emitter_;
  SharedBuffers buffers_;
  // By store rather than by use.
  SharedBuffers outgoing_{builder_, emitter_};
  Prefetches prefetches_{kernel_, builder_, emitter_};
  std::optional<LoopNest> nest_;
  // Those of the prefetched loads that can be.
  std::vector<int> fetched_;
  std::vector<ReductionEmitter> reductions_;
  std::optional<ScanEmitter> scans_;
  // The variables that the loops run through.
  VariableSet spanned_ = 0;
  // By tensor and row.
  std::map<std::pair<const TensorView*, int>, Value> results_;
  std::map<int, std::vector<Value>> crossing_states_;
};

}  // namespace

kir::Kernel lower(const LoopKernel& kernel, Device device) { return LoopLowering(kernel, device).run(); }

}  // namespace braze
