#include "braze/scheduler/streaming/params.h"

#include "braze/base/containers.h"
#include "braze/base/format.h"
#include "braze/base/shape.h"

namespace braze {

std::string toString(const StreamingParams& params) {
  const std::string tile = format("{}x{} in chunks of {}", params.tile_rows, params.tile_columns, params.chunk);
  return std::visit(
      Overloaded{
          [&](const HopperStreamingParams& hopper) {
            return format("wgmma {}, {} resident, multicast {}, split {}", tile, hopper.resident_blocks,
                          hopper.multicast, hopper.split);
          },
          [&](const CpuStreamingParams&) { return format("packed {}", tile); },
          [&](const RowEpilogueParams& rows) {
            return format("{}, whole rows in {} blocks", toString(MatmulParams{false, rows.matmul}), rows.row_blocks);
          },
          [&](const TiledStreamingParams& tiled) { return format("tiled {}{}", tile, tiled.tf32 ? ", TF32" : ""); }},
      params.loop);
}

int64_t ChainSizes::misalignedBytes() const {
  return (rows.aligned ? 0 : rows.bytes) + (keys.aligned ? 0 : keys.bytes) + (values.aligned ? 0 : values.bytes);
}

double ChainSizes::chunksOf(const StreamingParams& params) const {
  const double all = real(ceilDiv(keys.extent, params.chunk));
  // A band's edge cuts through a tile's first or last chunks.
  return std::min(all,
                  all * band_share + (banded ? real(params.tile_rows + params.chunk) / real(2 * params.chunk) : 0));
}

int64_t ChainSizes::tilesOf(const StreamingParams& params) const {
  return batches * ceilDiv(rows.extent, params.tile_rows) * ceilDiv(values.extent, params.tile_columns);
}

}  // namespace braze
