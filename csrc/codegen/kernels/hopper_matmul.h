// The matmul for sm_90a: a persistent block with one producer warpgroup, which feeds a ring of stages through the copy
// engine, and one or two consumer warpgroups, which multiply with wgmma and run the epilogue.
#pragma once

#include "braze/codegen/kernels/hopper_tiles.h"

namespace braze::math {

// Calls copy(Operand<the blocks that share it>, its offset in a stage, its map and its three coordinates) for each box
// that this block loads in one step of a tile.
template <int kColumns, typename Kernel, typename Tile, typename Copy>
BRAZE_INLINE void forEachBox(const typename Kernel::Arguments& args, const Tile& tile, int step, int rank, Copy copy) {
  constexpr int kRowBoxes = HopperRing<Kernel>::kRowBoxes;
  constexpr int kLines = Kernel::kBoxLines;
  constexpr int kColumnBoxes = kColumns / kLines;
  const auto batches = Kernel::batchCoordinates(args, tile.batch);
  int k = 64 * (tile.first_step + step);
  BRAZE_UNROLL
  for (int box = 0; box < Kernel::kRowOperands * kRowBoxes; ++box) {
    const int map = box / kRowBoxes * Kernel::kRowClasses;
    const int row = tile.row + 64 * (box % kRowBoxes);
    copy(Operand<1>{}, box * kBoxBytes, args.maps[map + tile.row_class], Kernel::kRowsAlongK ? k : row,
         Kernel::kRowsAlongK ? row : k, batches.items[map]);
  }
  k -= tile.skew;
  BRAZE_UNROLL
  for (int box = 0; box < Kernel::kColumnOperands * kColumnBoxes; ++box) {
    if (Kernel::kMulticast > 1 && box % Kernel::kMulticast != rank) continue;
    const int map = Kernel::kRowOperands * Kernel::kRowClasses + box / kColumnBoxes;
    const int line = box % kColumnBoxes * kLines;
    copy(Operand<Kernel::kMulticast>{}, HopperRing<Kernel>::kRowBytes + box * kLines * 128, args.maps[map],
         Kernel::kColumnsAlongK ? k : tile.column + line / 64 * 64,
         Kernel::kColumnsAlongK ? tile.column + line : k + line % 64, batches.items[map]);
  }
}

// One thread of each warp fills every fourth stage. A stage's thread sees each of its phases, as a wait for a parity
// requires.
template <typename Kernel>
BRAZE_INLINE void produce(const typename Kernel::Arguments& args, const HopperTiles<Kernel>& tiles,
                          HopperRing<Kernel> ring, uint32 warp) {
  // The memory would be idle from one kernel's last load to the next one's first. Where both fit a multiprocessor, the
  // first admits the second only near its end, and that prefetches its first steps.
  constexpr bool kOverlaps = Kernel::kResidentBlocks > 1;
  if constexpr (kOverlaps) {
    tiles.forEachTile([&](const auto& tile, auto columns) {
      if (int(warp) >= tile.steps) return;
      forEachBox<columns.kNumber, Kernel>(
          args, tile, warp, tiles.rank(),
          [](auto /*blocks*/, int /*offset*/, const TensorMap& map, auto... place) { tmaPrefetch(map, place...); });
    });
  }
  awaitPreviousKernel(!kOverlaps);

  tiles.forEachTile([&](const auto& tile, auto columns) {
    BRAZE_ROLLED
    for (int step = 0; step < tile.steps; ++step, ring.next()) {
      if (ring.stage % 4 != warp) continue;
      barrierWait(ring.empty(), ring.parity ^ 1);
      barrierExpect(ring.full(), ring.kRowBytes + columns.kNumber * Kernel::kColumnOperands * 128);
      forEachBox<columns.kNumber, Kernel>(args, tile, step, tiles.rank(),
                                          [&](auto blocks, int offset, const TensorMap& map, auto... place) {
                                            tmaLoad<blocks.kNumber>(ring.rows() + offset, map, place..., ring.full());
                                          });
    }
    // The epilogue reads in small pieces, of which too few are on their way at once to hide the memory's latency.
    if constexpr (Kernel::kPrefetches) {
      const int count = smaller(columns.kNumber, int(args.columns) - tile.column);
      BRAZE_ROLLED
      for (int row = tile.row + warp; row < smaller(tile.row + Kernel::kTileRows, int(args.rows)) && count > 0;
           row += 4)
        Kernel::prefetch(args, tile.batch, row, tile.column, count);
    }
  });
  if (kOverlaps) admitNextKernel();
}

template <typename Kernel>
class HopperConsumer {
 public:
  static constexpr int kConsumersPerTile = Kernel::kPingPong ? 1 : 2;
  // In one thread's registers.
  static constexpr int kSums = Kernel::kTileRows * Kernel::kRowOperands * Kernel::kTileColumns *
                               Kernel::kColumnOperands / (128 * kConsumersPerTile);

