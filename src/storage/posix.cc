#include "storage/posix.h"

#include <system_error>

#include <fmt/format.h>

#include "core/error.h"

namespace stoker {

void throw_system_error(std::string_view path, std::string_view action, int error) {
  throw StorageError(fmt::format(
      "{}: cannot {}: {}.{}", path, action, std::generic_category().message(error),
      error == EMFILE ? " Raise the limit on open files (ulimit -n), or use fewer threads." : ""));
}

}  // namespace stoker
