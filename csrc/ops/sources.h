// Tensors that are made from nothing. Without a device, one lives where the fusion runs.
#pragma once

#include "braze/ops/operand.h"

namespace braze {

TensorView* full(const Extents& shape, const Operand& value, DataType dtype, std::optional<Device> device = {});

// start, start + step, ...
TensorView* iota(const Extent& length, const Operand& start = 0, const Operand& step = 1,
                 DataType dtype = DataType::Int, std::optional<Device> device = {});

// Random values are a function of a seed, a stream and the element's position, whatever the schedule.
struct RandomSource {
  // An Int scalar or 0-D tensor. If null, the seed that is drawn for each call, with a stream that no other op has.
  TensorView* seed = nullptr;
  // normal() also uses the next stream.
  uint32_t stream = 0;
  std::optional<Device> device;
};

// Floats in [0, 1), multiples of 2^-24.
TensorView* rand(const Extents& shape, const RandomSource& source = {});
// The same with a tensor's shape. Without a seed in `source`, positions count in its declared order in memory, where
// neighbours share their work.
TensorView* randLike(TensorView* tensor, const RandomSource& source = {});
// In [low, high).
TensorView* uniform(const Extents& shape, const Operand& low, const Operand& high, DataType dtype,
                    const RandomSource& source = {});
TensorView* normal(const Extents& shape, const Operand& mean, const Operand& deviation, DataType dtype,
                   const RandomSource& source = {});
// Bools that are true with each element's probability.
TensorView* bernoulli(TensorView* probability, const RandomSource& source = {});

}  // namespace braze