  BRAZE_INLINE HopperConsumer(const typename Kernel::Arguments& args, Context& context, HopperRing<Kernel> ring,
                              int warp, int rank)
      : args_(args),
        context_(context),
        ring_(ring),
        staging_{context.shared + ring.kStagingStart + warp * 2 * kStagingBuffer},
        warp_(warp),
        rank_(rank) {}

  BRAZE_INLINE void run(const HopperTiles<Kernel>& tiles) {
    const int consumer = warp_ / 4;

    if (kTakesTurns && consumer == 1) namedArrive(kTurnBarrier, 256);

    tiles.forEachTile([&](const auto& tile, auto columns) {
      if (kTakesTurns && turn_ % 2 != consumer) {
        ring_.skip(tile.steps);
      } else {
        if (kTakesTurns) namedSync(kTurnBarrier + consumer, 256);
        auto epilogue = epilogueOf<columns.kNumber>(
            {tile.batch, tile.row + 64 * firstSlab() + 16 * (warp_ % 4), tile.column, tile.row_class});
        if (tile.skew > 0) clearEarlyValues(tile.skew);
        typename decltype(epilogue)::Sums sums;
        // Otherwise the assembler keeps the last tile's sums alive beside what the passes replace them with.
        BRAZE_UNROLL
        for (float& sum : sums[0]) {
          if constexpr (Kernel::kRowPasses > 0) sum = 0;
        }
        step_ = 0;
        runTile(epilogue, sums, tile.steps);
      }
      ++turn_;
    });
    if (Kernel::kStagedOutputs > 0) awaitStoreReads<0>();
  }

 private:
  // A slab is 64 rows: what one wgmma covers. Several operands on the column side share one wide wgmma.
  static constexpr int kSlabs = Kernel::kTileRows / (64 * kConsumersPerTile);
  static constexpr bool kTakesTurns = Kernel::kPingPong && Kernel::kConsumers == 2;
  // Named barriers. Each consumer has its own turn barrier.
  static constexpr int kTurnBarrier = 1;
  static constexpr int kJoinBarrier = 3;
  static constexpr int kClearBarrier = 4;

  BRAZE_INLINE int firstSlab() const { return Kernel::kPingPong ? 0 : warp_ / 4 * kSlabs; }

  template <int kColumns>
  BRAZE_INLINE auto epilogueOf(const WarpPlace& place) {
    if constexpr (Kernel::kRowPasses > 0) {
      return HopperRowEpilogue<Kernel, kColumns>(args_, context_, staging_, place);
    } else {
      return HopperEpilogue<Kernel, kSlabs, kColumns>(args_, context_, staging_, place);
    }
  }

  BRAZE_INLINE void releasePrevious() const { releaseBuffer<Kernel::kMulticast>(previous_empty_); }

  // A skewed row starts with values of the one before it. They meet zeros, but 0 * inf must not leak in.
  BRAZE_INLINE void clearEarlyValues(int skew) const {
    const uint32 thread = threadNumber() % 128;
    barrierWait(ring_.full(), ring_.parity);
    BRAZE_UNROLL
    for (uint32 row = thread; row < 64 * kSlabs; row += 128) {
      uint8* line = context_.shared + (ring_.rows() - ring_.start) + firstSlab() * kBoxBytes + row * 128;
      BRAZE_ROLLED
      for (int i = 0; i < skew; ++i) reinterpret_cast<bits16*>(line + row % 8 * 16)[i] = 0;
    }
    fenceAsyncProxy();
    namedSync(kClearBarrier + warp_ / 4, 128);
  }

  // Leaves the last step running.
  template <typename Sums>
  BRAZE_INLINE void multiplyUpTo(Sums& sums, int end) {
    BRAZE_ROLLED
    for (; step_ < end; ++step_, ring_.next()) {
      barrierWait(ring_.full(), ring_.parity);
      wgmmaFence();
      BRAZE_UNROLL
      for (int k = 0; k < 4; ++k) {
        BRAZE_UNROLL
        for (int i = 0; i < Kernel::kRowOperands * kSlabs; ++i) {
          const uint32 rows = ring_.rows() + (i / kSlabs * ring_.kRowBoxes + firstSlab() + i % kSlabs) * kBoxBytes;
          wgmma<Kernel::kHalf, Kernel::kRowsAlongK, Kernel::kColumnsAlongK>(
              sums[i], descriptorOf<Kernel::kRowsAlongK>(rows, k),
              descriptorOf<Kernel::kColumnsAlongK>(ring_.columns(), k), step_ | k);
        }
      }
      wgmmaCommit();
      wgmmaWait<1>();
      if (step_ > 0) releasePrevious();
      previous_empty_ = ring_.empty();
    }
  }

