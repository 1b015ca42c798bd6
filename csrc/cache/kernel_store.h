#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace braze {

// Compiled kernels on disk. It never throws: whatever goes wrong costs only the caching.
class KernelStore {
 public:
  static constexpr uintmax_t kDefaultCapacity = uintmax_t{1} << 30;

  // The store holds code that will be loaded, so it stays empty unless `folder` is this user's and closed to others.
  explicit KernelStore(const std::filesystem::path& folder, uintmax_t capacity = kDefaultCapacity);

  // A damaged entry counts as missing.
  std::optional<std::string> load(std::string_view key) const;
  void save(std::string_view key, std::string_view binary) const;

 private:
  std::filesystem::path pathOf(std::string_view key) const;

  std::optional<std::filesystem::path> folder_;
  uintmax_t capacity_;
};

}  // namespace braze
