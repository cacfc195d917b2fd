#include "core/noise.h"

#include <algorithm>
#include <cstring>

namespace stoker {
namespace {

constexpr Bytes kWord = 8;

std::uint64_t exponent_bits_of(DType dtype) {
  switch (dtype) {
    case DType::kFloat16:
      return 0x7c007c007c007c00U;
    case DType::kBFloat16:
      return 0x7f807f807f807f80U;
    case DType::kFloat32:
      return 0x7f8000007f800000U;
    case DType::kFloat64:
      return 0x7ff0000000000000U;
    default:
      return 0;
  }
}

}  // namespace

Noise::Noise(Random random, DType dtype)
    : key_(random.next()),
      exponent_bits_(exponent_bits_of(dtype)),
      exponent_ones_(exponent_bits_ & ~(exponent_bits_ << 1U)) {
  if (dtype == DType::kBool) kept_bits_ = 0x0101010101010101U;
}

// Folding one wide product takes half the time of mix_bits().
template <bool kIsAnyPatternValid>
std::uint64_t Noise::word(std::uint64_t index) const {
  const std::uint64_t counter = key_ + (index * 0x9e3779b97f4a7c15U);
  const __uint128_t product = static_cast<__uint128_t>(counter) * (counter ^ 0xbf58476d1ce4e5b9U);
  const auto bits =
      static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64U);
  if constexpr (kIsAnyPatternValid) return bits;
  // An exponent of all ones carries into the sign's place, and then loses its top bit.
  const std::uint64_t carries = ((bits & exponent_bits_) + exponent_ones_) & ~exponent_bits_;
  return (bits ^ (carries >> 1U)) & kept_bits_;
}

void Noise::fill(Bytes offset, std::span<std::byte> out) const {
  const Noise self = *this;  // a store through std::byte* could change any member
  const bool is_any_pattern_valid = exponent_bits_ == 0 && kept_bits_ == ~std::uint64_t{0};
  std::byte* next = out.data();
  for (const Bytes end = offset + std::ssize(out); offset < end;) {
    const auto first = static_cast<std::uint64_t>(offset / kWord);
    const std::uint64_t words = offset % kWord == 0 ? (end - offset) / kWord : 0;
    Bytes size = static_cast<Bytes>(words) * kWord;
    if (words == 0) {
      const std::uint64_t bits = self.word<false>(first) >> (8 * (offset % kWord));
      size = std::min(end - offset, kWord - (offset % kWord));
      std::memcpy(next, &bits, size);
    }
#pragma GCC unroll 4
    for (std::uint64_t i = 0; is_any_pattern_valid && i < words; ++i) {
      const std::uint64_t bits = self.word<true>(first + i);
      std::memcpy(next + (i * kWord), &bits, kWord);
    }
    for (std::uint64_t i = 0; !is_any_pattern_valid && i < words; ++i) {
      const std::uint64_t bits = self.word<false>(first + i);
      std::memcpy(next + (i * kWord), &bits, kWord);
    }
    next += size;
    offset += size;
  }
}

}  // namespace stoker
