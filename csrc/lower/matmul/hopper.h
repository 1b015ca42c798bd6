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
  void addOutputs(int64_t tile_columns, bool may_stage);
  // Comes after the last map.
  void addBatchCoordinates();
  // Does all that for hopperMatmul().
  kir::Kernel finishMatmul(const HopperParams& params, int row_passes, int64_t row_blocks);

  // The registers that a thread needs to hold these loads for 16 rows and 64 columns.
  int64_t wordsOf(const std::vector<int>& loads) const;

 private:
  void addTensorMap(kir::TensorMapArgument map, Index batch_offset);
  void addRowMaps(const kir::TensorMapArgument& map, const Index& batch_offset);
  bool hasRows(const Store& output) const;
  Index batchOffsetOf(const Store& output) const;
  std::optional<int64_t> pitchForTma(const Store& output) const;
  void addOutputMap(const Store& output);
  void addRowStart(const Store& output, size_t number);

  void addPrefetch();
  void addEpilogue(const std::vector<Store>& staged, const std::vector<Store>& direct);

  // 8 if the rows are read in place despite a misaligned pitch.
  int64_t row_classes_ = 1;
  // For each tensor map, its coordinate along the third axis.
  std::vector<Index> batch_coordinates_;
};

}  // namespace braze
