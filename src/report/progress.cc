#include "report/progress.h"

#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <utility>

#include <fmt/format.h>

#include "core/process.h"

namespace stoker {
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

ProgressLine::~ProgressLine() { erase(); }

void ProgressLine::erase() {
  if (std::exchange(is_drawn_, false)) static_cast<void>(std::fputs(kEraseLine, stderr));
}

void ProgressLine::show(std::string_view label, std::string_view noun, std::int64_t done,
                        std::int64_t total) {
  const Clock::time_point now = Clock::now();
  if (!is_watched_ || now < next_draw_) return;
  next_draw_ = now + std::chrono::milliseconds(200);
  is_drawn_ = true;

  constexpr std::int64_t kBarWidth = 20;
  const Seconds left = Seconds(now - start_) * (total - done) / done;
  fmt::print(stderr, "{}{} [{:{}}] {} {} of {}, {} left", kEraseLine, label,
             std::string(scale(kBarWidth, done, total), '#'), kBarWidth, noun, format_count(done),
             format_count(total), format_duration(left));
}

}  // namespace stoker
