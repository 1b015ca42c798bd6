// What a program can ask of autotuning, besides turning it on.
#pragma once

#include <functional>

#include "braze/runtime/report.h"

namespace braze {

// One candidate of one decision, about to be timed.
struct Trial {
  // "pad", "tile", "library", "fuse" or "group", or a scheduler's own.
  std::string kind;
  std::string key;
  std::string candidate;
  // The part of the fusion that the decision is about, planned with this candidate.
  Report report;
};

// Gives a trial's time, in any unit.
using Timer = std::function<double(const Trial&)>;

// Stands in for compiling and timing trials, in the whole process. An empty one brings the real timer back.
void setTimer(Timer timer);

// Merges this process's new decisions into the BRAZE_DECISIONS file now, rather than at exit.
void saveDecisions();

}  // namespace braze
