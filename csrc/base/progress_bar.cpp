#include "braze/base/progress_bar.h"

#include <unistd.h>

#include <iostream>

#include "braze/base/format.h"

namespace braze {

ProgressBar::ProgressBar(std::string title, int steps)
    : title_(std::move(title)), steps_(steps), shown_(isatty(STDERR_FILENO) != 0) {
  advance(0);
}

ProgressBar::~ProgressBar() {
  if (shown_) std::cerr << "\r\033[K" << std::flush;
}

void ProgressBar::advance(int steps) {
  constexpr int kWidth = 24;
  done_ += steps;
  if (shown_)
    std::cerr << format("\r{} [{:<{}}]", title_, std::string(kWidth * done_ / steps_, '#'), kWidth) << std::flush;
}

}  // namespace braze
