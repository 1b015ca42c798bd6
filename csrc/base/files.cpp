#include "braze/base/files.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>
#include <vector>

#include "braze/base/format.h"

namespace braze {
namespace {

// This user's, if `user` is empty. Empty if there is none.
std::string homeOf(const std::string& user) {
  if (std::string home = environmentValue("HOME"); user.empty() && !home.empty()) return home;
  std::vector<char> texts(size_t{1} << 16);
  passwd entry{};
  passwd* found = nullptr;
  if (user.empty()) {
    getpwuid_r(geteuid(), &entry, texts.data(), texts.size(), &found);
  } else {
    getpwnam_r(user.c_str(), &entry, texts.data(), texts.size(), &found);
  }
  return found != nullptr ? found->pw_dir : "";
}

// As temp_directory_path(), which takes an empty variable for a folder's name.
std::filesystem::path folderForTemporaries() {
  for (const char* variable : {"TMPDIR", "TMP", "TEMP", "TEMPDIR"}) {
    if (const std::filesystem::path folder = environmentPath(variable); !folder.empty()) return absolute(folder);
  }
  return "/tmp";
}

}  // namespace

std::optional<std::string> readFile(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) return std::nullopt;
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return std::move(bytes).str();
}

bool writeFile(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  file << bytes;
  file.close();
  return file.good();
}

std::string environmentValue(const char* variable, std::string_view otherwise) {
  const char* text = std::getenv(variable);
  const std::string_view value = trimmed(text != nullptr ? text : "");
  return std::string(value.empty() ? otherwise : value);
}

std::filesystem::path environmentPath(const char* variable, std::string_view otherwise) {
  const std::string value = environmentValue(variable, otherwise);
  if (!value.starts_with('~')) return value;
  const size_t end = std::min(value.find('/'), value.size());
  const std::string home = homeOf(value.substr(1, end - 1));
  BRAZE_CHECK(!home.empty(), "{} is '{}', but {} is no home folder; expected a full path", variable, value,
              value.substr(0, end));
  return home + value.substr(end);
}

std::filesystem::path cacheFolder(std::string_view name) {
  if (const std::filesystem::path own = environmentPath("BRAZE_CACHE_DIR"); !own.empty()) return own / name;
  for (const auto& [variable, below] : {std::pair{"XDG_CACHE_HOME", "braze"}, {"HOME", ".cache/braze"}}) {
    // The XDG specification has a relative path ignored.
    if (const std::filesystem::path root = environmentPath(variable); root.is_absolute()) return root / below / name;
  }
  return {};
}

// The lock is on a second file, since the first is replaced. Its holder removes it, so one that was waiting for it then
// finds that it has locked a file without a name, and starts again.
LockedFile::LockedFile(std::filesystem::path path) : path_(std::move(path)), lock_path_(path_.string() + ".lock") {
  for (struct stat held{}, named{};; close(lock_)) {
    lock_ = open(lock_path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    BRAZE_CHECK(lock_ >= 0, "cannot write {}: {}", path_.string(), std::strerror(errno));
    if (flock(lock_, LOCK_EX) != 0 && errno != EINTR) {
      const int error = errno;
      close(lock_);
      fail("cannot lock {}: {}", path_.string(), std::strerror(error));
    }
    if (flock(lock_, LOCK_EX | LOCK_NB) == 0 && fstat(lock_, &held) == 0 && stat(lock_path_.c_str(), &named) == 0 &&
        held.st_ino == named.st_ino)
      return;
  }
}

LockedFile::~LockedFile() {
  unlink(lock_path_.c_str());
  // A child that was forked meanwhile shares the lock, and closing alone would leave it with the child.
  flock(lock_, LOCK_UN);
  close(lock_);
}

void LockedFile::replace(std::string_view bytes) const {
  const std::string draft = path_.string() + ".draft";
  unlink(draft.c_str());
  std::FILE* file = std::fopen(draft.c_str(), "wxe");
  if (struct stat old{}; file != nullptr && stat(path_.c_str(), &old) == 0) fchmod(fileno(file), old.st_mode);
  const bool replaced = file != nullptr && std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size() &&
                        std::fflush(file) == 0 && fsync(fileno(file)) == 0 &&
                        std::rename(draft.c_str(), path_.c_str()) == 0;
  const int error = errno;
  if (file != nullptr) std::fclose(file);
  if (!replaced) unlink(draft.c_str());
  BRAZE_CHECK(replaced, "cannot write {}: {}", path_.string(), std::strerror(error));
}

TemporaryFolder::TemporaryFolder() {
  const std::filesystem::path parent = folderForTemporaries();
  std::string name = parent / "braze-XXXXXX";
  BRAZE_CHECK(mkdtemp(name.data()) != nullptr, "cannot create a folder in {} ({}); set TMPDIR to a writable one",
              parent.string(), std::strerror(errno));
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TemporaryFolder::write(std::string_view name, std::string_view bytes) const {
  std::filesystem::path file = path_ / name;
  std::error_code error;
  std::filesystem::create_directories(file.parent_path(), error);
  BRAZE_CHECK(writeFile(file, bytes), "cannot write {} ({}); set TMPDIR to a folder with room", file.string(),
              std::strerror(errno));
  return file;
}

}  // namespace braze
