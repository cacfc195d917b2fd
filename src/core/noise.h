#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/dtype.h"
#include "core/random.h"

namespace stoker {

// An endless run of random values that storage can neither compress nor deduplicate. Any part
// can be made without the rest. Floating-point values are finite.
class Noise {
 public:
  Noise(Random random, DType dtype);

  // The bytes from `offset` on.
  void fill(Bytes offset, std::span<std::byte> out) const;

 private:
  template <bool kIsAnyPatternValid>
  [[nodiscard]] std::uint64_t word(std::uint64_t index) const;

  std::uint64_t key_;
  // Masks over each value in a word.
  std::uint64_t kept_bits_ = ~std::uint64_t{0};
  std::uint64_t exponent_bits_ = 0;
  std::uint64_t exponent_ones_ = 0;
};

}  // namespace stoker
