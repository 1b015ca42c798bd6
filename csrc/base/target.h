#pragma once

#include <functional>

#include "braze/base/device.h"
#include "braze/base/options.h"

namespace braze {

struct Decision;

// All that compiling depends on, besides the fusion and its inputs.
struct Target {
  Options options;
  std::function<DeviceInfo(Device)> describe;
  // Answers a decision (scheduler/decision.h) with the position of a candidate. Without it, the first is taken.
  std::function<size_t(const Decision&)> decide;
  // Whether every op is a segment of its own.
  bool op_by_op = false;
};

}  // namespace braze
