#include "braze/cache/decision_cache.h"

#include <cstdio>
#include <cstdlib>
#include <iostream>

#include "braze/base/files.h"
#include "braze/base/format.h"
#include "braze/base/hash.h"

namespace braze {
namespace {

using Mode = DecisionSettings::Mode;

struct SharedCaches {
  Mutex mutex;
  std::map<DecisionSettings, std::shared_ptr<DecisionCache>> caches;
};

void saveAtExit() {
  try {
    DecisionCache::saveShared();
  } catch (const std::exception& error) {
    std::cout.flush();
    std::cerr << "braze: " << error.what() << std::endl;
    std::fflush(nullptr);
    // The only way left to tell a script that the file lacks what was tuned.
    std::_Exit(EXIT_FAILURE);
  }
}

SharedCaches& sharedCaches() {
  return processWide([] {
    const auto no_fork = delayForks();
    std::atexit(saveAtExit);
    return SharedCaches();
  });
}

}  // namespace

DecisionSettings DecisionSettings::fromEnvironment() {
  DecisionSettings settings;
  const std::string mode = lowerCase(environmentValue("BRAZE_DECISIONS_MODE"));
  BRAZE_CHECK(mode.empty() || mode == "cached" || mode == "frozen",
              "BRAZE_DECISIONS_MODE is '{}'; expected cached, frozen or nothing", mode);
  if (!mode.empty()) settings.mode = mode == "cached" ? Mode::Cached : Mode::Frozen;
  // The program may change its folder before it exits.
  if (const std::filesystem::path file = environmentPath("BRAZE_DECISIONS"); !file.empty())
    settings.file = std::filesystem::absolute(file);
  BRAZE_CHECK(settings.mode != Mode::Frozen || !settings.file.empty(),
              "BRAZE_DECISIONS_MODE is frozen, but BRAZE_DECISIONS names no file");
  return settings;
}

DecisionSettings DecisionSettings::withSharedStores() const {
  if (mode == Mode::Frozen) return *this;
  return {mode, file, cacheFolder("decisions"), environmentValue("BRAZE_REMOTE_CACHE")};
}

DecisionCache::DecisionCache(DecisionSettings settings) : settings_(std::move(settings)) {
  if (!settings_.remote.empty()) remote_.emplace(settings_.remote);
  if (settings_.file.empty()) return;
  for (const auto& [key, value] : readDecisionFile(settings_.file)) entries_[key] = {value, settings_.file};
}

std::shared_ptr<DecisionCache> DecisionCache::shared(const DecisionSettings& settings) {
  const std::lock_guard lock(sharedCaches().mutex);
  auto& caches = sharedCaches().caches;
  if (!caches.contains(settings)) caches.emplace(settings, std::make_shared<DecisionCache>(settings));
  return caches.at(settings);
}

void DecisionCache::saveShared() {
  const std::lock_guard lock(sharedCaches().mutex);
  std::exception_ptr failure;
  for (const auto& [settings, cache] : sharedCaches().caches) {
    try {
      cache->save();
    } catch (const Error&) {
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

std::optional<DecisionCache::Entry> DecisionCache::findInMemory(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(key);
  return found != entries_.end() ? std::optional(found->second) : std::nullopt;
}

// The store that most processes share has the last word: Redis if there is one, and else the disk.
std::optional<DecisionCache::Entry> DecisionCache::findOrAddInStores(const std::string& key, const Decide& decide,
                                                                     const Check& check) const {
  const std::filesystem::path path = settings_.folder.empty() ? "" : settings_.folder / (digestOf(key) + ".json");
  const auto checked = [&](std::string value, std::string source) {
    check(value, source);
    return Entry{std::move(value), std::move(source)};
  };
  const auto ownValue = [&]() -> std::optional<std::string> {
    const Decisions on_disk = path.empty() ? Decisions() : readDecisionFile(path);
    if (on_disk.contains(key)) return checked(on_disk.at(key), path).value;
    return settings_.mode == Mode::Open ? decide() : std::nullopt;
  };

  std::optional<std::string> value = remote_ ? remote_->find(key) : std::nullopt;
  if (!value) {
    value = ownValue();
    if (!value) return std::nullopt;
    if (remote_) value = remote_->propose(key, *value);
  }
  const Entry entry = checked(*value, remote_ ? remote_->name() : "memory");
  if (path.empty()) return entry;
  std::string on_disk;
  try {
    on_disk = proposeToDecisionFile(path, key, entry.value);
  } catch (const Error& error) {
    // If Redis has it, a read-only disk costs only the copy.
    BRAZE_CHECK(remote_, "{}. Processes agree on decisions through that folder; set BRAZE_CACHE_DIR to a writable one",
                error.what());
  }
  return remote_ ? entry : checked(on_disk, path);
}

std::optional<std::string> DecisionCache::record(const std::string& key, const Decide& decide, const Check& check) {
  std::optional<Entry> entry = findInMemory(key);
  if (!entry && (entry = findOrAddInStores(key, decide, check))) {
    const std::lock_guard lock(mutex_);
    const auto [first, is_new] = entries_.try_emplace(key, *entry);
    if (is_new) unsaved_[key] = entry->value;
    entry = first->second;
  }
  if (entry) {
    check(entry->value, entry->source);
    return entry->value;
  }
  BRAZE_CHECK(settings_.mode != Mode::Frozen,
              "the decision '{}' is not in {}, and BRAZE_DECISIONS_MODE is frozen; run once with autotune and no mode",
              key, settings_.file.string());
  BRAZE_CHECK(
      settings_.mode != Mode::Cached,
      "the decision '{}' is in no store, and BRAZE_DECISIONS_MODE is cached; run once with autotune and no mode", key);
  return std::nullopt;
}

void DecisionCache::save() {
  const std::lock_guard lock(mutex_);
  if (settings_.file.empty() || unsaved_.empty()) return;
  mergeIntoDecisionFile(settings_.file, unsaved_);
  unsaved_.clear();
}

}  // namespace braze
