#include "braze/runtime/graph_replay.h"

#include <algorithm>

namespace braze {

int64_t Arena::take(int64_t bytes) {
  bytes = roundUp(std::max<int64_t>(bytes, 1), 256);
  int64_t offset = 0;
  for (auto piece = taken_.begin(); piece != taken_.end() && piece->first < offset + bytes; ++piece)
    offset = piece->second;
  bytes_ = std::max(bytes_, taken_[offset] = offset + bytes);
  return offset;
}

void GraphCache::run(const std::vector<int64_t>& key, Stream stream, const std::function<void(Stream)>& enqueue) {
  const std::shared_ptr<Entry> entry = entries_.find(key);
  if (entry == nullptr) {
    enqueue(stream);
    entries_.insert(key, std::make_shared<Entry>());
    return;
  }
  const std::lock_guard lock(entry->mutex);
  if (!entry->graph) entry->graph.emplace(device_, enqueue);
  entry->graph->launch(stream);
}

}  // namespace braze
