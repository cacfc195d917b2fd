#include "loader/plan.h"

#include <algorithm>
#include <bit>

#include <fmt/format.h>

#include "core/error.h"

namespace stoker {
namespace {

// Without shuffling a window is only a unit of work, and has no effect on the order.
constexpr Bytes kUnshuffledWindow = 4 * kMiB;
constexpr std::int64_t kMostSlots = std::int64_t{1} << 31U;

const OrderOptions& validated(const OrderOptions& options) {
  if (options.batch_size < 1 || options.batch_size > kMostSlots) {
    throw ConfigError(
        fmt::format("the batch size is {}, but must be 1 to {}.", options.batch_size, kMostSlots));
  }
  if (options.world_size < 1 || options.rank < 0 || options.rank >= options.world_size) {
    throw ConfigError(
        fmt::format("rank is {} and world_size is {}, but ranks count from 0 to world_size - 1.",
                    options.rank, options.world_size));
  }
  return options;
}

// What a batch takes of the shuffle window: its values, and the bookkeeping that would dwarf them
// for narrow rows or tiny batches. These numbers are part of the order.
Bytes window_bytes_per_batch(const Schema& schema, std::int64_t rows) {
  Bytes row_bytes = 4;
  for (const Field& field : schema) row_bytes += field.row_bytes + (field.is_ragged() ? 16 : 0);
  return element_count(Shape{rows, row_bytes}) + (512 * std::ssize(schema));
}

}  // namespace

Plan::Plan(const Source& source, const OrderOptions& options)
    : source_(source),
      options_(validated(options)),
      filter_(source.rows(), options.split),
      rows_(filter_.count({.first = 0, .count = source.rows()})) {
  const std::int64_t ranks = options.world_size;
  const std::int64_t rank = options.rank;
  const std::int64_t global_batch = options.batch_size * ranks;
  steps_ = options.drop_last ? rows_ / global_batch : divide_up(rows_, global_batch);

  // In stored order the rows dropped are the last. Shuffled, they are drawn from each rank's last
  // window, or a single extent would lose the same rows in every epoch. A benchmark has no reason
  // to read what it drops.
  const bool drops_tail = options.drop_last && (!options.shuffle || options.window_rows);
  const std::int64_t shared = drops_tail ? steps_ * global_batch : rows_;
  share_ = {.first = (rank * (shared / ranks)) + std::min(rank, shared % ranks),
            .count = (shared / ranks) + (rank < shared % ranks ? 1 : 0)};

  most_batch_rows_ = std::clamp<std::int64_t>(divide_up(rows_, ranks), 1, options.batch_size);
  const Bytes window = options.shuffle ? options.shuffle_window : kUnshuffledWindow;
  const std::int64_t wanted =
      options.window_rows ? divide_up(*options.window_rows, most_batch_rows_)
                          : window / window_bytes_per_batch(source.schema(), most_batch_rows_);
  window_steps_ =
      std::max<std::int64_t>(1, std::min({wanted, steps_, kMostSlots >> slot_row_bits()}));
}

std::int64_t Plan::rows_before(std::int64_t step) const {
  const std::int64_t batch = options_.batch_size;
  // Other ranks have one row more, and so need a last step. This rank halves the batch before.
  const bool would_end_empty = steps_ > 1 && share_.count == (steps_ - 1) * batch;
  if (would_end_empty && step == steps_ - 1) return share_.count - (batch / 2);
  return std::min(step * batch, share_.count);
}

std::int64_t Plan::batch_rows(std::int64_t step) const {
  return rows_before(step + 1) - rows_before(step);
}

std::int64_t Plan::most_window_rows() const {
  return std::min((window_steps_ + 1) * most_batch_rows_, divide_up(rows_, options_.world_size));
}

unsigned Plan::slot_row_bits() const {
  return std::bit_width(static_cast<std::uint64_t>(most_batch_rows_ - 1));
}

void Plan::assign_slots(const Window& window, std::span<Slot> slots) const {
  auto next = slots.begin();
  for (std::int64_t batch = 0; batch < window.steps; ++batch) {
    const auto first = static_cast<Slot>(batch << slot_row_bits());
    const auto rows = static_cast<Slot>(batch_rows(window.first_step + batch));
    for (Slot row = 0; row < rows; ++row) *next++ = first | row;
  }
  std::fill(next, slots.end(), kNoSlot);
  if (options_.shuffle) {
    Random(RandomUse::kWindowOrder, {options_.seed, window.epoch, options_.rank, window.first_step})
        .shuffle(slots);
  }
}

Plan::Cursor::Cursor(const Plan& plan, std::int64_t epoch, Range steps)
    : plan_(plan),
      epoch_(epoch),
      extent_order_(plan.source_.extent_count(),
                    Random(RandomUse::kExtentOrder, {plan.options_.seed, epoch})),
      step_(steps.first - (steps.first % plan.window_steps_)),
      end_step_(steps.count > 0 ? steps.end() : 0),
      places_(plan.options_.streams) {
  std::int64_t first = plan.share_.first;
  for (int stream = 0; step_ < end_step_ && stream < std::ssize(places_); ++stream) {
    const std::int64_t length = dealt_to(stream, plan.share_.count);
    places_[stream].left = first + length;
    advance(stream, first + dealt_to(stream, plan.rows_before(step_)), nullptr);
    first += length;
  }
}

std::int64_t Plan::Cursor::dealt_to(int stream, std::int64_t rows) const {
  return (rows + std::ssize(places_) - 1 - stream) / std::ssize(places_);
}

std::optional<Window> Plan::Cursor::next() {
  if (step_ >= end_step_) return std::nullopt;
  Window window{.epoch = epoch_,
                .first_step = step_,
                .steps = std::min(plan_.window_steps_, plan_.steps_ - step_)};
  const std::int64_t first = plan_.rows_before(step_);
  step_ += window.steps;
  const std::int64_t end = step_ == plan_.steps_ ? plan_.share_.count : plan_.rows_before(step_);
  window.rows = end - first;
  for (int stream = 0; stream < std::ssize(places_); ++stream) {
    advance(stream, dealt_to(stream, end) - dealt_to(stream, first), &window.runs);
  }
  return window;
}

void Plan::Cursor::advance(int stream, std::int64_t rows, std::vector<Run>* runs) {
  const RowFilter& filter = plan_.filter_;
  const Source& source = plan_.source_;
  auto& [position, used, left] = places_[stream];
  if (runs == nullptr && source.has_equal_extents() && filter.takes_all()) {
    const std::int64_t each = source.extent_rows(0).count;
    position += (used + rows) / each;
    used = (used + rows) % each;
    left -= rows;
    return;
  }
  const bool is_permuted = plan_.options_.shuffle && plan_.options_.permutes_extents;
  while (rows > 0) {
    const std::int64_t extent = is_permuted ? extent_order_(position) : position;
    const Range stored = source.extent_rows(extent);
    const std::int64_t available = filter.count(stored);
    const std::int64_t taken = std::min(rows, available - used);
    const bool is_used_up = used + taken == available;
    if (runs != nullptr && taken > 0) {
      const std::int64_t first = filter.prefix_with(stored, used);
      const std::int64_t end = is_used_up ? stored.count : filter.prefix_with(stored, used + taken);
      runs->push_back(
          {.extent = extent,
           .rows = {.first = first, .count = end - first},
           .taken = taken,
           .stream = stream,
           .end_row = filter.takes_all() ? std::min(stored.count, used + left) : stored.count,
           .continues = !is_used_up && left > taken});
    }
    rows -= taken;
    left -= taken;
    used = is_used_up ? 0 : used + taken;
    position += is_used_up ? 1 : 0;
  }
}

}  // namespace stoker
