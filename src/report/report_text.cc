#include <cmath>

#include <fmt/format.h>

#include "core/text.h"
#include "report/console.h"
#include "report/report.h"

namespace stoker {

std::string to_text(const Report& report) {
  const RankFigures& total = report.total;
  const std::int64_t ranks = std::ssize(report.ranks);
  const auto mean = [&](Seconds summed) { return format_duration(report.mean(summed)); };
  std::string text;
  const auto line = [&](std::string_view label, std::string_view value) {
    text += labelled(label, value);
  };
  line("Verdict", report.verdict.text);
  line("Utilization", fmt::format("{:.1f}%", 100 * report.utilization()));
  line("Samples", fmt::format("{} at {} per second, in {}{}", format_count(total.samples),
                              format_count(std::llround(report.per_second(total.samples))),
                              counted(total.steps, "step"),
                              ranks == 1 ? "" : fmt::format(" on each of {} ranks", ranks)));
  line("Time",
       fmt::format("{}: {} in the step, {} waiting for data{}", format_duration(report.seconds),
                   mean(total.step), mean(total.wait),
                   ranks == 1 ? "" : fmt::format(", {} for other ranks", mean(total.exchange))));
  line("CPU", fmt::format("{}, of which the loader took {} to fetch and {} to decode",
                          format_duration(total.cpu), format_duration(total.fetch_cpu),
                          format_duration(total.decode_cpu)));
  line("Read", fmt::format("{} at {} per second", format_bytes(total.bytes_read),
                           format_bytes(std::llround(report.per_second(total.bytes_read)))));
  line("Memory", fmt::format("{} peak PSS; the loader held at most {} of a budget of {}",
                             format_bytes(total.peak_pss), format_bytes(total.pool.held),
                             format_bytes(total.budget)));
  for (const std::string& warning : report.warnings) line("Warning", warning);
  return text;
}

}  // namespace stoker
