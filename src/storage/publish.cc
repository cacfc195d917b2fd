#include "storage/publish.h"

#include "storage/staged_file.h"

namespace stoker {

void prepare_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw_system_error(folder.native(), "create the folder", error.value());
  if (access(folder.c_str(), W_OK | X_OK) != 0) throw_system_error(folder.native(), "write there");
}

Bytes free_space(const std::filesystem::path& folder) {
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space(folder, error);
  if (error) throw_system_error(folder.native(), "tell the free space", error.value());
  // Some FUSE file systems give no figures at all.
  return static_cast<Bytes>(
      space.capacity == 0 ? kMostBytes : std::min<std::uintmax_t>(space.available, kMostBytes));
}

void publish_file(const std::filesystem::path& path, std::string_view contents, bool sync) {
  StagedFile file(path, {.has_rivals = true});
  file.write(contents);
  file.finish();
  if (sync) file.sync();
  file.publish();
  if (sync) sync_folder(std::filesystem::absolute(path).parent_path());
}

}  // namespace stoker
