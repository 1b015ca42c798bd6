// The instructions that a warp carries out together, as the PTX manual lays out their operands.
#pragma once

#include <array>
#include <cstdint>

#include "shim/machine.h"

namespace braze::shim {

inline constexpr unsigned kWarpThreads = 32;

// The registers that one lane gives to an instruction.
using Offer = std::array<uint32_t, 6>;

class Warp : public Machine {
 public:
  void syncWarp() override { exchange({}); }
  unsigned shuffleXor(unsigned word, int lanes) override;
  unsigned fromFirstLane(unsigned word) override { return exchange({word})[0][0]; }
  void loadMatrices(const unsigned* row, bool transposed, unsigned* matrices) override;
  // Of four matrices that the warp holds, the row that stmatrix writes at this lane's address.
  std::array<uint32_t, 4> rowOfMatrices(const unsigned* matrices);
  void multiply(Fragment type, float* sums, const unsigned* a, unsigned b0, unsigned b1) override;
  void multiplyDoubles(double* sums, double a, double b) override;

  float halfToFloat(unsigned short bits) const override;
  unsigned short toHalf(float value) const override;
  unsigned short toBFloat16(float value) const override;

 protected:
  ~Warp() = default;
  // Waits for all lanes, and returns what each has offered.
  virtual const Offer* exchange(const Offer& offer) = 0;

 private:
  unsigned lane() const { return threadNumber() % kWarpThreads; }
};

}  // namespace braze::shim
