#pragma once

#include <filesystem>
#include <string_view>

#include "core/units.h"

namespace stoker {

// Creates the folder and its parents, and checks that files can be made in it, so that a long run
// does not fail at its end. Throws StorageError.
void prepare_folder(const std::filesystem::path& folder);

// What this user may still write in an existing folder. Throws StorageError.
Bytes free_space(const std::filesystem::path& folder);

// Replaces a local file by writing, syncing and renaming: after a crash it is either whole and
// new, or as it was. Without `sync` that holds only if the host stays up. Throws StorageError, and
// then leaves no temporary file.
void publish_file(const std::filesystem::path& path, std::string_view contents, bool sync = true);

}  // namespace stoker
