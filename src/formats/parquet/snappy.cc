#include "formats/parquet/snappy.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

// Highway compiles the middle of this file once per instruction set, by including it again.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "formats/parquet/snappy.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// A stream is its size as a varint, then elements. The low two bits of an element's tag byte say
// what it is: 0, a literal that follows; 1 to 3, a copy of earlier output, whose distance takes
// one, two or four more bytes.
#ifndef STOKER_SNAPPY_COMMON
#define STOKER_SNAPPY_COMMON
namespace stoker::parquet_format {
namespace {

constexpr std::size_t kVector = 16;

struct Cursor {
  const std::uint8_t* in;
  const std::uint8_t* in_end;
  std::uint8_t* out_begin;
  std::uint8_t* out;
  std::uint8_t* out_end;
};

struct TagInfo {
  std::uint16_t length;  // above 64 for the rare tags that the fast loop leaves alone
  std::uint16_t distance_mask;
  std::uint16_t distance_high;
  std::uint16_t literal_bias;  // makes a literal count as a distant copy
};

constexpr auto kTags = [] {
  std::array<TagInfo, 256> tags{};
  for (unsigned tag = 0; tag < tags.size(); ++tag) {
    const auto length = static_cast<std::uint16_t>((tag >> 2U) + 1);
    const std::array<TagInfo, 4> by_kind{{
        {.length = length > 60 ? std::uint16_t{255} : length, .literal_bias = 64},
        {.length = static_cast<std::uint16_t>(4 + ((tag >> 2U) & 7U)),
         .distance_mask = 0xff,
         .distance_high = static_cast<std::uint16_t>(tag >> 5U << 8U)},
        {.length = length, .distance_mask = 0xffff},
        {.length = 255},
    }};
    tags.at(tag) = by_kind.at(tag & 3U);
  }
  return tags;
}();

// Row d repeats the first d bytes of a vector, as a copy from d bytes back does.
constexpr auto kRepeats = [] {
  std::array<std::array<std::uint8_t, 64>, kVector + 1> rows{};
  for (std::size_t distance = 1; distance < rows.size(); ++distance) {
    for (std::size_t i = 0; i < 64; ++i) rows.at(distance).at(i) = i % distance;
  }
  return rows;
}();

}  // namespace
}  // namespace stoker::parquet_format
#endif

