#include "braze/device/subprocess.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "braze/base/containers.h"
#include "braze/base/format.h"
#include "braze/base/locks.h"

namespace braze {
namespace {

std::vector<char*> pointersTo(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environmentWith(const std::filesystem::path& temporaries) {
  std::vector<std::string> variables;
  if (!temporaries.empty()) variables.push_back("TMPDIR=" + temporaries.string());
  for (char** each = environ; each != nullptr && *each != nullptr; ++each) {
    if (!std::string_view(*each).starts_with("TMPDIR=")) variables.emplace_back(*each);
  }
  return variables;
}

struct Started {
  int error = 0;
  pid_t child = 0;
  int output = -1;
};

// The output comes through a pipe, which works on a full disk.
Started start(std::vector<std::string>& command, std::vector<std::string> variables) {
  // A forked child would hold the pipe open.
  const auto no_fork = delayForks();
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return {errno};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
  Started started{.output = ends[0]};
  started.error = posix_spawnp(&started.child, command[0].c_str(), &actions, nullptr, pointersTo(command).data(),
                               pointersTo(variables).data());
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (started.error != 0) close(ends[0]);
  return started;
}

std::string readAndClose(int file) {
  std::string text;
  std::array<char, 4096> piece{};
  for (ssize_t count = 0; (count = TEMP_FAILURE_RETRY(read(file, piece.data(), piece.size()))) > 0;)
    text.append(piece.data(), count);
  close(file);
  return text;
}

}  // namespace

ProgramOutcome runProgram(std::vector<std::string> command, const std::filesystem::path& temporaries) {
  const auto [error, child, output] = start(command, environmentWith(temporaries));
  BRAZE_CHECK(!contains(std::array{EAGAIN, ENOMEM, EMFILE, ENFILE}, error), "cannot start {}: {}", command[0],
              std::strerror(error));
  if (error != 0) return {};
  std::string text = readAndClose(output);
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  // Ctrl-C reaches the program too.
  BRAZE_CHECK(!WIFSIGNALED(status), "{} was stopped by signal {}", command[0], WTERMSIG(status));
  return {status == 0, std::move(text)};
}

}  // namespace braze
