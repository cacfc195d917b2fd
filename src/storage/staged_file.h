#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <future>

#include "core/buffer_pool.h"
#include "storage/output.h"
#include "storage/posix.h"

namespace stoker {

// A local file that is written under a hidden name, and takes its own only when published. So
// nobody ever sees half of it. Destroying it unpublished removes it. Storage takes one buffer
// while the next is filled. Throws StorageError, naming the file.
class StagedFile final : public Output {
 public:
  enum class Writing : std::uint8_t {
    kCached,
    kFlushedEarly,   // for a file that will be synced: the device starts on it at once
    kBypassingCache  // where the file system allows; costs the least CPU
  };
  struct Options {
    Writing writing = Writing::kCached;
    // Otherwise the hidden name is always the same, so a rerun replaces what a crash left.
    bool has_rivals = false;
  };

  StagedFile(std::filesystem::path path, Options options);
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile() override;

  std::span<std::byte> room() override;
  void commit(Bytes size) override;

  // In this order, after the last write. Only sync() may be left out.
  void finish();
  void sync();
  void publish();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  // For a library that can only write to a path, in place of room() and commit().
  [[nodiscard]] const std::filesystem::path& hidden_path() const { return hidden_path_; }

  [[nodiscard]] Bytes committed_bytes() const { return flushed_ + used_; }
  // What the file system says, once finished.
  [[nodiscard]] Bytes stored_bytes() const;

 private:
  void write_out(ByteView bytes, Bytes offset);
  bool set_direct(bool is_direct);

  std::filesystem::path path_;
  std::filesystem::path hidden_path_;
  Writing writing_;
  Descriptor descriptor_;
  std::array<Buffer, 2> buffers_;  // the one being filled, and the one being written
  std::future<void> written_;
  Bytes used_ = 0;
  Bytes flushed_ = 0;
  bool is_direct_ = false;
  bool is_published_ = false;
};

// Makes the renames in a folder last.
void sync_folder(const std::filesystem::path& folder);

// Syncs all files of the file system that holds `folder`: cheaper than many small ones in turn.
void sync_file_system(const std::filesystem::path& folder);

}  // namespace stoker
