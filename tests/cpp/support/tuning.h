#pragma once

#include "braze/base/files.h"
#include "support/fixture.h"

namespace braze::test {

// Gives a test empty stores of decisions, and afterwards puts the real timer back.
class TuningScope {
 public:
  TuningScope() { std::filesystem::create_directory_symlink(kernels_, folder_.path() / "kernels"); }
  ~TuningScope() {
    setTimer(nullptr);
    saveDecisions();
  }
  TuningScope(const TuningScope&) = delete;
  TuningScope& operator=(const TuningScope&) = delete;

  std::filesystem::path pathOf(std::string_view name) const { return folder_.path() / name; }

  // Replaces the timer by `timer`, and notes what it is asked.
  void timeBy(const Timer& timer) {
    trials_.clear();
    setTimer([this, timer](const Trial& trial) { return timer(trials_.emplace_back(trial)); });
  }
  // Makes the candidates with this name the fastest, and all others equal.
  void favour(const std::string& candidate) {
    timeBy([=](const Trial& trial) { return trial.candidate == candidate ? 1 : 2; });
  }
  const std::vector<Trial>& trials() const { return trials_; }
  std::vector<Trial> trialsOf(std::string_view kind) const {
    return filter(trials_, [&](const Trial& trial) { return trial.kind == kind; });
  }

 private:
  static std::filesystem::path usualKernels() {
    const std::filesystem::path kernels = absolute(cacheFolder("kernels"));
    create_directories(kernels);
    return kernels;
  }

  std::filesystem::path kernels_ = usualKernels();
  TemporaryFolder folder_;
  ScopedVariable cache_{"BRAZE_CACHE_DIR", folder_.path()};
  std::vector<Trial> trials_;
};

inline RunOptions withOptions(std::string_view enable, std::string_view disable = "") {
  return {OptionSet<EnableOption>::parse(enable), OptionSet<DisableOption>::parse(disable)};
}

}  // namespace braze::test
