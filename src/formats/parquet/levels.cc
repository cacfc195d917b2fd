#include "formats/parquet/levels.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace stoker::parquet_format {
namespace {

// Calls repeated(level, count) or packed(bytes, count) for each run, cut to `count` levels in all.
// False as soon as one of them is, or if the runs are malformed.
template <typename Repeated, typename Packed>
bool check_runs(std::span<const std::byte> encoded, int width, std::int64_t count,
                Repeated repeated, Packed packed) {
  while (count > 0) {
    std::uint64_t header = 0;
    for (unsigned shift = 0, more = 1; more != 0; shift += 7) {
      if (encoded.empty() || shift > 28) return false;
      const auto byte = std::to_integer<std::uint64_t>(encoded.front());
      encoded = encoded.subspan(1);
      header |= (byte & 127U) << shift;
      more = byte >> 7U;
    }
    const auto length = static_cast<std::int64_t>(header >> 1U);
    const bool is_packed = (header & 1U) != 0;
    const std::int64_t levels = std::min(count, is_packed ? length * 8 : length);
    const std::int64_t size = is_packed ? ((levels * width) + 7) / 8 : 1;
    if (levels == 0 || size > std::ssize(encoded)) return false;
    if (!(is_packed ? packed(encoded.first(size), levels)
                    : repeated(std::to_integer<int>(encoded.front()), levels))) {
      return false;
    }
    encoded = encoded.subspan(size);
    count -= levels;
  }
  return true;
}

int packed_level(std::span<const std::byte> bytes, int width, std::int64_t index) {
  const auto bit = static_cast<std::size_t>(index * width);
  auto bits = std::to_integer<unsigned>(bytes[bit / 8]);
  if ((bit / 8) + 1 < bytes.size()) bits |= std::to_integer<unsigned>(bytes[(bit / 8) + 1]) << 8U;
  return static_cast<int>((bits >> (bit % 8)) & ((1U << static_cast<unsigned>(width)) - 1));
}

int width_for(std::size_t max_level) { return static_cast<int>(std::bit_width(max_level)); }

// The repetition levels of regular rows, from some value on.
class ExpectedLevels {
 public:
  ExpectedLevels(std::span<const std::int64_t> strides, std::int64_t first)
      : strides_(strides),
        depth_(static_cast<int>(strides.size())),
        inner_(strides.back()),
        position_(first),
        to_next_list_((inner_ - (first % inner_)) % inner_) {
    for (std::int64_t bit = 0; bit < 64; bit += inner_) list_starts_ |= std::uint64_t{1} << bit;
  }

  bool match_repeated(int level, std::int64_t count) {
    if (level == depth_ || strides_.front() == 1) {
      const bool matches = level == depth_ ? count <= to_next_list_ : level == 0;
      advance(count);
      return matches;
    }
    for (; count > 0; --count) {
      if (next() != level) return false;
    }
    return true;
  }

  bool match_packed(std::span<const std::byte> bytes, std::int64_t count) {
    if (depth_ == 1) return match_bits(bytes, count);
    const int width = width_for(depth_);
    for (std::int64_t i = 0; i < count; ++i) {
      if (next() != packed_level(bytes, width, i)) return false;
    }
    return true;
  }

 private:
  // Flat lists have one bit per value, clear where a row starts: 64 are compared at a time.
  bool match_bits(std::span<const std::byte> bytes, std::int64_t count) {
    for (std::int64_t done = 0; done < count; done += 64) {
      const std::int64_t bits = std::min<std::int64_t>(64, count - done);
      std::uint64_t found = 0;
      std::memcpy(&found, &bytes[done / 8], (bits + 7) / 8);
      const std::uint64_t expected = to_next_list_ < 64 ? ~(list_starts_ << to_next_list_) : ~0ULL;
      if ((found ^ expected) << (64 - bits) != 0) return false;
      advance(bits);
    }
    return true;
  }

  int next() {
    int level = depth_;
    if (to_next_list_ == 0) {
      level = 0;
      while (position_ % strides_[level] != 0) ++level;
    }
    advance(1);
    return level;
  }

  void advance(std::int64_t count) {
    position_ += count;
    to_next_list_ -= count;
    if (to_next_list_ < 0) to_next_list_ += inner_;
    if (to_next_list_ < 0) to_next_list_ = (inner_ - (position_ % inner_)) % inner_;
  }

  std::span<const std::int64_t> strides_;
  int depth_;
  std::int64_t inner_;
  std::int64_t position_;
  std::int64_t to_next_list_;  // values until an innermost list starts
  std::uint64_t list_starts_ = 0;
};

constexpr int kMostLevel = 255;  // a repeated run's level is then one byte

}  // namespace

bool all_defined(std::span<const std::byte> encoded, int max_level, std::int64_t count) {
  const int width = width_for(max_level);
  const auto repeated = [&](int level, std::int64_t) { return level == max_level; };
  const auto packed = [&](std::span<const std::byte> bytes, std::int64_t levels) {
    // Eight levels fill `width` bytes, so after the first eight the bytes just repeat.
    const std::int64_t whole = levels / 8 * 8;
    if (whole > 8 && std::memcmp(bytes.data(), &bytes[width], (whole - 8) / 8 * width) != 0) {
      return false;
    }
    for (std::int64_t i = 0; i < levels; i = i == 7 ? whole : i + 1) {
      if (packed_level(bytes, width, i) != max_level) return false;
    }
    return true;
  };
  return max_level <= kMostLevel && check_runs(encoded, width, count, repeated, packed);
}

bool repeats_regularly(std::span<const std::byte> encoded, std::span<const std::int64_t> strides,
                       std::int64_t first, std::int64_t count) {
  ExpectedLevels expected(strides, first);
  return strides.size() <= kMostLevel &&
         check_runs(
             encoded, width_for(strides.size()), count,
             [&](int level, std::int64_t levels) { return expected.match_repeated(level, levels); },
             [&](auto bytes, std::int64_t levels) { return expected.match_packed(bytes, levels); });
}

}  // namespace stoker::parquet_format
