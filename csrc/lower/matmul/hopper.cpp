#include "braze/lower/matmul/hopper.h"

#include <numeric>

#include "braze/analysis/operand_matrix.h"
#include "braze/base/containers.h"

namespace braze {

// A tensor map's third axis serves all batch axes: its stride is their strides' greatest common divisor.
void HopperLowering::addTensorMap(kir::TensorMapArgument map, Index batch_offset) {
  int64_t stride = 0;
  for (const Index::Term& term : batch_offset.terms) stride = std::gcd(stride, term.coefficient);
  for (Index::Term& term : batch_offset.terms) term.coefficient /= stride;
  map.shape.sizes[2] = space.indices.rangeOf(batch_offset).high + 1;
  BRAZE_CHECK(map.shape.sizes[2] <= INT32_MAX, "matmul: the batches of {} span {} strides; expected at most {}",
              map.tensor, map.shape.sizes[2], INT32_MAX);
  map.shape.strides[1] = stride != 0 ? stride : map.shape.strides[0];
  builder.kernel().tensor_maps.push_back(map);
  batch_coordinates_.push_back(std::move(batch_offset));
}

// A map for each class of rows, which starts at the 16-byte boundary before its first.
void HopperLowering::addRowMaps(const kir::TensorMapArgument& map, const Index& batch_offset) {
  for (int64_t row = 0; row < row_classes_; ++row) {
    kir::TensorMapArgument own = map;
    own.offset += row * map.shape.strides[0];
    const int64_t skew = (map.tensor->storage.misalignment / TensorMapShape::kElementBytes + own.offset) % 8;
    if (row == 0 && row_classes_ > 1 && !map.written) {
      size("first_skew", skew);
      size("skew_step", map.shape.strides[0] % 8);
    }
    own.offset -= skew;
    own.shape.sizes[0] += skew;
    own.shape.sizes[1] = ceilDiv(map.shape.sizes[1] - row, row_classes_);
    own.shape.strides[0] *= row_classes_;
    addTensorMap(own, batch_offset);
  }
}

void HopperLowering::addOperandMaps(const MatmulKernel::Side& side, int64_t positions, int64_t depth) {
  const int64_t free = space.extentOf(side.variables);
  const int64_t k = space.extentOf(summedOf(side));
  for (const MatmulKernel::Operand& operand : side.operands) {
    const auto [base, start, k_major, pitch, batch_offset] =
        operandMatrixOf(space, operand.use, side.variables, summedOf(side)).value();
    const TensorMapShape shape{
        {k_major ? k : free, k_major ? free : k}, {pitch}, static_cast<int>(k_major ? positions : depth)};
    if (&side == &kernel.rows) {
      addRowMaps({base, start, shape, false}, batch_offset);
    } else {
      addTensorMap({base, start, shape, false}, batch_offset);
    }
  }
}

// Whether an output is whole rows of 16-bit values.
bool HopperLowering::hasRows(const Store& output) const {
  return is16BitFloat(output.tensor->dtype()) && space.uses[output.use].variables == outputVariables() &&
         space.mergedStrideOf(output.offset, kernel.columns.variables) == 1;
}

Index HopperLowering::batchOffsetOf(const Store& output) const {
  Index offset = output.offset;
  std::erase_if(offset.terms, [&](const Index::Term& term) { return !contains(kernel.batch_variables, term.atom); });
  return offset;
}

std::optional<int64_t> HopperLowering::pitchForTma(const Store& output) const {
  const int64_t columns = space.extentOf(kernel.columns.variables);
  const std::optional<int64_t> pitch =
      kernel.rows.variables.empty() ? columns : space.mergedStrideOf(output.offset, kernel.rows.variables);
  const bool linear = allOf(output.offset.terms, [&](const Index::Term& term) {
    return term.atom < space.part_variable && term.coefficient > 0;
  });
  const bool aligned = pitch && *pitch % 8 == 0 && columns % 8 == 0 && batchOffsetOf(output).isMultipleOf(8) &&
                       output.tensor->storage.misalignment == 0;
  return linear && aligned && output.offset.constant == 0 ? pitch : std::nullopt;
}

void HopperLowering::addOutputMap(const Store& output) {
  const TensorMapShape shape{{space.extentOf(kernel.columns.variables), space.extentOf(kernel.rows.variables)},
                             {pitchForTma(output).value()},
                             16};
  addRowMaps({output.tensor, 0, shape, true}, batchOffsetOf(output));
}

void HopperLowering::addRowStart(const Store& output, size_t number) {
  builder.openFunction("rowStart", format("Operand<{}>, const Arguments& args, Index batch, Index row", number));
  const Point point = pointAt({{kernel.batch_variables, "batch"}, {kernel.rows.variables, "row"}});
  const kir::Value offset = emitter.indices().valueOf(emitter.at(output.offset, point));
  builder.addReturn(format("{} + {}", builder.pointerTo(output.tensor, true), offset));
  builder.closeTo(0);
}

void HopperLowering::addBatchCoordinates() {
  builder.openFunction("batchCoordinates", "const Arguments& args, Index batch");
  const Point point = pointAt({{kernel.batch_variables, "batch"}});
  const auto values = mapped(batch_coordinates_,
                             [&](const Index& index) { return emitter.indices().valueOf(emitter.at(index, point)); });
  builder.addReturn(format("listOf<int>({})", join(values)));
  builder.closeTo(0);
}

int64_t HopperLowering::wordsOf(const std::vector<int>& loads) const {
  int64_t words = 0;
  for (const int id : loads) {
    const Use& load = space.uses[id];
    const auto varies = [&](const MatmulKernel::Side& side) {
      return (load.variables & variableSetOf(side.variables)) != 0;
    };
    const int64_t bytes = sizeOf(load.tensor->dtype());
    if (!load.tensor->isScalar())
      words += (varies(kernel.rows) ? 2 : 1) * (varies(kernel.columns) ? 8 * (bytes == 1 ? 2 : bytes / 2) : 1);
  }
  return words;
}

void HopperLowering::addEpilogue(const std::vector<Store>& staged, const std::vector<Store>& direct) {
  const Epilogue epilogue = openEpilogue(direct);
  constant("kLoadedWords", wordsOf(epilogue.loads));
  const auto pairs =
      mapped(staged, [&](const Store& output) { return builder.splat(emitter.bitsOf(output.use, epilogue.point), 2); });
  builder.addReturn(format("listOf<Vec<bits16, 2>>({})", join(pairs)));
  builder.closeTo(0);
}

void HopperLowering::addOutputs(int64_t tile_columns, bool may_stage) {
  std::vector<Store> staged;
  std::vector<Store> direct;
  for (const Store& output : stores) (may_stage && hasRows(output) ? staged : direct).push_back(output);
  const bool by_tma = allOf(staged, [&](const Store& output) { return pitchForTma(output).has_value(); });
  for (size_t i = 0; i < staged.size(); ++i) by_tma ? addOutputMap(staged[i]) : addRowStart(staged[i], i);
  constant("kRowClasses", row_classes_);
  constant("kStagedOutputs", std::ssize(staged));
  constant("kStoresByTma", by_tma ? 1 : 0);
  addEpilogue(staged, direct);
  // An epilogue that touches no memory by itself need not be compiled both ways.
  const bool has_addresses = anyOf(builder.kernel().arguments, [](const kir::Argument& argument) {
    return std::holds_alternative<kir::Argument::Pointer>(argument.source);
  });
  constant("kWholeTiles", has_addresses && space.extentOf(kernel.columns.variables) % tile_columns == 0 ? 1 : 0);
}

// For the epilogue's loads that are as large as its outputs and run along their rows.
void HopperLowering::addPrefetch() {
  const std::vector<Use> loads = filter(space.uses, [&](const Use& use) {
    return row_classes_ == 1 && use.kind == Use::Kind::Load && (use.variables & space.stages[0].reduced) == 0 &&
           use.conditions.empty() && space.indices.variablesOf(use.offset) == outputVariables() &&
           !kernel.rows.variables.empty() && space.mergedStrideOf(use.offset, kernel.columns.variables) == 1;
  });
  constant("kPrefetches", loads.empty() ? 0 : 1);
  builder.openFunction("prefetch", "const Arguments& args, Index batch, Index row, Index column, int count");
  const Point point = pointAt(
      {{kernel.batch_variables, "batch"}, {kernel.rows.variables, "row"}, {kernel.columns.variables, "column"}});
  for (const Use& load : loads) {
    const kir::Value offset = emitter.indices().valueOf(emitter.at(load.offset, point));
    builder.run(format("prefetchRun({} + {}, count)", builder.pointerTo(load.tensor, false), offset));
  }
  builder.closeTo(0);
}

kir::Kernel HopperLowering::finishMatmul(const HopperParams& params, int row_passes, int64_t row_blocks) {
  row_classes_ = params.skewed ? 8 : 1;

  builder.kernel().launch = {params.blocks, static_cast<int>(128 * (1 + params.consumers)),
                             static_cast<int>(params.multicast * params.split_k * row_blocks), params.shared_bytes};
  builder.kernel().resident_blocks = static_cast<int>(params.resident_blocks);
  // Blocks that share their columns each load half of the boxes, or half of each where their number is odd.
  const int64_t boxes = ceilDiv(params.tile_columns, 64) * std::ssize(kernel.columns.operands);
  const int64_t box_lines = std::min<int64_t>(params.tile_columns, boxes % params.multicast == 0 ? 64 : 32);
  addOperandMaps(kernel.rows, 64, 64);
  addOperandMaps(kernel.columns, box_lines, box_lines);
  addOutputs(params.tile_columns, params.tile_columns >= 64);
  addBatchCoordinates();
  addPrefetch();

  constant("kHalf", kernel.operand_type == DataType::Half ? 1 : 0);
  constant("kRowsAlongK", kernel.rows.operands[0].k_major ? 1 : 0);
  constant("kColumnsAlongK", kernel.columns.operands[0].k_major ? 1 : 0);
  constant("kTileRows", params.tile_rows);
  constant("kTileColumns", params.tile_columns);
  constant("kPingPong", params.ping_pong ? 1 : 0);
  constant("kBoxLines", box_lines);
  constant("kHalfTail", params.half_tail ? 1 : 0);
  constant("kMulticast", params.multicast);
  constant("kSplitK", params.split_k);
  constant("kPartsInMemory", kernel.params.parts > 1 ? 1 : 0);
  constant("kStages", params.stages);
  constant("kConsumers", params.consumers);
  constant("kResidentBlocks", params.resident_blocks);
  constant("kRowPasses", row_passes);
  constant("kRowBlocks", row_blocks);
  return std::move(builder.kernel());
}

kir::Kernel lowerMatmul(const MatmulKernel& kernel, const HopperParams& params, Device device) {
  return HopperLowering(kernel, device, "hopperMatmul").finishMatmul(params, 0, 1);
}

}  // namespace braze
