#include "storage/find_files.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "core/error.h"
#include "core/text.h"

namespace stoker {
namespace {

using Kind = FileInfo::Kind;

// On a network file system each stat is a round trip, so many run at once.
constexpr int kStatThreads = 16;
constexpr std::int64_t kNamesPerThread = 64;

bool is_litter(std::string_view name) {
  constexpr auto kSuffixes = std::to_array<std::string_view>(
      {".crc", ".tmp", ".temp", ".part", ".partial", ".incomplete", ".gstmp", "~", "_$folder$"});
  const bool is_partition = name.find('=') != std::string_view::npos;  // as in _year=2020
  return name.starts_with('.') || (name.starts_with('_') && !is_partition) ||
         std::ranges::any_of(kSuffixes, [&](auto suffix) { return name.ends_with(suffix); });
}

bool has_wildcard(std::string_view text) {
  return text.find_first_of("*?[") != std::string_view::npos;
}

std::string join(const std::string& folder, std::string_view name) {
  return fmt::format("{}{}{}", folder, folder.ends_with('/') ? "" : "/", name);
}

void in_parallel(std::int64_t count, const Poll& poll,
                 const std::function<void(std::int64_t)>& work) {
  const auto threads = std::min<std::int64_t>(kStatThreads, divide_up(count, kNamesPerThread));
  parallel_for(count, static_cast<int>(threads), work, poll);
}

// The search for one pattern.
class Search {
 public:
  Search(const FileSystem& file_system, const Poll& poll)
      : file_system_(file_system), poll_(poll) {}

  // `segments` is what is left of the pattern below `entry`.
  void match(const FileInfo& entry, std::span<const std::string> segments) {
    if (segments.empty()) {
      take(entry);
      return;
    }
    const std::string& segment = segments.front();
    if (segment == "**" && segments.size() == 1) {
      if (entry.kind == Kind::kFolder) take(entry);
    } else if (entry.kind != Kind::kFolder) {
      return;
    } else if (segment == "**") {
      match_at_any_depth(entry, segments.subspan(1));
    } else if (const auto literal = file_system_.stat(join(entry.path, segment))) {
      match(*literal, segments.subspan(1));
    } else if (has_wildcard(segment)) {
      for (const FileInfo& child : children(entry, segment)) match(child, segments.subspan(1));
    }
  }

  void finish(Listing& found) {
    std::ranges::sort(candidates_, {}, &FileInfo::path);
    const auto repeats = std::ranges::unique(candidates_, {}, &FileInfo::path);
    candidates_.erase(repeats.begin(), repeats.end());
    found.files = std::move(candidates_);
    for (const std::string& table : delta_tables_) {
      found.warnings.push_back(
          fmt::format("{} is a Delta table. Its log is not read, so files that the table has "
                      "replaced or deleted are read too. Pass the list of its live files instead.",
                      table));
    }
  }

 private:
  void take(const FileInfo& entry) {
    if (entry.kind != Kind::kFolder) {
      candidates_.push_back(entry);
    } else if (taken_folders_.insert(entry.version).second) {  // links may form a loop
      for (const FileInfo& child : children(entry, "*")) take(child);
    }
  }

  void match_at_any_depth(const FileInfo& folder, std::span<const std::string> segments) {
    if (!searched_folders_.emplace(folder.version, segments.size()).second) return;
    match(folder, segments);
    for (const FileInfo& child : children(folder, "*")) {
      if (child.kind == Kind::kFolder) match_at_any_depth(child, segments);
    }
  }

  // Sorted, and without litter unless `glob` itself looks like litter, as "_part*" does.
  std::vector<FileInfo> children(const FileInfo& folder, const std::string& glob) {
    if (poll_) poll_();
    std::vector<std::string> names;
    file_system_.list(folder.path, [&](std::string_view name) { names.emplace_back(name); });
    if (std::ranges::count(names, "_delta_log") > 0) delta_tables_.insert(folder.path);
    std::erase_if(names, [&](const std::string& name) {
      return fnmatch(glob.c_str(), name.c_str(), FNM_PERIOD) != 0 ||
             (is_litter(name) && !is_litter(glob));
    });
    std::ranges::sort(names);
    std::vector<FileInfo> entries(names.size());
    in_parallel(std::ssize(names), poll_, [&](std::int64_t i) {
      const std::string path = join(folder.path, names[i]);
      entries[i] = file_system_.stat(path).value_or(FileInfo{.path = path, .kind = Kind::kOther});
    });
    return entries;
  }

