#include "storage/posix.h"

#include <system_error>

#include <fmt/format.h>

#include "core/error.h"

namespace stoker {

void throw_system_error(std::string_view path, std::string_view action, int error) {
  std::string_view way_out;
  if (error == EMFILE)
    way_out = " Raise the limit on open files (ulimit -n), or use fewer threads.";
  if (error == ENOSPC || error == EDQUOT) way_out = " Free some space, or choose another folder.";
  if (error == EFBIG)
    way_out = " Raise the limit on file size (ulimit -f), or choose another folder.";
  throw StorageError(fmt::format("{}: cannot {}: {}.{}", path, action,
                                 std::generic_category().message(error), way_out));
}

}  // namespace stoker
