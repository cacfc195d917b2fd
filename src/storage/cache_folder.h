#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace stoker {

// Small records that can always be made again, such as manifests. Any number of processes may
// share a folder. Only the most recently used entries are kept.
class CacheFolder {
 public:
  static constexpr std::size_t kMostEntries = 256;

  explicit CacheFolder(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // $STOKER_CACHE_DIR, else $XDG_CACHE_HOME/stoker, else ~/.cache/stoker; nothing without a home.
  static std::optional<CacheFolder> standard();

  // Nothing if the entry is absent, unreadable or damaged.
  [[nodiscard]] std::optional<std::string> load(std::uint64_t key) const;

  // Throws StorageError.
  void store(std::uint64_t key, std::string contents) const;

 private:
  [[nodiscard]] std::filesystem::path path_of(std::uint64_t key) const;
  void prune() const;

  std::filesystem::path folder_;
};

}  // namespace stoker
