#pragma once

#include <string>

namespace braze {

// One line on the standard error, if that is a terminal. It is wiped when this ends.
class ProgressBar {
 public:
  ProgressBar(std::string title, int steps);
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void advance(int steps);

 private:
  std::string title_;
  int steps_;
  int done_ = 0;
  bool shown_;
};

}  // namespace braze
