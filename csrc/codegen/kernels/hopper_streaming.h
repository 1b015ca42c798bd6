// A chain of matmuls for sm_90a. A producer warpgroup feeds rings through the copy engine. Each consumer warpgroup
// keeps 64 rows, and folds one chunk's product while the tensor cores add the chunk before it to the outer product.
#pragma once

#include "braze/codegen/kernels/hopper_streaming_tiles.h"

namespace braze::math {

// One thread feeds each ring.
template <typename Kernel>
BRAZE_INLINE void produce(const typename Kernel::Arguments& args, const StreamingTiles<Kernel>& tiles,
                          StreamingRings<Kernel> rings, int warp) {
  using Rings = StreamingRings<Kernel>;
  constexpr int kChunk = Kernel::kChunk;
  constexpr int kFirstKeyMap = sizeof(args.maps) / sizeof(TensorMap) - Kernel::kInner;
  awaitPreviousKernel();
  tiles.forEachTile([&](const auto& tile) {
    if (tile.span.first >= tile.span.end) return;
    const auto batches = Kernel::batchCoordinates(args, tile.batch);
    const auto loadRows = [&](uint32 to, uint32 barrier, int k) {
      Rings::Rows::template load<StreamingTiles<Kernel>::kRows, 1>(to, args.maps[0], tile.row, k, batches.items[0],
                                                                   barrier, 0);
    };
    if (warp == 0) {
      BRAZE_ROLLED
      for (int chunk = tile.span.first; chunk < tile.span.end; ++chunk) {
        BRAZE_ROLLED
        for (int k = 0; k < (Rings::kResident ? 1 : int(args.depth)); k += Kernel::kDepth) {
          rings.keys.fill([&](uint32 to, uint32 barrier) {
            if constexpr (!Rings::kResident) loadRows(to + Rings::Keys::kBytes, barrier, k);
            BRAZE_UNROLL
            for (int map = kFirstKeyMap; map < kFirstKeyMap + Kernel::kInner; ++map) {
              Rings::Keys::template load<kChunk, Kernel::kMulticast>(
                  Rings::Keys::lineAt(to, (map - kFirstKeyMap) * kChunk), args.maps[map], chunk * kChunk, k,
                  batches.items[map], barrier, tiles.rank());
            }
          });
        }
      }
    } else if (Rings::kResident && warp == 1) {
      rings.rows.fill([&](uint32 to, uint32 barrier) { loadRows(to, barrier, 0); });
    } else if (Kernel::kOuter && warp == 2) {
      BRAZE_ROLLED
      for (int chunk = tile.span.first; chunk < tile.span.end; ++chunk) {
        rings.values.fill([&](uint32 to, uint32 barrier) {
          Rings::Values::template load<Kernel::kTileColumns, Kernel::kMulticast>(
              to, args.maps[1], tile.column, chunk * kChunk, batches.items[1], barrier, tiles.rank());
        });
      }
    }
  });
}

template <typename Kernel>
class StreamingConsumer {
  using Rings = StreamingRings<Kernel>;
  using Fold = WarpFold<Kernel>;
  using Products = typename Fold::Products;
  using Sums = float[Kernel::kOuter ? Kernel::kTileColumns / 2 : 1];
  using Weights = uint32[Kernel::kChunk / 4];

 public:
  BRAZE_INLINE StreamingConsumer(const typename Kernel::Arguments& args, Context& context, Rings rings, int warp,
                                 int rank)
      : args_(args),
        context_(context),
        rings_(rings),
        staging_{context.shared + Rings::kStagingStart + warp * 2 * kStagingBuffer},
        warp_(warp),
        rank_(rank) {}

  BRAZE_INLINE void run(const StreamingTiles<Kernel>& tiles) {
    if (warp_ / 4 == Kernel::kConsumers - 1) passTurn();
    tiles.forEachTile([&](const auto& tile) {
      const int row = tile.row + 16 * warp_;
      Fold fold(args_, context_, tile.batch, row, tile.column == 0);
      Sums sums[1] = {};
      if (tile.span.first < tile.span.end) stream(tile.span, fold, sums[0]);
      fold.gather();
      if constexpr (Kernel::kSplit > 1) {
        if (!joinParts(fold, sums[0])) return;
      }
      fold.writeRows();
      if constexpr (Kernel::kOuter) {
        HopperEpilogue<Kernel, 1, Kernel::kTileColumns, typename Fold::Row>(args_, context_, staging_,
                                                                            {tile.batch, row, tile.column}, fold.rows)
            .run(sums);
      }
    });
    if constexpr (Kernel::kOuter) awaitStoreReads<0>();
  }

