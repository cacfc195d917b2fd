#include "loader/budget.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/error.h"
#include "core/text.h"

namespace stoker {

Budget plan_budget(const Job& job, std::optional<Bytes> stated, int threads) {
  const Bytes window = job.most_window_bytes();
  const Bytes readers = job.most_extent_reader_bytes();
  // In whole MiB, so that the figure in the message can be typed back in.
  const Bytes least = round_up(window + readers, kMiB);
  if (stated && *stated < least) {
    const Plan& plan = job.plan();
    const bool has_window = plan.options().shuffle && plan.window_steps() > 1;
    throw ConfigError(fmt::format(
        "memory is {}, but the least that works is {}MiB: {} for {} and {} for the pages being "
        "read. Raise memory, or {}.",
        format_bytes(*stated), least / kMiB, format_bytes(window),
        has_window ? "the shuffle window" : "the batches being filled", format_bytes(readers),
        readers > window
            ? "read fewer columns, or rewrite the data with smaller pages"
            : fmt::format("lower {}", has_window ? "shuffle_window" : "the batch size")));
  }
  const Bytes total = stated.value_or(std::max(kGiB, least));
  const Bytes two_batches = 2 * job.batch_bytes();
  const Bytes pool = std::max(least, total - (threads * 256 * kKiB));
  const Bytes caller_allowance = std::min(two_batches, pool - least);
  return {.total = total,
          .pool = pool,
          .caller_allowance = caller_allowance,
          .admission = pool - caller_allowance,
          .lookahead =
              std::max({job.plan().window_steps() * job.batch_bytes(), two_batches, 32 * kMiB}),
          .for_overlap = round_up(least + window + two_batches, kMiB)};
}

}  // namespace stoker
