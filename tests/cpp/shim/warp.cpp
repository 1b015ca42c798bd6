#include "shim/warp.h"

#include <Eigen/Core>
#include <bit>

namespace braze::shim {
namespace {

uint32_t halfOf(uint32_t word, unsigned half) { return word >> (16 * half) & 0xFFFF; }

}  // namespace

unsigned Warp::shuffleXor(unsigned word, int lanes) { return exchange({word})[lane() ^ lanes][0]; }

void Warp::loadMatrices(const unsigned* row, bool transposed, unsigned* matrices) {
  const Offer* rows = exchange({row[0], row[1], row[2], row[3]});
  const unsigned group = lane() / 4;
  const unsigned place = lane() % 4;
  for (size_t matrix = 0; matrix < 4; ++matrix, rows += 8) {
    const auto column = [&](unsigned line) { return halfOf(rows[line][group / 2], group % 2); };
    matrices[matrix] = transposed ? column(2 * place) | column(2 * place + 1) << 16 : rows[group][place];
  }
}

std::array<uint32_t, 4> Warp::rowOfMatrices(const unsigned* matrices) {
  const Offer* holders = exchange({matrices[0], matrices[1], matrices[2], matrices[3]}) + size_t{4} * (lane() % 8);
  const unsigned matrix = lane() / 8;
  return {holders[0][matrix], holders[1][matrix], holders[2][matrix], holders[3][matrix]};
}

void Warp::multiply(Fragment type, float* sums, const unsigned* a, unsigned b0, unsigned b1) {
  const Offer* lanes = exchange({a[0], a[1], a[2], a[3], b0, b1});
  // Of the one or two values of K that a register holds.
  const auto dot = [&](uint32_t left, uint32_t right) {
    if (type == Fragment::Tf32) return double{std::bit_cast<float>(left)} * std::bit_cast<float>(right);
    const auto valueOf = [&](uint32_t word, unsigned half) -> double {
      return type == Fragment::Half ? Warp::halfToFloat(halfOf(word, half))
                                    : std::bit_cast<float>(halfOf(word, half) << 16);
    };
    return valueOf(left, 0) * valueOf(right, 0) + valueOf(left, 1) * valueOf(right, 1);
  };
  const unsigned first = lane() / 4 * 4;
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned column = lane() % 4 * 2 + i % 2;
    double sum = sums[i];
    for (unsigned k = 0; k < 8; ++k)
      sum += dot(lanes[first + k % 4][i / 2 + k / 4 * 2], lanes[4 * column + k % 4][4 + k / 4]);
    sums[i] = static_cast<float>(sum);
  }
}

void Warp::multiplyDoubles(double* sums, double a, double b) {
  using Operands = std::array<double, 3>;
  const Offer* lanes = exchange(std::bit_cast<Offer>(Operands{a, b}));
  for (unsigned i = 0; i < 2; ++i) {
    for (unsigned k = 0; k < 4; ++k)
      sums[i] += std::bit_cast<Operands>(lanes[lane() / 4 * 4 + k])[0] *
                 std::bit_cast<Operands>(lanes[(lane() % 4 * 2 + i) * 4 + k])[1];
  }
}

float Warp::halfToFloat(unsigned short bits) const { return Eigen::numext::bit_cast<Eigen::half>(bits); }
unsigned short Warp::toHalf(float value) const { return Eigen::numext::bit_cast<uint16_t>(Eigen::half(value)); }
unsigned short Warp::toBFloat16(float value) const { return Eigen::numext::bit_cast<uint16_t>(Eigen::bfloat16(value)); }

}  // namespace braze::shim
