#include "loader/budget.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/error.h"
#include "core/text.h"

namespace stoker {

namespace {

constexpr Bytes kThreadBytes = 256 * kKiB;

// The batches that wait, the one in use, and enough windows to give every thread a read.
Bytes bytes_to_prefetch(const Job& job, std::int64_t batches, int threads) {
  const Plan& plan = job.plan();
  const std::int64_t rows = plan.window_steps() * plan.most_batch_rows();
  const std::int64_t extent_rows = job.source().rows() / job.source().extent_count();
  const std::int64_t runs =
      std::min(rows, std::max<std::int64_t>(plan.options().streams, rows / extent_rows));
  const std::int64_t windows =
      divide_up(threads, runs) +
      divide_up(std::max<std::int64_t>(batches - 1, 0), plan.window_steps());
  const std::int64_t readers = std::max(threads, plan.options().streams);
  return (windows * job.most_window_bytes()) + (2 * job.batch_bytes()) +
         (readers * (job.most_extent_reader_bytes() + kThreadBytes));
}

}  // namespace

Budget plan_budget(const Job& job, std::optional<Bytes> stated, int threads,
                   std::optional<std::int64_t> prefetch) {
  const Bytes window = job.most_window_bytes();
  const Bytes readers = job.most_extent_reader_bytes() * job.plan().options().streams;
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
  const Bytes total = stated.value_or(
      std::max(prefetch ? bytes_to_prefetch(job, *prefetch, threads) : kGiB, least));
  const Bytes two_batches = 2 * job.batch_bytes();
  const Bytes pool = std::max(least, total - (threads * kThreadBytes));
  const Bytes caller_allowance = std::min(two_batches, pool - least);
  return {.total = total,
          .pool = pool,
          .caller_allowance = caller_allowance,
          .admission = pool - caller_allowance,
          .lookahead =
              std::max({job.plan().window_steps() * job.batch_bytes(), two_batches, 32 * kMiB}),
          .prefetch = prefetch,
          .for_overlap = prefetch ? 0 : round_up(least + window + two_batches, kMiB)};
}

}  // namespace stoker