  const FileSystem& file_system_;
  const Poll& poll_;
  std::vector<FileInfo> candidates_;
  std::set<std::uint64_t> taken_folders_;
  std::set<std::pair<std::uint64_t, std::size_t>> searched_folders_;
  std::set<std::string> delta_tables_;
};

// The segments of the absolute path, so that a later change of directory does no harm.
std::vector<std::string> segments_of(std::string_view pattern) {
  if (pattern.starts_with("file://")) pattern.remove_prefix(std::string_view("file://").size());
  if (const auto scheme = pattern.find("://"); scheme != std::string_view::npos) {
    throw ConfigError(fmt::format(
        "\"{}\": {}:// is not supported. Copy or mount the data, and pass its local path.", pattern,
        pattern.substr(0, scheme)));
  }
  if (pattern.empty() || pattern.find('\0') != std::string_view::npos) {
    throw ConfigError("a path is empty or holds a null byte. Give a file, a folder or a pattern.");
  }
  std::vector<std::string> segments;
  for (const auto& segment : std::filesystem::absolute(pattern).relative_path()) {
    if (!segment.empty() && segment != ".") segments.push_back(segment);
  }
  return segments;
}

void choose_from(Listing& listing, const FileFilter& filter, const Poll& poll, FoundFiles& found) {
  std::vector<FileInfo>& files = listing.files;
  std::vector<char> accepted(files.size());
  in_parallel(std::ssize(files), poll, [&](std::int64_t i) {
    accepted[i] = listing.is_named || filter.accepts(files[i]) ? 1 : 0;
  });
  std::vector<std::string> rejected;
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (accepted[i] != 0) {
      found.files.push_back(std::move(files[i]));
    } else if (!files[i].path.ends_with(".idx")) {
      rejected.push_back(std::filesystem::path(files[i].path).filename());
    }
  }
  if (std::ranges::count(accepted, 1) == 0) {
    throw ConfigError(fmt::format("\"{}\" matches no {} file{}. Check the path or pattern.",
                                  listing.pattern, filter.format,
                                  rejected.empty() ? "" : ", only " + quoted_list(rejected)));
  }
  if (!rejected.empty()) {
    found.warnings.push_back(fmt::format("Skipped {} in \"{}\" as not {}: {}.",
                                         counted(std::ssize(rejected), "file"), listing.pattern,
                                         filter.format, quoted_list(rejected)));
  }
  std::ranges::move(listing.warnings, std::back_inserter(found.warnings));
  found.patterns.push_back(std::move(listing.pattern));
}

}  // namespace

std::vector<Listing> list_files(const FileSystem& file_system,
                                std::span<const std::string> patterns, const Poll& poll) {
  if (patterns.empty()) {
    throw ConfigError("the list of files is empty. Give a file, a folder or a pattern.");
  }
  std::vector<Listing> listings;
  for (const std::string& pattern : patterns) {
    const std::vector<std::string> segments = segments_of(pattern);
    std::string path = "/";
    for (const std::string& segment : segments) path = join(path, segment);

    const auto named = file_system.stat(path);
    if (named && named->kind != Kind::kFolder) {
      listings.push_back({.pattern = pattern, .files = {*named}, .is_named = true});
      continue;
    }
    if (!named && !has_wildcard(pattern)) {
      throw ConfigError(fmt::format("\"{}\" does not exist. Check the path.", pattern));
    }
    Search search(file_system, poll);
    search.match({.path = "/", .kind = Kind::kFolder}, segments);
    search.finish(listings.emplace_back(pattern));
  }
  return listings;
}

FoundFiles choose_files(std::vector<Listing> listings, const FileFilter& filter, const Poll& poll) {
  FoundFiles found;
  for (Listing& listing : listings) choose_from(listing, filter, poll, found);
  for (const FileInfo& file : found.files) {
    if (file.kind != Kind::kFile) {
      throw StorageError(fmt::format(
          "{}: this is a broken link, a pipe or a device, not a file. Mend or remove it.",
          file.path));
    }
  }
  return found;
}

}  // namespace stoker
