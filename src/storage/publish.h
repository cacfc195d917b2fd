#pragma once

#include <filesystem>
#include <string_view>

namespace stoker {

// Creates the folder and its parents, and checks that files can be made in it, so that a long run
// does not fail at its end. Throws StorageError.
void prepare_folder(const std::filesystem::path& folder);

// Replaces a local file by writing, syncing and renaming: after a crash it is either whole and
// new, or as it was. Throws StorageError, and then leaves no temporary file.
void publish_file(const std::filesystem::path& path, std::string_view contents);

}  // namespace stoker
