#include "graph/store_folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cstdio>
#include <vector>

#include <fmt/format.h>

#include "core/error.h"
#include "graph/manifest_json.h"
#include "graph/store_files.h"
#include "graph/store_layout.h"
#include "storage/folders.h"
#include "storage/local.h"
#include "storage/path.h"

namespace stoker {
namespace {

namespace fs = std::filesystem;

// Whether it had to be made.
bool make_folder(const std::string& path) {
  if (is_in_bucket(path)) {
    throw ConfigError(fmt::format(
        "{}: a graph store is mapped into memory, so it must be local. Write it to a local "
        "folder, and copy it from there.",
        absolute_path(path)));
  }
  const bool is_new = !local_file_system()->stat(path);
  local_file_system()->prepare_folder(path);
  return is_new;
}

bool is_real_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(fs::symlink_status(path, ignored));
}

// Those named `prefix` and then a number, of `length` digits unless that is 0. Follows no link.
std::vector<fs::path> numbered_folders(const fs::path& parent, std::string_view prefix,
                                       std::size_t length = 0) {
  std::vector<fs::path> found;
  std::error_code error;
  for (fs::directory_iterator entry(parent, error); entry != end(entry); entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.starts_with(prefix) && (length == 0 || name.size() == prefix.size() + length) &&
        name.find_first_not_of("0123456789abcdef", prefix.size()) == std::string::npos &&
        is_real_folder(*entry)) {
      found.push_back(*entry);
    }
  }
  return found;
}

// By name, so that whatever else was put there stays, with its folders.
void remove_data_folder(const fs::path& folder) {
  if (!is_real_folder(folder)) return;
  for (const fs::path& part : numbered_folders(folder, kPartFolderPrefix)) {
    for (const PartArray array : kPartArrays) unlink((part / file_name(array)).c_str());
    remove_folder_if_empty(part);
  }
  unlink((folder / kOrderFileName).c_str());
  unlink((folder / kGraphManifestName).c_str());
  remove_folder_if_empty(folder);
}

void move_file(const fs::path& name, const fs::path& from, const fs::path& to) {
  if (std::rename((from / name).c_str(), (to / name).c_str()) != 0)
    throw_system_error((to / name).native(), "replace");
}

}  // namespace

StoreFolder::StoreFolder(const std::string& path)
    : path_(path),
      staging_(path_ / ".stoker-staging"),
      is_new_(make_folder(path)),
      lock_(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  // A file system that cannot lock a folder is no reason to refuse.
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw StorageError(fmt::format(
        "{}: another process is writing a graph store there. Wait for it, or choose another "
        "folder.",
        path));
  }
  remove_data_folder(staging_);
  staged_.emplace([this] { local_file_system()->prepare_folder(staging_); },
                  [this] {
                    // The writer may be adding a file, until the folder is gone.
                    for (int round = 0; round < 3; ++round) remove_data_folder(staging_);
                    if (is_new_) remove_folder_if_empty(path_);
                  });
}

// File by file, since the data folder may exist: it then has the same contents, or damaged ones.
void StoreFolder::publish(const GraphManifest& manifest) const {
  const fs::path data = path_ / data_folder_name(manifest.fingerprint);
  for (int part = 0; part < manifest.part_count(); ++part) {
    const fs::path name = part_folder_name(part);
    local_file_system()->prepare_folder(data / name);
    for (const PartArray array : kPartArrays) move_file(name / file_name(array), staging_, data);
  }
  move_file(kOrderFileName, staging_, data);
  for (int part = 0; part < manifest.part_count(); ++part)
    sync_folder(data / part_folder_name(part));
  sync_folder(data);
  sync_folder(path_);

  const std::string text = encode_graph_manifest(manifest);
  AppendedFile file(staging_ / kGraphManifestName, std::ssize(text), kMiB);
  file.append(bytes_of(text));
  file.finish();
  move_file(kGraphManifestName, staging_, path_);
  sync_folder(path_);

  for (const fs::path& other : numbered_folders(path_, kDataFolderPrefix, 16)) {
    if (other.filename() != data.filename()) remove_data_folder(other);
  }
}

}  // namespace stoker
