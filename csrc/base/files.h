#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace braze {

std::optional<std::string> readFile(const std::filesystem::path& path);

// Whether all of it was written.
bool writeFile(const std::filesystem::path& path, std::string_view bytes);

// Without white space at either end. `otherwise` if it is not set, or blank.
std::string environmentValue(const char* variable, std::string_view otherwise = "");

// The same for a path, in which a leading ~ or ~user is a home folder. A shell leaves that alone in quotes.
std::filesystem::path environmentPath(const char* variable, std::string_view otherwise = "");

// `name` under BRAZE_CACHE_DIR, or else under "braze" in the XDG cache folder. Empty if there is no such place.
std::filesystem::path cacheFolder(std::string_view name);

// The sole right among processes to change a file, which need not exist. A process that dies gives it up.
class LockedFile {
 public:
  explicit LockedFile(std::filesystem::path path);
  ~LockedFile();
  LockedFile(const LockedFile&) = delete;
  LockedFile& operator=(const LockedFile&) = delete;

  // Whenever this stops, a reader finds all of the old contents or all of the new. Throws on failure.
  void replace(std::string_view bytes) const;

 private:
  std::filesystem::path path_;
  std::string lock_path_;
  int lock_ = -1;
};

// A new private folder, removed with its contents when this ends.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  // Writes a file under the folder and returns its path. Throws on failure.
  std::filesystem::path write(std::string_view name, std::string_view bytes) const;

 private:
  std::filesystem::path path_;
};

}  // namespace braze
