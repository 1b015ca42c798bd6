#include "braze/runtime/call.h"

#include <random>

#include "braze/base/locks.h"

namespace braze {
namespace {

struct Seeds {
  Mutex mutex;
  // The same sequence in every run, unless manualSeed() starts another.
  std::mt19937_64 sequence;
};

Seeds& seeds() {
  return processWide([] { return Seeds(); });
}

}  // namespace

Options RunOptions::inForce() const {
  Options options = Options::current();
  options.enable.add(enable);
  options.enable.remove(withheld);
  options.disable.add(disable);
  return options;
}

void manualSeed(uint64_t seed) {
  const std::lock_guard lock(seeds().mutex);
  seeds().sequence.seed(seed);
}

int64_t nextSeed() {
  const std::lock_guard lock(seeds().mutex);
  return static_cast<int64_t>(seeds().sequence());
}

}  // namespace braze
