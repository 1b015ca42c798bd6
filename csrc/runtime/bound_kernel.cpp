#include "braze/runtime/bound_kernel.h"

#include <bit>
#include <cstring>

#include "braze/base/containers.h"
#include "braze/base/format.h"

namespace braze {
namespace {

// CUDA's limit is 4 bytes less.
constexpr size_t kMostWords = 4096;

// Granlund and Montgomery (1994), for dividends below 2^31.
Divisor divisorOf(int64_t value) {
  if (value > INT32_MAX) return {value, 0, 0};
  const auto shift = static_cast<unsigned>(31 + std::bit_width(static_cast<uint64_t>(value - 1)));
  return {value, static_cast<unsigned>(((uint64_t{1} << shift) + value - 1) / value), shift};
}

}  // namespace

BoundKernel::BoundKernel(const KernelLaunch& launch, std::shared_ptr<LoadedKernel> kernel,
                         const std::function<int(const TensorView*)>& slotOf)
    : kernel_(std::move(kernel)), shape_(launch.shape) {
  const auto reserve = [&](size_t bytes) {
    arguments_.resize(arguments_.size() + bytes / 8);
    return arguments_.size() - bytes / 8;
  };
  for (const kir::Kernel& member : launch.members) {
    for (const kir::TensorMapArgument& map : member.tensor_maps) {
      maps_.push_back(
          {{reserve(sizeof(TensorMap)), slotOf(map.tensor)}, map.offset * TensorMapShape::kElementBytes, map.shape});
    }
    for (const kir::Argument& argument : member.arguments) {
      std::visit(Overloaded{[&](const kir::Argument::Pointer& pointer) {
                              addresses_.push_back({reserve(8), slotOf(pointer.tensor)});
                            },
                            [&](const kir::Argument::HostValue& value) {
                              host_values_.push_back({{reserve(8), slotOf(value.tensor)}, value.tensor->dtype()});
                            },
                            [&](const kir::Argument::Number& number) {
                              number.value.store(&arguments_.emplace_back(), number.dtype);
                            },
                            [&](const kir::Argument::Divisor& given) {
                              const Divisor divisor = divisorOf(given.value);
                              const size_t position = reserve(sizeof(divisor));
                              std::memcpy(&arguments_[position], &divisor, sizeof(divisor));
                            }},
                 argument.source);
    }
  }
  uint64_t end = 0;
  for (size_t i = 0; i < launch.members.size() && launch.members.size() > 1; ++i)
    arguments_.push_back(end += launch.members[i].launch.blocks);
  BRAZE_CHECK(arguments_.size() < kMostWords, "{} needs {} bytes of arguments; the limit is 32764", launch.name,
              8 * arguments_.size());
}

void BoundKernel::run(std::span<void* const> addresses, Stream stream) const {
  alignas(TensorMap) uint64_t arguments[kMostWords];
  std::memcpy(arguments, arguments_.data(), 8 * arguments_.size());
  for (const auto& [position, slot] : addresses_) arguments[position] = reinterpret_cast<uintptr_t>(addresses[slot]);
  for (const HostValue& value : host_values_)
    Scalar::load(addresses[value.slot], value.dtype).store(&arguments[value.position], computeType(value.dtype));
  for (const Map& map : maps_) {
    kernel_->encodeTensorMap(reinterpret_cast<TensorMap*>(&arguments[map.position]),
                             static_cast<char*>(addresses[map.slot]) + map.offset_bytes, map.shape);
  }
  kernel_->launch(shape_, arguments, stream);
}

}  // namespace braze
