#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "core/meters.h"
#include "core/units.h"

namespace stoker {

struct FileInfo {
  enum class Kind : std::uint8_t { kFile, kFolder, kOther };

  std::string path;
  Kind kind = Kind::kFile;
  Bytes size = 0;
  // Changes when the content does. For a folder, the same under each of its names.
  std::uint64_t version = 0;
  // What a cache may key on: also changes when `version` was put back, as `cp -p` does. Nothing
  // for a file so new that another write could leave its timestamps as they are.
  std::optional<std::uint64_t> cache_tag;
};

class ReadableFile {
 public:
  virtual ~ReadableFile() = default;

  // Fills `out` from `offset`, or throws StorageError: never a short read, and never bytes of
  // another version than the one opened. Thread-safe.
  virtual void read_at(Bytes offset, std::span<std::byte> out) const = 0;

  // If it is served from memory: what opening it took from storage.
  [[nodiscard]] virtual std::optional<Bytes> held_after() const { return std::nullopt; }
};

using NameVisitor = std::function<void(std::string_view name)>;

// Thread-safe. Every call may block, and throws StorageError when storage fails.
class FileSystem {
 public:
  virtual ~FileSystem() = default;

  // Nothing if there is no such path.
  [[nodiscard]] virtual std::optional<FileInfo> stat(const std::string& path) const = 0;

  // Visits the names in a folder, in any order. A failed listing is never an empty one.
  virtual void list(const std::string& folder, const NameVisitor& visit) const = 0;

  [[nodiscard]] virtual std::unique_ptr<ReadableFile> open(const FileInfo& file) const = 0;
};

// Throws StorageError unless `path` is a file.
FileInfo stat_file(const FileSystem& file_system, const std::string& path);

// The contents of a small file.
std::string read_file(const FileSystem& file_system, const FileInfo& file);

// Opens a file whose reads are counted in `meters`, which must outlive it, and throw Error once
// `stop` is requested.
std::unique_ptr<ReadableFile> open_metered(const FileSystem& file_system, const FileInfo& file,
                                           ReadMeters& meters, std::stop_token stop = {});

}  // namespace stoker