 private:
  // Named barriers. Each consumer has its own turn barrier.
  static constexpr int kJoinBarrier = 1;
  static constexpr int kTurnBarrier = 2;

  // Consumers start their products in turn, so that one folds while the tensor cores work for another. A softmax is
  // long enough to drift apart by itself. A turn held over several steps would wait for buffers that the others hold.
  static constexpr bool kTakesTurns = Kernel::kConsumers > 1 && Rings::kResident && !Kernel::kSoftmax;

  BRAZE_INLINE void takeTurn() const {
    if constexpr (kTakesTurns) namedSync(kTurnBarrier + warp_ / 4, 256);
  }
  BRAZE_INLINE void passTurn() const {
    if constexpr (kTakesTurns) namedArrive(kTurnBarrier + (warp_ / 4 + 1) % Kernel::kConsumers, 256);
  }

  // Leaves the last step running, on the keys' current buffer.
  BRAZE_INLINE void startInner(Products& products) {
    const auto step = [&](int k) {
      const uint32 rows = Rings::Rows::lineAt(
          Rings::kResident ? rings_.rows.buffer() : rings_.keys.buffer() + Rings::Keys::kBytes, warp_ / 4 * 64);
      barrierWait(rings_.keys.full(), rings_.keys.parity);
      wgmmaFence();
      BRAZE_UNROLL
      for (int i = 0; i < Kernel::kDepth / 16; ++i) {
        wgmma<Kernel::kHalf, Kernel::kRowsAlongK, Kernel::kKeysAlongK>(
            products, Rings::Rows::descriptorAt(rows, i), Rings::Keys::descriptorAt(rings_.keys.buffer(), i), k | i);
      }
      wgmmaCommit();
    };
    step(0);
    if constexpr (!Rings::kResident) {
      BRAZE_ROLLED
      for (int k = Kernel::kDepth; k < int(args_.depth); k += Kernel::kDepth) {
        const uint32 previous = rings_.keys.empty();
        rings_.keys.next();
        step(k);
        wgmmaWait<1>();
        releaseBuffer<Kernel::kMulticast>(previous);
      }
    }
  }

  BRAZE_INLINE void startOuter(const Fold& fold, const Weights& weights, Sums& sums) {
    fold.rescale(sums);
    barrierWait(rings_.values.full(), rings_.values.parity);
    pin(sums);
    wgmmaFence();
    BRAZE_UNROLL
    for (int i = 0; i < Kernel::kChunk / 16; ++i) {
      wgmma<Kernel::kHalf, Kernel::kColumnsAlongK>(sums, weights + 4 * i,
                                                   Rings::Values::descriptorAt(rings_.values.buffer(), i));
    }
    wgmmaCommit();
  }

  template <typename Ring>
  static BRAZE_INLINE void finishWith(Ring& ring) {
    releaseBuffer<Kernel::kMulticast>(ring.empty());
    ring.next();
  }

  BRAZE_INLINE void finishOuter(Sums& sums) {
    wgmmaWait<0>();
    pin(sums);
    finishWith(rings_.values);
  }

  // With kFollows, the weights of the chunk before go into the outer product meanwhile.
  template <bool kFollows>
  BRAZE_INLINE void takeChunk(const Span& span, int chunk, Fold& fold, Weights& weights, Sums& sums) {
    Products products;
    takeTurn();
    startInner(products);
    if constexpr (kFollows) startOuter(fold, weights, sums);
    passTurn();
    fold.add(span, chunk, products, [&] {
      wgmmaWait<kFollows ? 1 : 0>();
      pin(products);
      finishWith(rings_.keys);
      if (Rings::kResident && chunk + 1 == span.end) releaseBuffer<1>(rings_.rows.empty());
    });
    if constexpr (kFollows) {
      // This wait is always over. Its branch keeps the assembler from moving the next one above the fold.
      pin<Kernel::kChunk / 2>(products);
      barrierWait(rings_.idle, 1);
      finishOuter(sums);
      pin<Kernel::kChunk / 2>(products);
    }
    BRAZE_UNROLL
    for (int i = 0; Kernel::kOuter && i < Kernel::kChunk / 4; ++i)
      weights[i] = (Kernel::kHalf ? packHalves : packBFloat16s)(products[2 * i], products[2 * i + 1]);
  }