  // The epilogue's loads are started between the first steps, a chunk at a time, and so run under the main loop.
  template <typename Epilogue, typename... Prepared>
  BRAZE_INLINE void runTile(Epilogue& epilogue, typename Epilogue::Sums& sums, int steps, const Prepared&... prepared) {
    constexpr int kChunk = sizeof...(Prepared);
    if constexpr (kChunk < Epilogue::kAhead) {
      if (Kernel::kLoadedWords > 0) multiplyUpTo(sums, smaller(steps, step_ + 1));
      runTile(epilogue, sums, steps, prepared..., epilogue.template prepare<kChunk>());
    } else {
      multiplyUpTo(sums, steps);
      if (kTakesTurns) namedArrive(kTurnBarrier + 1 - warp_ / 4, 256);
      wgmmaWait<0>();
      releasePrevious();
      BRAZE_UNROLL
      for (auto& slab : sums) pin(slab);
      if constexpr (Kernel::kSplitK > 1) {
        if (!joinParts(sums)) return;
      }
      epilogue.finish(sums, prepared...);
    }
  }

  // The blocks of a cluster each hold a part of K. They leave their sums in the idle ring, and each warp's rows are
  // added up, in the order of K, by one block. Returns whether that is this block.
  template <int kAllSlabs, int kCount>
  BRAZE_INLINE bool joinParts(float (&sums)[kAllSlabs][kCount]) const {
    constexpr int kThreads = 128 * kConsumersPerTile;
    constexpr int kQuads = kAllSlabs * kCount / 4;
    const auto quadOf = [&](int i) { return sums[i / (kCount / 4)] + i % (kCount / 4) * 4; };
    float4* own = reinterpret_cast<float4*>(context_.shared) + (threadNumber() - 128);
    namedSync(kJoinBarrier, kThreads);
    BRAZE_UNROLL
    for (int i = 0; i < kQuads; ++i) own[i * kThreads] = {quadOf(i)[0], quadOf(i)[1], quadOf(i)[2], quadOf(i)[3]};
    syncCluster();
    if (warp_ % Kernel::kSplitK != rank_) return false;
    BRAZE_UNROLL
    for (int i = 0; i < kQuads; ++i) {
      float4 total = inBlock(own, 0)[i * kThreads];
      BRAZE_UNROLL
      for (int rank = 1; rank < Kernel::kSplitK; ++rank) {
        const float4 part = inBlock(own, rank)[i * kThreads];
        total = {total.x + part.x, total.y + part.y, total.z + part.z, total.w + part.w};
      }
      quadOf(i)[0] = total.x, quadOf(i)[1] = total.y, quadOf(i)[2] = total.z, quadOf(i)[3] = total.w;
    }
    return true;
  }

  const typename Kernel::Arguments& args_;
  Context& context_;
  HopperRing<Kernel> ring_;
  WarpStaging staging_;
  int warp_;
  int rank_;
  int turn_ = 0;
  int step_ = 0;
  uint32 previous_empty_ = 0;
};

template <typename Kernel>
BRAZE_INLINE void hopperMatmul(const typename Kernel::Arguments& args, Context& context, int64 block) {
  const HopperTiles<Kernel> tiles(args, int(block));
  const HopperRing<Kernel> ring{{}, sharedAddressOf(context.shared)};
  const uint32 thread = threadNumber();
  if (thread < Kernel::kStages) {
    const HopperRing<Kernel> own{{thread}, ring.start};
    barrierInit(own.full(), 1);
    barrierInit(own.empty(), Kernel::kMulticast * HopperConsumer<Kernel>::kConsumersPerTile);
  }

  if constexpr (Kernel::kRowBlocks > 1) {
    if (thread < kExchangeBarriers) barrierInit(ring.start + Kernel::kExchangeStart + 8 * thread, Kernel::kRowBlocks);
  }
  constexpr bool kCrowded = HopperConsumer<Kernel>::kSums > 128;
  constexpr bool kShares = Kernel::kConsumers * Kernel::kResidentBlocks > 1;
  const int warp = startBlock<Kernel::kMulticast * Kernel::kRowBlocks>(args.maps);
  if (warp < 4) {
    if constexpr (kShares) shrinkRegisters<kCrowded ? 24 : 40>();
    if (thread % 32 == 0) produce(args, tiles, ring, warp);
    syncWarp();
    if constexpr (Kernel::kSplitK > 1) syncCluster();
  } else {
    if constexpr (kShares) growRegisters<Kernel::kConsumers == 1 ? 216 : kCrowded ? 240 : 232>();
    awaitPreviousKernel(false);
    HopperConsumer<Kernel>(args, context, ring, warp - 4, tiles.rank()).run(tiles);
  }
  endBlock<HopperTiles<Kernel>::kCluster * Kernel::kRowBlocks>();
}

}  // namespace braze::math
