#pragma once

#include <unistd.h>

#include <cerrno>
#include <string_view>

namespace stoker {

// Throws StorageError: "<path>: cannot <action>: <reason>."
[[noreturn]] void throw_system_error(std::string_view path, std::string_view action,
                                     int error = errno);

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

 private:
  int number_;
};

}  // namespace stoker
