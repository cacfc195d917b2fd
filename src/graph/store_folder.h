#pragma once

#include <filesystem>
#include <string>

#include "graph/manifest.h"
#include "storage/leftover.h"
#include "storage/posix.h"

namespace stoker {

// The folder that a store is being written to, held against other writers. Until publish() an
// earlier store in it stays as it is, however the process ends. Throws Error.
class StoreFolder {
 public:
  explicit StoreFolder(const std::string& path);
  StoreFolder(const StoreFolder&) = delete;
  StoreFolder& operator=(const StoreFolder&) = delete;
  ~StoreFolder() = default;

  // A hidden folder, in which the new store's data folder is laid out.
  [[nodiscard]] const std::filesystem::path& staging() const { return staging_; }

  // Moves the staged files, which must be synced, into place, and then the manifest. Then removes
  // the files of earlier stores, and no others.
  void publish(const GraphManifest& manifest) const;

 private:
  std::filesystem::path path_;
  std::filesystem::path staging_;
  bool is_new_;
  Descriptor lock_;
  std::optional<Leftover> staged_;
};

}  // namespace stoker
