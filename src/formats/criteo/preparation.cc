#include "formats/criteo/preparation.h"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/json.h"
#include "formats/criteo/encoding.h"
#include "storage/path.h"

namespace stoker::criteo {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormat = 1;

}  // namespace

std::optional<Preparation> Preparation::load(const FileSystem& file_system,
                                             const std::string& folder) {
  const std::string path = join_path(folder, kName);
  const std::optional<FileInfo> file = file_system.stat(path);
  if (!file) return std::nullopt;
  const auto refuse = [&](std::string_view finding) {
    return DataError(fmt::format("{}: {}. Delete it, or prepare the data again.", path, finding));
  };
  try {
    const Json json = parse_json<Json>(read_file(file_system, *file));
    if (const int format = json.at("format"); format > kFormat)
      throw refuse(fmt::format("its format is {}, from a later version of Stoker", format));
    Preparation found{.max_vocab_size = json.at("max_vocab_size"),
                      .vocabulary_sizes = json.at("vocabulary_sizes"),
                      .has_integer_dense = json.at("dense") == "integer",
                      .files = json.at("files")};
    if (found.vocabulary_sizes.size() != kKeys || std::ranges::min(found.vocabulary_sizes) < 1)
      throw refuse(fmt::format("it lacks {} vocabulary sizes of 1 or more", kKeys));
    return found;
  } catch (const Json::exception& error) {
    throw refuse(fmt::format("it is damaged ({})", error.what()));
  }
}

std::optional<Preparation> Preparation::of(const FileSystem& file_system,
                                           std::span<const FileInfo> files) {
  std::string folder = files.front().path;
  for (int level = 0; level < 2; ++level) {
    folder.resize(parent_of(folder).size());
    if (folder.empty() || folder.ends_with('/')) break;  // above the root, or above a bucket
    std::optional<Preparation> found;
    try {
      found = load(file_system, folder);
    } catch (const StorageError&) {
      continue;  // access may be limited to the data itself
    }
    const auto is_listed = [&](const FileInfo& file) {
      if (!file.path.starts_with(folder + '/')) return false;
      const auto listed = found->files.find(file.path.substr(folder.size() + 1));
      return listed != found->files.end() && listed->second == file.size;
    };
    if (found && std::ranges::all_of(files, is_listed)) return found;
  }
  return std::nullopt;
}

void Preparation::publish(const FileSystem& file_system, const std::string& folder) const {
  const Json json{{"format", kFormat},
                  {"max_vocab_size", max_vocab_size},
                  {"vocabulary_sizes", vocabulary_sizes},
                  {"dense", has_integer_dense ? "integer" : "float"},
                  {"files", files}};
  publish_file(file_system, join_path(folder, kName), json.dump(1) + '\n');
}

}  // namespace stoker::criteo
