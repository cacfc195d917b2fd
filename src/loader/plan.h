#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/random.h"
#include "core/source.h"
#include "loader/split.h"

namespace stoker {

// With the Source and the epoch, everything that decides which row comes when.
struct OrderOptions {
  std::int64_t batch_size = 1;
  bool shuffle = false;
  std::int64_t seed = 0;
  Bytes shuffle_window = 64 * kMiB;  // rounded down to whole batches, but at least one
  bool drop_last = false;
  int rank = 0;
  int world_size = 1;
  std::optional<Split> split;

  // For benchmarks that must keep another loader's pattern of access.
  std::optional<std::int64_t> window_rows;  // in place of shuffle_window; rounded up
  bool permutes_extents = true;             // when shuffling
  int streams = 1;  // a rank's share is cut into this many, which take turns row by row
};

// Consecutive stored rows of one extent.
struct Run {
  std::int64_t extent = 0;
  Range rows;              // within the extent
  std::int64_t taken = 0;  // how many of them pass the RowFilter
  int stream = 0;
  std::int64_t end_row = 0;  // no run of this stream goes further in this extent
  bool continues = false;    // the stream's next run is more of this extent
};

// Steps whose batches are filled together, and the rows that go into them.
struct Window {
  std::int64_t epoch = 0;
  std::int64_t first_step = 0;
  std::int64_t steps = 0;
  std::int64_t rows = 0;  // taken by the runs; drop_last may drop some
  std::vector<Run> runs;
};

// One rank's order, for any epoch. The extents, permuted if shuffling, make one sequence of rows.
// Each rank takes a contiguous share of it and cuts it into windows; shuffling also
// permutes the rows of each window. Saved states rely on this order never changing.
// Immutable and thread-safe; `source` must outlive it.
class Plan {
 public:
  // Throws ConfigError.
  Plan(const Source& source, const OrderOptions& options);

  // The windows of an epoch, that hold `steps`.
  class Cursor {
   public:
    Cursor(const Plan& plan, std::int64_t epoch, Range steps);

    std::optional<Window> next();

   private:
    struct Place {
      std::int64_t position = 0;  // in extent_order_
      std::int64_t used = 0;      // rows taken from the extent there
      std::int64_t left = 0;      // of the stream
    };

    // How many of the share's first `rows` come from `stream`.
    [[nodiscard]] std::int64_t dealt_to(int stream, std::int64_t rows) const;
    // Moves along a stream, and records the way if `runs` is not null.
    void advance(int stream, std::int64_t rows, std::vector<Run>* runs);

    const Plan& plan_;
    std::int64_t epoch_;
    Permutation extent_order_;
    std::int64_t step_;
    std::int64_t end_step_;
    std::vector<Place> places_;  // by stream
  };

  [[nodiscard]] const OrderOptions& options() const { return options_; }
  [[nodiscard]] const RowFilter& filter() const { return filter_; }
  [[nodiscard]] std::int64_t rows() const { return rows_; }    // of all ranks
  [[nodiscard]] std::int64_t steps() const { return steps_; }  // the same on every rank
  [[nodiscard]] std::int64_t batch_rows(std::int64_t step) const;

  // Upper bounds, the same on every rank.
  [[nodiscard]] std::int64_t most_batch_rows() const { return most_batch_rows_; }
  [[nodiscard]] std::int64_t window_steps() const { return window_steps_; }
  [[nodiscard]] std::int64_t most_window_rows() const;

  // Gives each of the window's rows, in the order of its runs, a place in its batches.
  void assign_slots(const Window& window, std::span<Slot> slots) const;
  [[nodiscard]] unsigned slot_row_bits() const;

 private:
  [[nodiscard]] std::int64_t rows_before(std::int64_t step) const;

  const Source& source_;
  OrderOptions options_;
  RowFilter filter_;
  std::int64_t rows_;
  std::int64_t steps_ = 0;
  Range share_;  // of the sequence
  std::int64_t most_batch_rows_ = 1;
  std::int64_t window_steps_ = 1;
};

}  // namespace stoker
