#include "braze/runtime/call.h"

#include <mutex>
#include <random>

namespace braze {
namespace {

std::mutex seeds_mutex;
// The same sequence in every run, unless manualSeed() starts another.
std::mt19937_64 seeds;  // NOLINT(cert-msc32-c, cert-msc51-cpp)

}  // namespace

Options RunOptions::inForce() const {
  Options options = Options::current();
  options.enable.add(enable);
  options.disable.add(disable);
  return options;
}

void manualSeed(uint64_t seed) {
  const std::lock_guard lock(seeds_mutex);
  seeds.seed(seed);
}

int64_t nextSeed() {
  const std::lock_guard lock(seeds_mutex);
  return static_cast<int64_t>(seeds());
}

}  // namespace braze
