#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace braze {

struct ProgramOutcome {
  // False too if there is no such program.
  bool succeeded = false;
  // Its standard output and errors.
  std::string output;
};

// Runs a program and waits for it. No shell is involved, so paths may hold any characters. `temporaries`, if given, is
// its TMPDIR. Throws on a failure that says nothing about the program: a signal, or a process out of resources.
ProgramOutcome runProgram(std::vector<std::string> command, const std::filesystem::path& temporaries = {});

}  // namespace braze
