// A CPU's own prefetcher stops at every page, cannot follow a tile, and idles while a kernel goes over a
// row that is already in the cache. So generated loops ask for the memory of a later point. On a GPU this emits
// nothing.
#pragma once

#include "braze/lower/loop_nest.h"

namespace braze {

class Prefetches {
 public:
  Prefetches(const LoopKernel& kernel, KernelBuilder& builder, Emitter& emitter);

  // For the body of one of a kernel's `passes` over a row.
  void inPass(LoopNest& nest, int pass, int passes);
  // For the body of the loops that copy a tile, or of those that work on it.
  void inTile(LoopNest& nest);

 private:
  struct Stream {
    TensorView* tensor;
    Index offset;
    bool written;
  };

  void addIfStream(Stream stream);
  Index distance(int64_t steps);

  // The points need not exist.
  void emitAt(const std::vector<Point>& points);

  const LoopKernel& kernel_;
  const IterationSpace& space_;
  KernelBuilder& builder_;
  Emitter& emitter_;
  std::vector<Stream> streams_;
};

}  // namespace braze
