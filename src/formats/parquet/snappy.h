#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "core/units.h"

// A decoder for Snappy's raw format. docs/performance.md measures it beside the library's.
namespace stoker::parquet_format {

// The size that `compressed` says it expands to. Nothing if no stream of its length could.
std::optional<Bytes> snappy_size(std::span<const std::byte> compressed);

// False unless `compressed` is a valid stream of exactly `out`'s size. Whatever the input, it
// touches nothing outside the two spans.
bool snappy_decompress(std::span<const std::byte> compressed, std::span<std::byte> out);

}  // namespace stoker::parquet_format
