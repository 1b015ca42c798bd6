#pragma once

#include <list>
#include <memory>
#include <unordered_map>

#include "braze/base/locks.h"

namespace braze {

// A bounded map that several threads may use. When it is full, the entry that was used longest ago goes.
template <typename Key, typename Value, typename Hash = std::hash<Key>>
class LruCache {
 public:
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  std::shared_ptr<Value> find(const Key& key) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(key);
    if (found == entries_.end()) return nullptr;
    ages_.splice(ages_.begin(), ages_, found->second.age);
    return found->second.value;
  }

  // Returns the entry, which is an earlier writer's if there was one.
  std::shared_ptr<Value> insert(const Key& key, std::shared_ptr<Value> value) {
    const std::lock_guard lock(mutex_);
    const auto [entry, is_new] = entries_.try_emplace(key, Entry{std::move(value), {}});
    if (is_new) entry->second.age = ages_.insert(ages_.begin(), &entry->first);
    if (entries_.size() > capacity_) {
      entries_.erase(entries_.find(*ages_.back()));
      ages_.pop_back();
    }
    return entry->second.value;
  }

  size_t size() const {
    const std::lock_guard lock(mutex_);
    return entries_.size();
  }

 private:
  struct Entry {
    std::shared_ptr<Value> value;
    typename std::list<const Key*>::iterator age;
  };

  size_t capacity_;
  mutable Mutex mutex_;
  std::unordered_map<Key, Entry, Hash> entries_;
  std::list<const Key*> ages_;
};

}  // namespace braze
