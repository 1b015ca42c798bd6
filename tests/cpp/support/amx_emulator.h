#pragma once

#include <csignal>
#include <cstdint>

namespace braze::test {

// While this lives, AMX instructions that the chip refuses are carried out in software, as Intel's manual defines them.
// Any other illegal instruction, and any use that the chip would refuse, ends the process. For x86-64 only.
class AmxEmulator {
 public:
  AmxEmulator();
  ~AmxEmulator();
  AmxEmulator(const AmxEmulator&) = delete;
  AmxEmulator& operator=(const AmxEmulator&) = delete;

  // Threads that have set up the registers and not released them.
  static int64_t holders();

 private:
  struct sigaction earlier_ {};
};

}  // namespace braze::test
