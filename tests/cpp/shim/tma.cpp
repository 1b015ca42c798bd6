#include "shim/tma.h"

#include <algorithm>
#include <cstring>

#include "braze/base/containers.h"

namespace braze::shim {
namespace {

constexpr int kRowBytes = 128;
constexpr int kChunkBytes = 16;
constexpr int64_t kChunkValues = kChunkBytes / TensorMapShape::kElementBytes;

}  // namespace

void encodeTensorMap(TensorMap* map, void* data, const TensorMapShape& shape) {
  const auto isSize = [](int64_t size) { return size > 0 && size <= int64_t{1} << 32; };
  const auto isStride = [](int64_t stride) { return stride >= 0 && stride % kChunkValues == 0 && stride >> 39 == 0; };
  BRAZE_ASSERT(
      reinterpret_cast<uintptr_t>(data) % kChunkBytes == 0 && allOf(shape.sizes, isSize) &&
          allOf(shape.strides, isStride) && shape.box_rows > 0 && shape.box_rows <= 256,
      "no tensor map has the sizes [{}], the strides [{}] and boxes of {} rows, {} bytes past a multiple of 16",
      join(shape.sizes), join(shape.strides), shape.box_rows, reinterpret_cast<uintptr_t>(data) % kChunkBytes);
  const Box::Map own{static_cast<unsigned char*>(data), shape};
  std::memcpy(map->opaque, &own, sizeof(own));
}

Box::Box(const BoxPlace& place, uint32_t address) : place_(place), address_(address) {
  std::memcpy(&map_, place.map, sizeof(map_));
  BRAZE_ASSERT(place.inner % kChunkValues == 0 && address % kRowBytes == 0,
               "a TMA box starts at value {} of its rows and at address {}; expected multiples of {} and {}",
               place.inner, address, kChunkValues, kRowBytes);
}

uint32_t Box::bytes() const { return map_.shape.box_rows * kRowBytes; }

template <typename Visit>
void Box::forEachChunk(SharedMemory& shared, Visit visit) const {
  const auto& [sizes, strides, rows] = map_.shape;
  for (uint32_t offset = 0; offset < bytes(); offset += kChunkBytes) {
    const int64_t inner = place_.inner + offset % kRowBytes / TensorMapShape::kElementBytes;
    const int64_t outer = place_.outer + int64_t{offset / kRowBytes};
    const bool inside = inner >= 0 && inner < sizes[0] && outer >= 0 && outer < sizes[1] && place_.batch >= 0 &&
                        place_.batch < sizes[2];
    const int64_t first = inside ? inner + outer * strides[0] + place_.batch * strides[1] : 0;
    visit(shared.swizzledChunk(address_ + offset, "TMA"), map_.data + first * TensorMapShape::kElementBytes,
          inside ? std::min(kChunkValues, sizes[0] - inner) * TensorMapShape::kElementBytes : 0);
  }
}

void Box::spoil(SharedMemory& shared) const {
  std::memset(shared.at(address_, bytes(), kRowBytes, "TMA"), kUnwritten, bytes());
}

void Box::load(SharedMemory& shared) const {
  forEachChunk(shared, [](unsigned char* chunk, const unsigned char* global, size_t count) {
    std::memcpy(std::memset(chunk, 0, kChunkBytes), global, count);
  });
}

void Box::store(SharedMemory& shared) const {
  forEachChunk(shared, [](const unsigned char* chunk, unsigned char* global, size_t count) {
    std::memcpy(global, chunk, count);
  });
}

}  // namespace braze::shim
