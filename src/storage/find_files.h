#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/threads.h"
#include "storage/file_system.h"

namespace stoker {

struct FoundFiles {
  std::vector<FileInfo> files;  // with absolute paths
  std::vector<std::string> warnings;
};

// Which of the files that a folder or a wildcard turns up are data.
struct FileFilter {
  std::string format;                            // for messages: "Parquet"
  std::function<bool(const FileInfo&)> accepts;  // called on several threads
};

// Expands each pattern (a file, a folder searched recursively, or a glob with *, ?, [] and **)
// into its files sorted by path, and joins the results in the order given. A file named outright
// is always taken. Litter is passed over silently: hidden names, names such as _SUCCESS, and
// temporary files. Other files that `filter` rejects are named in a warning.
// Throws ConfigError if a pattern yields nothing.
FoundFiles find_files(const FileSystem& file_system, std::span<const std::string> patterns,
                      const FileFilter& filter, const Poll& poll = {});

}  // namespace stoker
