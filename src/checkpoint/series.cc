#include "checkpoint/series.h"

#include <algorithm>

#include <fmt/format.h>

#include "checkpoint/manifest.h"
#include "core/error.h"
#include "core/text.h"
#include "core/threads.h"
#include "storage/folders.h"
#include "storage/path.h"

namespace stoker {
namespace {

bool has_manifest(const FileSystem& storage, const std::string& folder) {
  return storage.stat(join_path(folder, kManifestName)).has_value();
}

}  // namespace

std::string step_folder(const std::string& series, std::int64_t step) {
  return join_path(series, fmt::format("{}{:08}", kStepPrefix, step));
}

std::vector<SavedStep> saved_steps(const FileSystem& storage, const std::string& series) {
  std::vector<SavedStep> found;
  storage.list(series, FileSystem::Depth::kFolder, [&](std::string_view name, const FileInfo*) {
    if (!name.starts_with(kStepPrefix)) return;
    if (const auto step = parse_integer(name.substr(kStepPrefix.size())))
      found.push_back({.step = *step, .folder = join_path(series, name)});
  });
  std::erase_if(found, [&](const SavedStep& one) { return !has_manifest(storage, one.folder); });
  std::ranges::sort(found, {}, &SavedStep::step);
  return found;
}

std::string newest_checkpoint(const FileSystem& storage, const std::string& path) {
  if (has_manifest(storage, path)) return path;
  const std::vector<SavedStep> steps = saved_steps(storage, path);
  if (!steps.empty()) return steps.back().folder;
  throw ConfigError(
      fmt::format("\"{}\" holds no finished checkpoint: there is no {} in it, or in a folder {}N "
                  "of it. Give the --checkpoint_dir of a run, or a folder in it.",
                  path, kManifestName, kStepPrefix));
}

void retire_checkpoint(const FileSystem& storage, const std::string& folder) {
  std::vector<SavedFile> files;
  try {
    files = read_manifest(storage, folder);
  } catch (const DataError&) {
    if (!has_manifest(storage, folder)) return;  // of a damaged one, no file is known
  } catch (const StorageError&) {
    if (has_manifest(storage, folder)) throw;
    return;  // another host has removed it
  }
  storage.remove(join_path(folder, kManifestName));
  parallel_for(std::ssize(files), 8,
               [&](std::int64_t file) { storage.remove(join_path(folder, files[file].name)); });
}

void keep_newest(const FileSystem& storage, const std::string& series, std::int64_t count) {
  const std::vector<SavedStep> steps = saved_steps(storage, series);
  for (std::int64_t old = 0; old < std::ssize(steps) - count; ++old) {
    retire_checkpoint(storage, steps[old].folder);
    remove_folder_if_empty(steps[old].folder);
  }
}

}  // namespace stoker
