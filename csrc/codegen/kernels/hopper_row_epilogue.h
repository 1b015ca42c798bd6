// An epilogue with reductions along rows that fit one tile, or one tile in each block of a cluster. The sums stay in
// their registers, and a warp passes over them once for each level of reductions and once more for the outputs.
#pragma once

#include "braze/codegen/kernels/hopper_epilogue.h"
#include "braze/codegen/kernels/streaming_states.h"

namespace braze::math {

// Shows one of the reducing passes as a kernel whose epilogue writes nothing, and gives what replaces the sums.
template <typename Kernel, int kPass>
struct ReducingPass : Kernel {
  static constexpr int kStagedOutputs = 0;
  static constexpr int kLoadedWords = kPass == 0 ? Kernel::kFirstPassWords : 0;
  static constexpr bool kReplacesSums = true;

  template <typename... Place>
  static BRAZE_INLINE auto prepare(const typename Kernel::Arguments& args, Context& context, Place... place) {
    return Kernel::reduce(Operand<kPass>{}, args, context, place...);
  }
};

template <typename Kernel, int kColumns>
class HopperRowEpilogue {
  using All = decltype(Kernel::start());
  struct Row {
    All states;
    // What later passes need of the states, computed once.
    float settled[Kernel::kSettled + 1];
  };
  template <typename Pass>
  using Epilogue = HopperEpilogue<Pass, 1, kColumns, Row>;
  using First = Epilogue<ReducingPass<Kernel, 0>>;

 public:
  using Sums = typename First::Sums;
  static constexpr int kAhead = First::kAhead;

  BRAZE_INLINE HopperRowEpilogue(const typename Kernel::Arguments& args, Context& context, WarpStaging& staging,
                                 const WarpPlace& place)
      : args_(args), context_(context), staging_(staging), place_(place) {
    rows_[0].states = rows_[1].states = Kernel::start();
  }

  template <int kChunk>
  BRAZE_INLINE auto prepare() {
    return passOf<ReducingPass<Kernel, 0>>().template prepare<kChunk>();
  }

  template <typename... Prepared>
  BRAZE_INLINE void finish(Sums& sums, const Prepared&... prepared) {
    passOf<ReducingPass<Kernel, 0>>().finish(sums, prepared...);
    forEach(upTo<Kernel::kRowPasses>(), [&](auto pass) {
      if constexpr (pass.kNumber > 0) passOf<ReducingPass<Kernel, pass.kNumber>>().run(sums);
      gather<pass.kNumber>();
      BRAZE_UNROLL
      for (int half = 0; half < 2; ++half) {
        const int row = place_.row + threadNumber() % 32 / 4 + 8 * half;
        Kernel::settle(pass, args_, context_, place_.batch, smaller(row, int(args_.rows) - 1), rows_[half]);
      }
      // Each pass computes its addresses anew, as there are no registers to keep them in.
      asm volatile("" : "+r"(place_.column));
    });
    passOf<Kernel>().run(sums);
  }

 private:
  template <typename Pass>
  BRAZE_INLINE Epilogue<Pass> passOf() {
    return {args_, context_, staging_, place_, rows_};
  }

  // Replaces each state of one pass by merge(reducer, state, the number of its row).
  template <int kPass, typename Merge>
  BRAZE_INLINE void mergeEach(Merge merge) {
    BRAZE_UNROLL
    for (int half = 0; half < 2; ++half) {
      rows_[half].states = mapStates(
          [&](auto reducer, auto tag, auto state) {
            if constexpr (tag.kNumber == kPass) state = merge(reducer, state, half);
            return state;
          },
          rows_[half].states);
    }
  }

  template <int kPass>
  BRAZE_INLINE void gather() {
    mergeEach<kPass>(
        [](auto reducer, auto state, int /*half*/) { return mergeInWarp<decltype(reducer), 1, 4>(state); });
    if constexpr (Kernel::kRowBlocks > 1) gatherInCluster<kPass>();
  }

  // The same warp of each block has the same rows. None can get two exchanges ahead, so two sets of slots do.
  template <int kPass>
  BRAZE_INLINE void gatherInCluster() {
    const uint32 lane = threadNumber() % 32;
    const uint32 place = (threadNumber() / 32 - 4) * 2 + staging_.exchanges % 2;
    uint8* memory = context_.shared + Kernel::kExchangeStart;
    const uint32 barrier = sharedAddressOf(memory) + 8 * place;
    uint32* slots =
        reinterpret_cast<uint32*>(memory + 8 * kExchangeBarriers) + (place * 8 + lane / 4) * 2 * Kernel::kExchangeWords;
    const auto slotOf = [&](auto state, uint32& used) {
      used += sizeof(state) / 4;
      return reinterpret_cast<decltype(state)*>(slots + used) - 1;
    };
    uint32 written = 0;
    mergeEach<kPass>([&](auto /*reducer*/, auto state, int /*half*/) { return *slotOf(state, written) = state; });
    syncWarp();
    releaseToCluster();
    if (lane < Kernel::kRowBlocks) barrierArriveIn(barrier, lane);
    barrierWait(barrier, staging_.exchanges++ / 2 % 2);
    acquireFromCluster();
    uint32 read = 0;
    mergeEach<kPass>([&](auto reducer, auto state, int /*half*/) {
      return collectFromCluster<decltype(reducer), Kernel::kRowBlocks, false>(slotOf(state, read));
    });
  }

  const typename Kernel::Arguments& args_;
  Context& context_;
  WarpStaging& staging_;
  WarpPlace place_;
  Row rows_[2];
};

}  // namespace braze::math
