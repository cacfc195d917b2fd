#pragma once

#include <optional>
#include <string>

#include "core/batch.h"
#include "core/bytes.h"
#include "storage/output.h"

namespace stoker::image {

// Rows, columns and, unless it is grey, channels.
struct Pixels {
  [[nodiscard]] Bytes bytes() const { return element_count(shape) * size_of(dtype); }

  DType dtype = DType::kUInt8;
  Shape shape;
};

struct Codec {
  std::string_view signature;
  // Nothing if the header is invalid, or not all in `start`.
  std::optional<Pixels> (*describe)(ByteView start);
  // Fills `out`, which has room for what describe() gave. Returns what is wrong, or nothing.
  std::string (*decode)(ByteView file, bool check_crc, std::byte* out);
  // Of an 8-bit grey image.
  void (*encode)(ByteView pixels, int height, int width, Output& out);
};

const Codec& jpeg_codec();
const Codec& png_codec();

}  // namespace stoker::image
