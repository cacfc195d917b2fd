#include "formats/format.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include <fmt/format.h>

#include "core/error.h"
#include "core/text.h"
#include "formats/criteo/recognition.h"
#include "formats/known_formats.h"
#include "storage/path.h"

namespace stoker {
namespace {

// The first wins a tie.
const std::vector<Format>& all_formats() {
  static const std::vector<Format> formats{parquet_file_format(),
                                           tfrecord_format(),
                                           npz_format(),
                                           npy_format(),
                                           hdf5_format(),
                                           jpeg_format(),
                                           png_format(),
                                           indexed_format("indexed_binary"),
                                           indexed_format("mmap_indexed_binary"),
                                           csv_format(),
                                           criteo_format(),
                                           synthetic_format()};
  return formats;
}

bool has_name_of(const Format& format, const FileInfo& file) {
  std::string name = lower_case(last_name(file.path));
  for (const std::string_view suffix : {".gz", ".bz2", ".xz", ".zip"}) {
    if (format.has_records() && name.ends_with(suffix)) name.resize(name.size() - suffix.size());
  }
  const std::size_t dot = std::min(name.rfind('.'), name.size());
  const std::string extension = name.substr(dot, name.find('-', dot) - dot);
  return std::ranges::count(format.extensions, extension) > 0;
}

bool has_signature_of(const Format& format, const FileSystem& file_system, const FileInfo& file) {
  std::array<std::byte, 12> start{};
  if (format.has_signature == nullptr || file.size < 4) return false;
  file_system.open(file, unreported_reads())
      ->read_at(0, std::span(start).first(std::min(file.size, std::ssize(start))));
  return format.has_signature(start);
}

// Null if there are no signs of any.
const Format* commonest_format(const FileSystem& file_system,
                               const std::vector<Listing>& listings) {
  constexpr std::int64_t kMostOpened = 16;
  const std::vector<Format>& formats = all_formats();
  std::vector<std::int64_t> counts(formats.size());
  std::int64_t opened = 0;
  for (const Listing& listing : listings) {
    for (const FileInfo& file : listing.files) {
      auto found = std::ranges::find_if(
          formats, [&](const Format& format) { return has_name_of(format, file); });
      if (found == formats.end() && !file.path.ends_with(".idx") && ++opened <= kMostOpened) {
        found = std::ranges::find_if(formats, [&](const Format& format) {
          return has_signature_of(format, file_system, file);
        });
      }
      if (found != formats.end()) ++counts[found - formats.begin()];
    }
  }
  const auto most = std::ranges::max_element(counts);
  return *most == 0 ? nullptr : &formats[most - counts.begin()];
}

FoundData choose_data(const FileSystem& file_system, std::vector<Listing> listings,
                      const Format* format, FileOrder order, const Poll& poll) {
  const std::string title = format == nullptr ? "data" : format->title;
  if (format == nullptr) format = &all_formats().front();
  const FileFilter filter{.format = title, .accepts = [&](const FileInfo& file) {
                            if (format->accepts != nullptr)
                              return format->accepts(file_system, file);
                            return has_name_of(*format, file) ||
                                   has_signature_of(*format, file_system, file);
                          }};
  return {.format = format, .found = choose_files(std::move(listings), filter, order, poll)};
}

}  // namespace

const Format& format_named(std::string_view name, std::string_view setting) {
  std::vector<std::string> known;
  for (const Format& format : all_formats()) {
    if (format.name == name) return format;
    known.push_back(format.name);
  }
  throw ConfigError(fmt::format("{} is \"{}\", which is not a format that Stoker has. {}", setting,
                                name, suggest(name, known)));
}

FoundData find_data(const FileSystem& file_system, std::span<const std::string> patterns,
                    const Format* format, FileOrder order, const Poll& poll) {
  std::vector<Listing> listings = list_files(file_system, patterns, order, poll);
  if (format == nullptr) {
    format = commonest_format(file_system, listings);
    const bool is_csv = format != nullptr && format->name == "csv";
    if ((is_csv || format == nullptr) && criteo::recognizes(file_system, listings, is_csv))
      format = &format_named("criteo", "format");
  }
  return choose_data(file_system, std::move(listings), format, order, poll);
}

FoundData find_clicks(const FileSystem& file_system, std::span<const std::string> patterns,
                      const Format* format, FileOrder order, const Poll& poll) {
  std::vector<Listing> listings = list_files(file_system, patterns, order, poll);
  if (format == nullptr) format = commonest_format(file_system, listings);
  if (format == nullptr || format->name == "csv") format = &format_named("criteo", "format");
  if (format->name != "criteo" && format->name != "parquet") {
    throw ConfigError(fmt::format(
        "the files of {} are {}, but click logs are text, HugeCTR's binary or Parquet. Check the "
        "path or pattern.",
        quoted_list(patterns), format->title));
  }
  return choose_data(file_system, std::move(listings), format, order, poll);
}

}  // namespace stoker