  BRAZE_INLINE void stream(const Span& span, Fold& fold, Sums& sums) {
    if constexpr (Rings::kResident) barrierWait(rings_.rows.full(), rings_.rows.parity);
    Weights weights;
    if constexpr (Kernel::kOuter) takeChunk<false>(span, span.first, fold, weights, sums);
    BRAZE_ROLLED
    for (int chunk = span.first + Kernel::kOuter; chunk < span.end; ++chunk)
      takeChunk<Kernel::kOuter>(span, chunk, fold, weights, sums);
    if constexpr (Kernel::kOuter) {
      startOuter(fold, weights, sums);
      finishOuter(sums);
    }
    if constexpr (Rings::kResident) rings_.rows.next();
  }

  // The blocks of a cluster each hold a part of the streamed axis. They leave their states and sums in the idle rings,
  // and each warp's rows are merged, in the order of that axis, by one block. Returns whether that is this block.
  BRAZE_INLINE bool joinParts(Fold& fold, Sums& sums) const {
    constexpr int kThreads = 128 * Kernel::kConsumers;
    constexpr int kQuads = sizeof(Sums) / 16;
    using Row = typename Fold::Row;
    const int thread = threadNumber() - 128;
    float4* own_sums = reinterpret_cast<float4*>(context_.shared) + thread;
    Row* own_rows = reinterpret_cast<Row*>(context_.shared + 16 * kQuads * kThreads) + thread / 4 * 2;
    namedSync(kJoinBarrier, kThreads);
    BRAZE_UNROLL
    for (int i = 0; i < kQuads; ++i)
      own_sums[i * kThreads] = {sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]};
    if (thread % 4 == 0) own_rows[0] = fold.rows[0], own_rows[1] = fold.rows[1];
    syncCluster();
    if (warp_ % Kernel::kSplit != rank_) return false;

    float factors[Kernel::kSplit][2];
    BRAZE_UNROLL
    for (int half = 0; half < 2; ++half) {
      Row parts[Kernel::kSplit];
      float maximum = -infinity();
      BRAZE_UNROLL
      for (int rank = 0; rank < Kernel::kSplit; ++rank) {
        parts[rank] = inBlock(own_rows, rank)[half];
        maximum = greater(maximum, parts[rank].maximum);
      }
      BRAZE_UNROLL
      for (int rank = 0; rank < Kernel::kSplit; ++rank) {
        factors[rank][half] = Kernel::kSoftmax ? fold.raiseMaximum(parts[rank], maximum) : 1;
        fold.rows[half] = {maximum, rank == 0 ? parts[0].states : merged(fold.rows[half].states, parts[rank].states)};
      }
    }
    BRAZE_UNROLL
    for (int i = 0; i < kQuads; ++i) {
      BRAZE_UNROLL
      for (int rank = 0; rank < Kernel::kSplit; ++rank) {
        const float4 quad = inBlock(own_sums, rank)[i * kThreads];
        const float part[] = {quad.x, quad.y, quad.z, quad.w};
        BRAZE_UNROLL
        for (int j = 0; j < 4; ++j)
          sums[4 * i + j] = fma(part[j], factors[rank][j / 2], rank == 0 ? 0 : sums[4 * i + j]);
      }
    }
    return true;
  }

  const typename Kernel::Arguments& args_;
  Context& context_;
  Rings rings_;
  WarpStaging staging_;
  int warp_;
  int rank_;
};

template <typename Kernel>
BRAZE_INLINE void hopperStreaming(const typename Kernel::Arguments& args, Context& context, int64 block) {
  constexpr int kConsumers = Kernel::kConsumers;
  constexpr bool kShares = kConsumers * Kernel::kResidentBlocks > 1;
  const StreamingTiles<Kernel> tiles(args, uint32(block));
  const StreamingRings<Kernel> rings(sharedAddressOf(context.shared));
  const uint32 thread = threadNumber();
  rings.rows.initialize(thread, kConsumers);
  rings.keys.initialize(thread, kConsumers * Kernel::kMulticast);
  rings.values.initialize(thread, kConsumers * Kernel::kMulticast);
  if (thread == 0) barrierInit(rings.idle, 1);
  const int warp = startBlock<Kernel::kMulticast>(args.maps);
  if (warp < 4) {
    if constexpr (kShares) shrinkRegisters<kConsumers == 3 ? 32 : 40>();
    if (thread % 32 == 0 && warp < 3) produce(args, tiles, rings, warp);
    syncWarp();
    if constexpr (Kernel::kSplit > 1) syncCluster();
  } else {
    if constexpr (kShares) growRegisters<kConsumers == 3 ? 160 : kConsumers == 2 ? 232 : 216>();
    awaitPreviousKernel();
    StreamingConsumer<Kernel>(args, context, rings, warp - 4, tiles.rank()).run(tiles);
  }
  endBlock<StreamingTiles<Kernel>::kCluster>();
}

}  // namespace braze::math
