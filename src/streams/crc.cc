#include "streams/crc.h"

#include <isa-l/crc.h>

#include <algorithm>

#include "core/units.h"

namespace stoker {

std::uint32_t crc32(ByteView bytes, std::uint32_t before) {
  return crc32_gzip_refl(before, reinterpret_cast<const unsigned char*>(bytes.data()),
                         bytes.size());
}

std::uint32_t crc32c(ByteView bytes, std::uint32_t before) {
  std::uint32_t state = ~before;
  while (!bytes.empty()) {
    const auto size = static_cast<int>(std::min(std::ssize(bytes), kGiB));
    auto* first = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
    state = crc32_iscsi(first, size, state);
    bytes = bytes.subspan(size);
  }
  return ~state;
}

}  // namespace stoker
