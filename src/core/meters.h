#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "core/units.h"

namespace stoker {

// Adds up the time that any number of threads spend on one kind of work.
class TimeMeter {
 public:
  // Counts the calling thread's time until it is destroyed.
  class Scope {
   public:
    explicit Scope(TimeMeter& meter);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    TimeMeter& meter_;
    std::chrono::steady_clock::time_point start_;
    Seconds start_cpu_;
  };

  [[nodiscard]] Seconds wall() const { return Seconds(wall_); }
  [[nodiscard]] Seconds cpu() const { return Seconds(cpu_); }

 private:
  std::atomic<double> wall_{0};
  std::atomic<double> cpu_{0};
};

// What a Source's readers count, where it happens. Thread-safe.
struct ReadMeters {
  TimeMeter fetch;  // inside calls to storage
  std::atomic<Bytes> bytes{0};
  std::atomic<std::int64_t> requests{0};
  std::atomic<std::int64_t> fast_path_values{0};
  std::atomic<std::int64_t> general_path_values{0};
};

}  // namespace stoker
