// How a segment touches memory, which is what orders and vectorises its loops.
#pragma once

#include "braze/scheduler/registry.h"

namespace braze {

struct Access {
  const TensorView* tensor;
  Index offset;
  int use;
  bool is_store;
  // As if each point of the use's variables touched its own element.
  int64_t bytes;
};

class Accesses {
 public:
  explicit Accesses(const Problem& problem);
  // In the order of the largest store, whatever the loads.
  static Accesses ledByStores(const Problem& problem);

  const IterationSpace& space() const { return space_; }

  // Those that run through all variables, less any that is tiny beside the largest. The first decides the loop order:
  // the largest store, or a reduction's largest load where that is too large to be read across its rows.
  const std::vector<Access>& streams() const { return streams_; }

  // The variable along which an access is contiguous, or -1.
  int innermostOf(const Access& access) const;
  int innermost() const { return order_.empty() ? -1 : order_.back(); }
  // The streams that are contiguous along another variable than the first stream, for at least `shortest` elements.
  // Along a shorter axis, neighbouring lanes still share their cache lines.
  std::vector<Access> transposed(int64_t shortest = 16) const;
  // Whether an access across its rows costs less than a transpose in another launch.
  bool isSmall(const Access& access) const;
  // How many accesses go lane by lane in vectors along the innermost variable.
  int64_t countScattered() const;

  // Outermost first.
  std::vector<int> ordered(VariableSet variables) const;
  // The last of `variables` that every access walks as one axis.
  std::vector<int> innerRun(const std::vector<int>& variables) const;
  // The variables, outermost first and none of them `taken`, along which an access walks some hundreds of elements
  // without a gap.
  std::vector<int> contiguousRun(const Access& access, const std::vector<int>& taken) const;
  // The most lanes, up to `lanes`, at a multiple of which every run along `variables` starts.
  int64_t alignedLanes(const Access& access, const std::vector<int>& variables, int64_t lanes) const;

  // How many elements a thread or a SIMD register takes at once.
  int64_t lanes() const;
  // The bytes that one point loads.
  int64_t loadedBytesPerPoint() const;

  // The variables as an axis that counts vectors, and the lanes of a vector. With `may_skew`, a GPU's vectors start
  // where the largest store is aligned. Add the domain's other roots after this.
  LoopDomain::Halves vectorize(LoopDomain& domain, VariableSet variables, int64_t lanes, bool may_skew = true) const;
  // The variables as one axis.
  LoopDomain::Axis flatten(LoopDomain& domain, const std::vector<int>& variables) const;

 private:
  void orderBy(bool stores);
  bool walksAsOne(const Index& offset, int outer, int inner) const;

  const IterationSpace& space_;
  const DeviceInfo& device_;
  std::vector<Access> all_;
  std::vector<Access> streams_;
  std::vector<int> order_;
};

}  // namespace braze
