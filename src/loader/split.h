#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <span>

#include "core/source.h"

namespace stoker {

// One side of a division of the rows that depends on `seed` and the row count alone.
struct Split {
  enum class Side : std::uint8_t { kTrain, kValidation };

  Side side = Side::kTrain;
  double validation_fraction = 0;
  std::int64_t seed = 0;
};

// Which rows are on one side of a Split; all rows if there is none. Each block of 256 stored rows
// gives its share to validation, drawn at random. So the count is exact, data sorted by label is
// split in proportion, and any range can be answered without memory or a look at other ranges.
class RowFilter {
 public:
  // Throws ConfigError if a side would be empty.
  RowFilter(std::int64_t rows, const std::optional<Split>& split);

  [[nodiscard]] bool takes_all() const { return !split_; }
  [[nodiscard]] std::int64_t count(Range rows) const;

  // The length of the shortest prefix of `rows` that holds `taken` rows of this side.
  [[nodiscard]] std::int64_t prefix_with(Range rows, std::int64_t taken) const;

  // Sets one of `out` per row from `first` on: the next of `slots` for a row of this side, which
  // is then removed from `slots`, and kNoSlot for the others.
  void spread(std::int64_t first, std::span<const Slot>& slots, std::span<Slot> out) const;

 private:
  static constexpr std::int64_t kBlock = 256;

  [[nodiscard]] std::int64_t count_before(std::int64_t row) const;
  [[nodiscard]] std::int64_t validation_before(std::int64_t block) const;
  [[nodiscard]] std::bitset<kBlock> validation_in(std::int64_t block) const;

  std::int64_t rows_;
  bool split_;
  bool takes_validation_ = false;
  std::int64_t seed_ = 0;
  std::int64_t validation_rows_ = 0;
  std::int64_t phase_ = 0;  // decides which blocks round their share up
};

}  // namespace stoker
