// Random sizes that are the same with every standard library.
#pragma once

#include <cmath>
#include <random>

namespace braze::benchmarks {

struct Draws {
  double unit() { return static_cast<double>(bits() >> 11) * 0x1p-53; }
  int64_t logUniform(double low, double high) { return static_cast<int64_t>(low * std::pow(high / low, unit())); }

  std::mt19937_64 bits;
};

}  // namespace braze::benchmarks
