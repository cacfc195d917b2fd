#include "dlio/data_listing.h"

#include <algorithm>
#include <map>
#include <ranges>

#include <fmt/format.h>

#include "comm/collective.h"
#include "core/text.h"
#include "dlio/data_layout.h"
#include "formats/records/dlio_name.h"
#include "storage/local.h"

namespace stoker::dlio {
namespace {

using FileVisitor = std::function<void(std::string_view subfolder, std::string_view name)>;

// Files of the format, in the folder and its subfolders.
void each_file(const DataSpec& data, const SplitSpec& split, const FileVisitor& visit) {
  const auto file_system = local_file_system();
  const std::string extension = '.' + data.format->name;
  const auto list = [&](const std::string& subfolder, std::vector<std::string>& others) {
    const std::string folder = data.folder / split.name / subfolder;
    const std::optional<FileInfo> found = file_system->stat(folder);
    if (!found || found->kind != FileInfo::Kind::kFolder) return;
    file_system->list(folder, [&](std::string_view name) {
      if (name.starts_with('.')) return;
      if (name.ends_with(extension)) visit(subfolder, name);
      if (subfolder.empty() && name.find('.') == std::string_view::npos) others.emplace_back(name);
    });
  };
  std::vector<std::string> subfolders;
  list("", subfolders);
  for (const std::string& subfolder : subfolders) list(subfolder, subfolders);
}

// Either "=" and the count that the files were generated with, or their paths, each before a null.
std::string choose_files(const DataSpec& data, const SplitSpec& split,
                         std::vector<std::string>& warnings) {
  std::int64_t total = 0;
  std::map<std::int64_t, std::int64_t> generated;  // how many are in place, by their names' count
  each_file(data, split, [&](std::string_view subfolder, std::string_view name) {
    ++total;
    const auto parsed = parse_dlio_name(name);
    if (parsed && parsed->prefix == data.prefix && parsed->extension == data.format->name &&
        subfolder == subfolder_name(split, parsed->index)) {
      ++generated[parsed->count];
    }
  });
  const std::string folder = data.folder / split.name;
  const std::string found = counted(total, data.format->name + " file");
  if (total < split.files) {
    throw ConfigError(
        fmt::format("{} is {}, but {} has {}. Generate the data with "
                    "++workload.workflow.generate_data=True, or correct the folder or the count.",
                    split.count_key, format_count(split.files), folder, found));
  }
  const bool has_own_set = generated[split.files] == split.files;
  if (total > split.files) {
    warnings.push_back(
        fmt::format("{} has {}, but {} is {}, so only {} are read.", folder, found, split.count_key,
                    format_count(split.files),
                    has_own_set ? "those generated with that count" : "the first by name"));
  }
  if (has_own_set || generated[total] == total)
    return fmt::format("={}", has_own_set ? split.files : total);

  std::vector<std::pair<std::string, std::string>> files;
  each_file(data, split, [&](std::string_view subfolder, std::string_view name) {
    files.emplace_back(name, subfolder);
  });
  if (std::ssize(files) < split.files)
    throw StorageError(folder +
                       ": it changed while it was listed. Leave the data alone during a run.");
  std::ranges::sort(files);
  std::string paths;
  for (const auto& [name, subfolder] : files | std::views::take(split.files)) {
    paths += (std::filesystem::absolute(folder) / subfolder / name).native() + '\0';
  }
  return paths;
}

}  // namespace

PathOf find_split(const DataSpec& data, const SplitSpec& split, Communicator& job,
                  std::vector<std::string>& warnings) {
  const std::string chosen =
      from_first_rank(job, [&] { return choose_files(data, split, warnings); });
  if (chosen.starts_with('=')) {
    return [&data, &split, count = parse_integer(chosen.substr(1)).value_or(0)](std::int64_t file) {
      return file_path(data, split, file, count);
    };
  }
  auto paths = std::make_shared<std::vector<std::string>>();
  for (const auto path : std::views::split(chosen, '\0'))
    paths->emplace_back(path.begin(), path.end());
  return [paths](std::int64_t file) { return paths->at(file); };
}

}  // namespace stoker::dlio
