#pragma once

#include <memory>

#include "storage/file_system.h"

namespace stoker {

// Whatever is mounted on this machine. Follows symbolic links; a dangling one is Kind::kOther.
std::shared_ptr<const FileSystem> local_file_system();

}  // namespace stoker
