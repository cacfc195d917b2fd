#include "storage/publish.h"

#include <fcntl.h>

#include <cstdio>
#include <random>

#include <fmt/format.h>

#include "storage/posix.h"

namespace stoker {

void prepare_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw_system_error(folder.native(), "create the folder", error.value());
  if (access(folder.c_str(), W_OK | X_OK) != 0) throw_system_error(folder.native(), "write there");
}

void publish_file(const std::filesystem::path& path, std::string_view contents) {
  const std::filesystem::path folder = std::filesystem::absolute(path).parent_path();
  // Random, because ranks on different hosts may share a folder and a process id.
  const std::filesystem::path temporary =
      folder / fmt::format(".{}.{:08x}.tmp", path.filename().native(), std::random_device()());
  const Descriptor file(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file.get() < 0) throw_system_error(path.native(), "write");
  try {
    while (!contents.empty()) {
      const ssize_t written = write(file.get(), contents.data(), contents.size());
      if (written < 0 && errno != EINTR) throw_system_error(path.native(), "write");
      if (written > 0) contents.remove_prefix(written);
    }
    if (fsync(file.get()) != 0) throw_system_error(path.native(), "sync");
    if (rename(temporary.c_str(), path.c_str()) != 0) throw_system_error(path.native(), "replace");
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
  // Makes the rename last. Some network file systems refuse, having done so already.
  const Descriptor directory(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (directory.get() >= 0) fsync(directory.get());
}

}  // namespace stoker
