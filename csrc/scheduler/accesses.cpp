#include "braze/scheduler/accesses.h"

#include "braze/base/containers.h"

namespace braze {
namespace {

// In elements from a 16-byte boundary, where a run along `variables` starts.
Index startOf(const Access& access, const std::vector<int>& variables) {
  Index start = access.offset + access.tensor->storage.misalignment / sizeOf(access.tensor->dtype());
  std::erase_if(start.terms, [&](const Index::Term& term) { return contains(variables, term.atom); });
  return start;
}

}  // namespace

Accesses::Accesses(const Problem& problem) : space_(problem.space()), device_(problem.device) {
  const IterationSpace& space = space_;
  const auto add = [&](int use, const Index& offset, bool is_store) {
    const TensorView* tensor = space.uses[use].tensor;
    all_.push_back(
        {tensor, offset, use, is_store, space.extentOf(space.indices.variablesOf(offset)) * sizeOf(tensor->dtype())});
  };
  for (const Store& store : space.stores) add(store.use, store.offset, true);
  for (int use = 0; use < std::ssize(space.uses); ++use) {
    if (space.uses[use].kind == Use::Kind::Load) add(use, space.uses[use].offset, false);
  }
  // A tensor that is read over and over through a remainder comes from the cache.
  streams_ = filter(all_, [&](const Access& access) {
    const VariableSet missing = space.variables & ~space.indices.variablesOf(access.offset);
    return missing == 0 && (access.tensor->bytes() * 8 >= access.bytes || !space.indirections.empty());
  });
  orderBy(true);
  const auto isCostly = [&](const Access& access) { return !isSmall(access); };
  if (!space.stages.empty() && anyOf(transposed(4), isCostly)) orderBy(false);
}

Accesses Accesses::ledByStores(const Problem& problem) {
  Accesses accesses(problem);
  accesses.orderBy(true);
  return accesses;
}

void Accesses::orderBy(bool stores) {
  std::stable_sort(streams_.begin(), streams_.end(), [&](const Access& a, const Access& b) {
    return std::pair(a.is_store == stores, a.bytes) > std::pair(b.is_store == stores, b.bytes);
  });
  order_ = space_.variablesIn(space_.variables);
  if (streams_.empty()) return;
  const Strides strides = mapped(order_, [&](int variable) { return space_.strideOf(streams_[0].offset, variable); });
  order_ = pick(order_, memoryOrder(space_.shapeOf(order_), strides));
}

bool Accesses::isSmall(const Access& access) const {
  // A GPU's second-level cache serves all multiprocessors at once.
  const bool gathered_on_gpu = device_.isCuda() && !access.is_store;
  return access.bytes <= int64_t{gathered_on_gpu ? 8 * device_.processors : 64} << 10;
}

int64_t Accesses::countScattered() const {
  if (order_.empty()) return 0;
  const int64_t cpu_lanes = device_.isCuda() ? 1 : lanes();
  return std::ranges::count_if(all_, [&](const Access& access) {
    const int64_t step = access.offset.coefficientOf(innermost());
    const Index rest = access.offset - Index::ofAtom(innermost()) * step;
    const bool spaced = !access.is_store && isSpaced(step, cpu_lanes);
    return (std::abs(step) > 1 && !spaced) || (space_.indices.variablesOf(rest) & variableBit(innermost())) != 0;
  });
}

int Accesses::innermostOf(const Access& access) const {
  for (auto variable = order_.rbegin(); variable != order_.rend(); ++variable) {
    if (std::abs(space_.strideOf(access.offset, *variable)) == 1) return *variable;
  }
  return -1;
}

std::vector<Access> Accesses::transposed(int64_t shortest) const {
  return filter(streams_, [&](const Access& access) {
    const int inner = innermostOf(access);
    return inner >= 0 && inner != innermost() && std::abs(space_.strideOf(access.offset, innermost())) >= shortest;
  });
}

std::vector<int> Accesses::ordered(VariableSet variables) const {
  return filter(order_, [&](int variable) { return (variables & variableBit(variable)) != 0; });
}

bool Accesses::walksAsOne(const Index& offset, int outer, int inner) const {
  const VariableSet both = variableBit(outer) | variableBit(inner);
  const bool linear = allOf(offset.terms, [&](const Index::Term& term) {
    return term.atom == outer || term.atom == inner || (space_.indices.atom(term.atom).variables & both) == 0;
  });
  return linear && offset.coefficientOf(outer) == offset.coefficientOf(inner) * space_.extents[inner];
}

std::vector<int> Accesses::innerRun(const std::vector<int>& variables) const {
  auto first = variables.end();
  for (; first != variables.begin(); --first) {
    if (first == variables.end()) continue;
    const auto joined = [&](const Index& offset) { return walksAsOne(offset, first[-1], *first); };
    const bool in_memory = allOf(all_, [&](const Access& access) { return joined(access.offset); });
    if (!in_memory || !allOf(space_.uses, [&](const Use& use) { return allOf(use.conditions, joined); })) break;
  }
  return {first, variables.end()};
}

std::vector<int> Accesses::contiguousRun(const Access& access, const std::vector<int>& taken) const {
  constexpr int64_t kLongEnough = 512;
  std::vector<int> run;
  for (int64_t stride = 1; stride < kLongEnough;) {
    const std::vector<int> next = filter(space_.variablesIn(space_.variables), [&](int variable) {
      return !contains(taken, variable) && space_.strideOf(access.offset, variable) == stride;
    });
    if (next.empty()) break;
    run.insert(run.begin(), next[0]);
    stride *= space_.extents[next[0]];
  }
  return run;
}

int64_t Accesses::alignedLanes(const Access& access, const std::vector<int>& variables, int64_t lanes) const {
  const Index start = startOf(access, variables);
  while (!start.isMultipleOf(lanes)) lanes /= 2;
  return lanes;
}

int64_t Accesses::lanes() const {
  if (!device_.isCuda()) {
    // A vector that is wider than a register would be compared and selected lane by lane.
    const bool wide =
        anyOf(space_.uses,
              [](const Use& use) {
                return use.variables != 0 && sizeOf(use.tensor->dtype()) == 8 && isFloating(use.tensor->dtype());
              }) ||
        anyOf(streams_, [&](const Access& access) {
          // An index is narrowed as soon as it is checked.
          const bool is_index = !access.is_store && anyOf(space_.indirections, [&](const auto& entry) {
            return entry.second.use == access.use;
          });
          return sizeOf(access.tensor->dtype()) == 8 && !is_index;
        });
    return device_.vector_bytes / (wide ? 8 : 4);
  }
  int64_t narrowest = streams_.empty() ? 4 : 8;
  int64_t widest = 1;
  for (const Access& access : streams_) {
    narrowest = std::min(narrowest, sizeOf(access.tensor->dtype()));
    widest = std::max(widest, sizeOf(access.tensor->dtype()));
  }
  return std::min({int64_t{8}, device_.vector_bytes / narrowest, 2 * device_.vector_bytes / widest});
}

int64_t Accesses::loadedBytesPerPoint() const {
  int64_t bytes = 0;
  for (const Access& access : streams_) bytes += access.is_store ? 0 : sizeOf(access.tensor->dtype());
  return std::max<int64_t>(bytes, 1);
}

LoopDomain::Axis Accesses::flatten(LoopDomain& domain, const std::vector<int>& variables) const {
  return domain.merge(mapped(variables, [&](int variable) { return domain.root(variable, space_.extents[variable]); }));
}

LoopDomain::Halves Accesses::vectorize(LoopDomain& domain, VariableSet variables, int64_t lanes, bool may_skew) const {
  std::vector<int> outer = ordered(variables);
  std::vector<int> run = innerRun(outer);
  const int64_t length = space_.extentOf(run);
  // A short run would leave most lanes idle, so vectors go across runs, and what is not contiguous goes lane by lane.
  // In a GPU's pointwise kernel that also beats storing both ends of each run in pieces, up to far longer ones.
  const int64_t least_vectors = space_.stages.empty() && space_.indirections.empty() ? 12 : 3;
  if (length % lanes != 0 && length < (device_.isCuda() ? least_vectors * lanes : lanes * 3 / 4)) run = outer;
  outer.resize(outer.size() - run.size());
  LoopDomain::Axis axis = flatten(domain, run);

  const auto store =
      std::find_if(streams_.begin(), streams_.end(), [](const Access& access) { return access.is_store; });
  if (may_skew && device_.isCuda() && lanes > 1 && length >= 3 * lanes && !streams_.empty()) {
    const Access& guide = store != streams_.end() ? *store : streams_[0];
    Index origin = startOf(guide, run);
    const bool contiguous = guide.offset.coefficientOf(run.back()) == 1;
    const bool plain =
        allOf(origin.terms, [&](const Index::Term& term) { return term.atom < std::ssize(space_.extents); });
    if (contiguous && plain && !origin.isMultipleOf(lanes)) axis = domain.skew(axis, std::move(origin), lanes);
  }
  const auto [vectors, lane] = domain.split(axis, lanes);
  if (outer.empty()) return {vectors, lane};
  return {domain.merge({flatten(domain, outer), vectors}), lane};
}

}  // namespace braze
