#pragma once

#include <chrono>

#include "run/loop.h"

namespace stoker::cli {

// One line on standard error that is redrawn in place, and erased on destruction. Silent unless
// someone is watching.
class ProgressLine {
 public:
  explicit ProgressLine(bool is_wanted);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void show(const Progress& progress);

 private:
  using Clock = std::chrono::steady_clock;

  bool is_watched_;
  bool is_drawn_ = false;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_draw_ = start_;
};

}  // namespace stoker::cli
