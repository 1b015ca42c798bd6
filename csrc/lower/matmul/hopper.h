// The tensor maps and the epilogue of a kernel that runs on TMA and wgmma.
#pragma once

#include "braze/lower/matmul/lowering.h"

namespace braze {

class HopperLowering : public MatmulLowering {
 public:
  using MatmulLowering::MatmulLowering;

  // Maps are numbered in the order in which they are added. A box has this many lines, of positions or of K.
  void addOperandMaps(const MatmulKernel::Side& side, int64_t positions, int64_t depth);
  // Adds the outputs' maps, and the epilogue.
  void addOutputs(int64_t tile_columns);
  // Comes after the last map.
  void addBatchCoordinates();

 private:
  void addTensorMap(kir::TensorMapArgument map, Index batch_offset);
  bool hasRows(const Store& output) const;
  Index batchOffsetOf(const Store& output) const;
  std::optional<int64_t> pitchForTma(const Store& output) const;
  void addOutputMap(const Store& output);
  void addRowStart(const Store& output, size_t number);
  int64_t wordsOf(const Use& load) const;
  void addEpilogue(const std::vector<Store>& staged, const std::vector<Store>& direct);

  // For each tensor map, its coordinate along the third axis.
  std::vector<Index> batch_coordinates_;
};

}  // namespace braze
