#include "support/amx_emulator.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace braze::test {
namespace {

std::atomic<int64_t> holder_count = 0;

#ifdef __x86_64__
void require(bool holds, const char* expected) {
  if (holds) return;
  std::fprintf(stderr, "the AMX emulator expected %s\n", expected);
  std::abort();
}

struct Configuration {
  uint8_t palette;
  uint8_t start_row;
  uint8_t reserved[14];
  uint16_t bytes_of_a_row[16];
  uint8_t rows[16];
};
union Tile {
  uint16_t halves[16][32];
  float floats[16][16];
};
thread_local Configuration configuration;
thread_local Tile tiles[8];

// An instruction with a three-byte VEX prefix.
struct Instruction {
  explicit Instruction(const greg_t* registers) {
    constexpr int kRegisters[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                  REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    const auto* code = std::bit_cast<const uint8_t*>(registers[REG_RIP]);
    require(code[0] == 0xC4 && (code[1] & 31) == 2, "an AMX instruction");
    prefix = code[2] & 3;
    third = ~code[2] >> 3 & 15;
    opcode = code[3];
    mode = code[4] >> 6;
    first = code[4] >> 3 & 7;
    second = code[4] & 7;
    end = code + 5;
    if (mode == 3) return;
    int base = second;
    if (base == 4) {
      const int index = (*end >> 3 & 7) | (~code[1] >> 3 & 8);
      stride = index == 4 ? 0 : registers[kRegisters[index]] << (*end >> 6);
      base = *end++ & 7;
    }
    const bool relative = mode == 0 && base == 5;
    int32_t displacement = mode == 1 ? static_cast<int8_t>(*end++) : 0;
    if (mode == 2 || relative) std::memcpy(&displacement, (end += 4) - 4, 4);
    address = std::bit_cast<char*>(
        displacement + (relative ? std::bit_cast<greg_t>(end) : registers[kRegisters[base | (~code[1] >> 2 & 8)]]));
  }

  int prefix, opcode, mode;
  // Register numbers.
  int first, second, third;
  char* address = nullptr;
  int64_t stride = 0;
  const uint8_t* end;
};

void configure(const Configuration& given) {
  holder_count += given.palette - configuration.palette;
  configuration = given;
  std::memset(tiles, 0, sizeof(tiles));
  require(given.palette <= 1 && given.start_row == 0 && std::ranges::count(given.reserved, 0) == 14, "palette 0 or 1");
  for (int tile = 0; tile < 16; ++tile) {
    const int rows = tile < 8 && given.palette == 1 ? 16 : 0;
    require(given.rows[tile] == rows && given.bytes_of_a_row[tile] == 4 * rows, "eight whole tiles");
  }
}

void multiplyAdd(Tile& sums, const Tile& left, const Tile& right) {
  for (int row = 0; row < 16; ++row) {
    for (int k = 0; k < 32; ++k) {
      for (int column = 0; column < 16; ++column) {
        sums.floats[row][column] += std::bit_cast<float>(left.halves[row][k] << 16) *
                                    std::bit_cast<float>(right.halves[k / 2][2 * column + k % 2] << 16);
      }
    }
  }
}

void emulate(int /*signal*/, siginfo_t* /*info*/, void* context) {
  enum Prefix { None = 0, F3 = 2, F2 = 3 };
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const Instruction instruction(registers);
  registers[REG_RIP] = std::bit_cast<greg_t>(instruction.end);
  const auto is = [&](int opcode, Prefix prefix) {
    return instruction.opcode == opcode && instruction.prefix == prefix;
  };
  // tilerelease and ldtilecfg
  if (is(0x49, None))
    return configure(instruction.mode == 3 ? Configuration{} : *reinterpret_cast<Configuration*>(instruction.address));
  require(configuration.palette == 1, "ldtilecfg first");
  Tile& tile = tiles[instruction.first];
  if (is(0x49, F2)) {  // tilezero
    tile = {};
  } else if (is(0x4B, F2)) {  // tileloadd
    for (int row = 0; row < 16; ++row)
      std::memcpy(tile.floats[row], instruction.address + row * instruction.stride, 64);
  } else if (is(0x4B, F3)) {  // tilestored
    for (int row = 0; row < 16; ++row)
      std::memcpy(instruction.address + row * instruction.stride, tile.floats[row], 64);
  } else {
    require(is(0x5C, F3), "tdpbf16ps");
    multiplyAdd(tile, tiles[instruction.second], tiles[instruction.third]);
  }
}
#else
void emulate(int /*signal*/, siginfo_t* /*info*/, void* /*context*/) { std::abort(); }
#endif

}  // namespace

AmxEmulator::AmxEmulator() {
  struct sigaction action {};
  action.sa_sigaction = emulate;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGILL, &action, &earlier_);
}

AmxEmulator::~AmxEmulator() { sigaction(SIGILL, &earlier_, nullptr); }

int64_t AmxEmulator::holders() { return holder_count; }

}  // namespace braze::test
