#include "braze/cache/kernel_store.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "braze/base/files.h"
#include "braze/base/hash.h"

namespace braze {
namespace {

namespace fs = std::filesystem;

// Entries are spread over folders named by one hexadecimal digit, so that a save has only a part of them to weigh.
constexpr uintmax_t kShards = 16;

std::string checksumOf(const fs::path& entry, std::string_view binary) {
  return digestOf(entry.filename().string() + digestOf(binary));
}

void evictOldest(const fs::path& shard, uintmax_t capacity) {
  std::error_code error;
  std::vector<std::tuple<fs::file_time_type, uintmax_t, fs::path>> entries;
  for (fs::directory_iterator entry(shard, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    std::error_code gone;
    const uintmax_t bytes = entry->file_size(gone);
    if (!gone) entries.emplace_back(entry->last_write_time(gone), bytes, entry->path());
  }
  std::sort(entries.rbegin(), entries.rend());
  uintmax_t total = 0;
  for (const auto& [time, bytes, path] : entries) {
    total += bytes;
    if (total > capacity) fs::remove(path, error);
  }
}

}  // namespace

KernelStore::KernelStore(const fs::path& folder, uintmax_t capacity) : capacity_(capacity) {
  std::error_code ignored;
  fs::create_directories(folder.parent_path(), ignored);
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status {};
  if (stat(folder.c_str(), &status) == 0 && status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0)
    folder_ = folder;
}

fs::path KernelStore::pathOf(std::string_view key) const {
  const std::string name = digestOf(key);
  return *folder_ / name.substr(0, 1) / name;
}

std::optional<std::string> KernelStore::load(std::string_view key) const {
  if (!folder_) return std::nullopt;
  const fs::path path = pathOf(key);
  const std::string entry = readFile(path).value_or("");
  const size_t header = entry.find('\n');
  if (header == std::string::npos) return std::nullopt;
  std::string binary = entry.substr(header + 1);
  if (entry.substr(0, header) != checksumOf(path, binary)) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return binary;
}

void KernelStore::save(std::string_view key, std::string_view binary) const {
  if (!folder_) return;
  const fs::path path = pathOf(key);
  mkdir(path.parent_path().c_str(), S_IRWXU);
  std::string draft = path.string() + ".XXXXXX";
  const int file = mkstemp(draft.data());
  if (file < 0) return;
  close(file);
  std::error_code ignored;
  if (writeFile(draft, checksumOf(path, binary) + '\n' + std::string(binary))) fs::rename(draft, path, ignored);
  fs::remove(draft, ignored);
  evictOldest(path.parent_path(), capacity_ / kShards);
}

}  // namespace braze
