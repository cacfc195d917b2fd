#include "cli/progress.h"

#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include <fmt/format.h>

#include "core/process.h"

namespace stoker::cli {
namespace {

constexpr const char* kEraseLine = "\r\033[K";

bool is_terminal_watching() {
  if (environment_variable("TERM").value_or("dumb") == "dumb") return false;
  if (isatty(STDERR_FILENO) != 0) return true;
  if (!environment_variable("OMPI_COMM_WORLD_RANK")) return false;
  // mpirun gives its ranks a pipe, so what counts is where its own output goes.
  std::error_code ignored;
  const std::string target =
      std::filesystem::read_symlink(fmt::format("/proc/{}/fd/2", getppid()), ignored);
  return target.starts_with("/dev/pts/") || target.starts_with("/dev/tty");
}

}  // namespace

ProgressLine::ProgressLine(bool is_wanted) : is_watched_(is_wanted && is_terminal_watching()) {}

ProgressLine::~ProgressLine() {
  if (is_drawn_) static_cast<void>(std::fputs(kEraseLine, stderr));
}

void ProgressLine::show(const Progress& progress) {
  const Clock::time_point now = Clock::now();
  if (!is_watched_ || now < next_draw_) return;
  next_draw_ = now + std::chrono::milliseconds(200);
  is_drawn_ = true;

  constexpr std::int64_t kBarWidth = 20;
  const auto done = static_cast<double>(progress.steps_done);
  const Seconds left = Seconds(now - start_) * (static_cast<double>(progress.steps) - done) / done;
  fmt::print(stderr, "{}epoch {} [{:{}}] step {} of {}, {} left", kEraseLine, progress.epoch + 1,
             std::string(scale(kBarWidth, progress.steps_done, progress.steps), '#'), kBarWidth,
             format_count(progress.steps_done), format_count(progress.steps),
             format_duration(left));
}

}  // namespace stoker::cli
