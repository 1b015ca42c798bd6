// Remembers decisions in memory, in the user's file, on disk and in Redis. None is ever dropped or replaced.
#pragma once

#include <functional>

#include "braze/base/locks.h"
#include "braze/cache/decision_file.h"
#include "braze/cache/redis_store.h"

namespace braze {

struct DecisionSettings {
  enum class Mode : uint8_t { Open, Cached, Frozen };

  // From BRAZE_DECISIONS_MODE and BRAZE_DECISIONS.
  static DecisionSettings fromEnvironment();
  // Adds the folder under BRAZE_CACHE_DIR, and BRAZE_REMOTE_CACHE.
  DecisionSettings withSharedStores() const;

  Mode mode = Mode::Open;
  // An empty one is not used.
  std::filesystem::path file;
  std::filesystem::path folder;
  std::string remote;

  auto operator<=>(const DecisionSettings&) const = default;
};

// Several threads may use it.
class DecisionCache {
 public:
  // Empty if it cannot tell. Nothing is recorded then.
  using Decide = std::function<std::optional<std::string>()>;
  // Throws if a value cannot be used. `source` names the store that it came from.
  using Check = std::function<void(const std::string& value, const std::string& source)>;

  // Reads the file.
  explicit DecisionCache(DecisionSettings settings);

  // The process's one cache with these settings. It is saved at exit.
  static std::shared_ptr<DecisionCache> shared(const DecisionSettings& settings);
  static void saveShared();

  // The recorded value, or else what `decide` gives, unless another process recorded its own first. A value is checked
  // before it goes from one store to another.
  std::optional<std::string> record(const std::string& key, const Decide& decide, const Check& check);

  // Merges into the file the decisions that it did not have.
  void save();

 private:
  struct Entry {
    std::string value;
    std::string source;
  };

  std::optional<Entry> findInMemory(const std::string& key);
  std::optional<Entry> findOrAddInStores(const std::string& key, const Decide& decide, const Check& check) const;

  DecisionSettings settings_;
  std::optional<RedisStore> remote_;
  Mutex mutex_;
  std::map<std::string, Entry> entries_;
  Decisions unsaved_;
};

}  // namespace braze