HWY_BEFORE_NAMESPACE();
namespace stoker::parquet_format::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Decodes short elements for as long as both buffers have room to copy in whole vectors, and
// stops before anything else. Literals and copies alternate unpredictably in half-compressible
// data, so they share one sequence of instructions without a branch.
void decode_short_elements([[maybe_unused]] Cursor* cursor) {
#if HWY_TARGET != HWY_SCALAR
  constexpr std::ptrdiff_t kRoom = 80;  // a tag, 64 bytes, and the next tag
  if (cursor->in_end - cursor->in <= kRoom || cursor->out_end - cursor->out <= kRoom) return;
  const hn::Full128<std::uint8_t> vector;
  const std::uint8_t* const in_stop = cursor->in_end - kRoom;
  const std::uint8_t* const out_stop = cursor->out_end - kRoom;
  const std::uint8_t* const out_begin = cursor->out_begin;
  const std::uint8_t* in = cursor->in;
  std::uint8_t* out = cursor->out;
  while (in < in_stop && out < out_stop) {
    const std::size_t tag = *in;
    const TagInfo& info = kTags[tag];
    std::uint16_t following = 0;
    std::memcpy(&following, in + 1, sizeof following);
    const std::size_t distance = (following & info.distance_mask) + info.distance_high;
    const std::size_t reach = std::min(distance + info.literal_bias, kVector);
    if (HWY_UNLIKELY(reach == 0 || distance > static_cast<std::size_t>(out - out_begin))) break;

    // Masks, because compilers turn the plain conditions into branches.
    const std::size_t kind = tag & 3U;
    const std::uintptr_t if_literal = kind == 0 ? ~std::uintptr_t{0} : 0;
    const auto literal = reinterpret_cast<std::uintptr_t>(in + 1);
    const auto earlier = reinterpret_cast<std::uintptr_t>(out - distance);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* from =
        reinterpret_cast<const std::uint8_t*>(earlier ^ ((earlier ^ literal) & if_literal));

    const std::uint8_t* const repeats = kRepeats[reach].data();
    const auto first = hn::LoadU(vector, from);
    hn::StoreU(hn::TableLookupBytes(first, hn::LoadU(vector, repeats)), vector, out);
    if (HWY_UNLIKELY(info.length > kVector)) {
      if (info.length > 64) break;
      for (std::size_t at = kVector; at < 64; at += kVector) {
        hn::StoreU(reach < kVector ? hn::TableLookupBytes(first, hn::LoadU(vector, repeats + at))
                                   : hn::LoadU(vector, from + at),
                   vector, out + at);
      }
    }
    out += info.length;
    in += (kind + 1) + (((tag >> 2U) + 1) & if_literal);
  }
  cursor->in = in;
  cursor->out = out;
#endif
}

}  // namespace
}  // namespace stoker::parquet_format::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::parquet_format {
namespace {

HWY_EXPORT(decode_short_elements);

// Removes the stream's size from its front.
std::optional<Bytes> take_size(std::span<const std::byte>& compressed) {
  std::uint64_t size = 0;
  for (unsigned shift = 0; shift <= 28 && !compressed.empty(); shift += 7) {
    const auto byte = std::to_integer<std::uint64_t>(compressed.front());
    compressed = compressed.subspan(1);
    size |= (byte & 127U) << shift;
    if (byte < 128)
      return size >> 32U == 0 ? std::optional(static_cast<Bytes>(size)) : std::nullopt;
  }
  return std::nullopt;
}

bool take_number(Cursor& cursor, std::ptrdiff_t bytes, std::ptrdiff_t& number) {
  if (bytes > cursor.in_end - cursor.in) return false;
  number = 0;
  for (std::ptrdiff_t i = 0; i < bytes; ++i) number |= std::ptrdiff_t{*cursor.in++} << (8 * i);
  return true;
}

// Any one element, touching only its own bytes.
bool decode_element(Cursor& cursor) {
  const unsigned tag = *cursor.in++;
  const unsigned kind = tag & 3U;
  std::ptrdiff_t length = tag >> 2U;
  if (kind == 0) {
    if (length >= 60 && !take_number(cursor, length - 59, length)) return false;
    if (++length > std::min(cursor.in_end - cursor.in, cursor.out_end - cursor.out)) return false;
    cursor.out = std::copy_n(cursor.in, length, cursor.out);
    cursor.in += length;
    return true;
  }
  std::ptrdiff_t distance = 0;
  if (!take_number(cursor, kind == 3 ? 4 : kind, distance)) return false;
  distance += kTags.at(tag).distance_high;
  length = kind == 1 ? kTags.at(tag).length : length + 1;
  if (distance == 0 || distance > cursor.out - cursor.out_begin ||
      length > cursor.out_end - cursor.out) {
    return false;
  }
  for (; length > 0; --length, ++cursor.out) *cursor.out = cursor.out[-distance];
  return true;
}

}  // namespace

std::optional<Bytes> snappy_size(std::span<const std::byte> compressed) {
  constexpr Bytes kMostGrowth = 22;  // 3 bytes can copy 64
  const std::optional<Bytes> size = take_size(compressed);
  return size && *size <= std::ssize(compressed) * kMostGrowth ? size : std::nullopt;
}

bool snappy_decompress(std::span<const std::byte> compressed, std::span<std::byte> out) {
  if (take_size(compressed) != std::ssize(out)) return false;
  const auto* const in = reinterpret_cast<const std::uint8_t*>(compressed.data());
  auto* const begin = reinterpret_cast<std::uint8_t*>(out.data());
  Cursor cursor{.in = in,
                .in_end = in + compressed.size(),
                .out_begin = begin,
                .out = begin,
                .out_end = begin + out.size()};
  while (cursor.in < cursor.in_end) {
    HWY_DYNAMIC_DISPATCH(decode_short_elements)(&cursor);  // always leaves an element
    if (!decode_element(cursor)) return false;
  }
  return cursor.out == cursor.out_end;
}

}  // namespace stoker::parquet_format
#endif
