#include "loader/split.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include <fmt/format.h>

#include "core/error.h"
#include "core/random.h"
#include "core/text.h"

namespace stoker {

RowFilter::RowFilter(std::int64_t rows, const std::optional<Split>& split)
    : rows_(rows), split_(split.has_value()) {
  if (!split) return;
  const double fraction = split->validation_fraction;
  if (std::isnan(fraction) || fraction <= 0 || fraction >= 1) {
    throw ConfigError(
        fmt::format("validation_fraction is {}, but must be above 0 and below 1.", fraction));
  }
  takes_validation_ = split->side == Split::Side::kValidation;
  seed_ = split->seed;
  validation_rows_ = std::llround(fraction * static_cast<double>(rows));
  if (validation_rows_ == 0 || validation_rows_ == rows) {
    throw ConfigError(fmt::format(
        "validation_fraction {} of {} leaves no row for {}. Change it, or use more data.", fraction,
        counted(rows, "row"), validation_rows_ == 0 ? "validation" : "training"));
  }
  phase_ = Random(RandomUse::kSplit, {seed_}).below(rows);
}

std::int64_t RowFilter::count(Range rows) const {
  return split_ ? count_before(rows.end()) - count_before(rows.first) : rows.count;
}

std::int64_t RowFilter::prefix_with(Range rows, std::int64_t taken) const {
  if (!split_ || taken == 0) return taken;
  const std::int64_t goal = count_before(rows.first) + taken;
  return *std::ranges::partition_point(
      std::views::iota(taken, rows.count + 1),
      [&](std::int64_t length) { return count_before(rows.first + length) < goal; });
}

void RowFilter::spread(std::int64_t first, std::span<const Slot>& slots,
                       std::span<Slot> out) const {
  std::bitset<kBlock> validation = validation_in(first / kBlock);
  std::size_t used = 0;
  std::int64_t row = first;
  for (Slot& slot : out) {
    if (row % kBlock == 0 && row != first) validation = validation_in(row / kBlock);
    slot = validation[row++ % kBlock] == takes_validation_ ? slots[used++] : kNoSlot;
  }
  slots = slots.subspan(used);
}

std::int64_t RowFilter::count_before(std::int64_t row) const {
  std::int64_t validation = validation_before(row / kBlock);
  if (const std::int64_t within = row % kBlock; within > 0) {
    validation +=
        static_cast<std::int64_t>((validation_in(row / kBlock) << (kBlock - within)).count());
  }
  return takes_validation_ ? validation : row - validation;
}

std::int64_t RowFilter::validation_before(std::int64_t block) const {
  const __int128_t row = std::min(block * kBlock, rows_);
  return static_cast<std::int64_t>(((row * validation_rows_) + phase_) / rows_);
}

// Floyd's sampling: one draw for each row chosen.
std::bitset<RowFilter::kBlock> RowFilter::validation_in(std::int64_t block) const {
  const std::int64_t size = std::min(kBlock, rows_ - (block * kBlock));
  const std::int64_t share = validation_before(block + 1) - validation_before(block);
  Random random(RandomUse::kSplit, {seed_, block});
  std::bitset<kBlock> chosen;
  for (std::int64_t last = size - share; last < size; ++last) {
    const std::int64_t drawn = random.below(last + 1);
    chosen[chosen[drawn] ? last : drawn] = true;
  }
  return chosen;
}

}  // namespace stoker
