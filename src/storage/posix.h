#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include "core/units.h"

namespace stoker {

// Throws StorageError: "<path>: cannot <action>: <reason>."
[[noreturn]] void throw_system_error(std::string_view path, std::string_view action,
                                     int error = errno);

// O_DIRECT needs addresses, offsets and sizes that are multiples of the device's block.
inline constexpr Bytes kDirectAlignment = 4096;

// The first such address from `address` on.
inline std::byte* align_for_direct(std::byte* address) {
  return address + (-reinterpret_cast<std::uintptr_t>(address) % kDirectAlignment);
}

// Owns a file descriptor, which may be negative: a failed open.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  [[nodiscard]] int get() const { return number_; }
  int close() { return ::close(std::exchange(number_, -1)); }

 private:
  int number_;
};

}  // namespace stoker
