#include "storage/held.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <stdexcept>

namespace stoker {
namespace {

using Contents = std::vector<std::byte>;

class HeldFile final : public ReadableFile {
 public:
  HeldFile(std::shared_ptr<const Contents> contents, Bytes fetched)
      : contents_(std::move(contents)), fetched_(fetched) {}

  [[nodiscard]] std::optional<Bytes> held_after() const override { return fetched_; }

  void read_at(Bytes offset, std::span<std::byte> out) const override {
    if (offset < 0 || offset + std::ssize(out) > std::ssize(*contents_)) {
      throw std::logic_error("a read goes past the end of a held file");
    }
    std::copy_n(contents_->begin() + offset, out.size(), out.begin());
  }

 private:
  std::shared_ptr<const Contents> contents_;
  Bytes fetched_;
};

std::shared_ptr<const Contents> read_whole(const ReadableFile& file, Bytes size) {
  auto contents = std::make_shared<Contents>(size);
  file.read_at(0, *contents);
  return contents;
}

class HoldingFileSystem final : public FileSystem {
 public:
  explicit HoldingFileSystem(std::shared_ptr<const FileSystem> storage)
      : storage_(std::move(storage)) {}

  [[nodiscard]] std::optional<FileInfo> stat(const std::string& path) const override {
    return storage_->stat(path);
  }

  void list(const std::string& folder, const NameVisitor& visit) const override {
    storage_->list(folder, visit);
  }

  [[nodiscard]] std::unique_ptr<ReadableFile> open(const FileInfo& file) const override {
    std::unique_lock lock(mutex_);
    Entry& entry = entries_[{file.path, file.version}];
    lock.unlock();
    const std::scoped_lock reading(entry.mutex);
    const Bytes fetched = entry.contents ? 0 : file.size;
    if (!entry.contents) entry.contents = read_whole(*storage_->open(file), file.size);
    return std::make_unique<HeldFile>(entry.contents, fetched);
  }

 private:
  struct Entry {
    std::mutex mutex;
    std::shared_ptr<const Contents> contents;
  };

  std::shared_ptr<const FileSystem> storage_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<std::string, std::uint64_t>, Entry> entries_;
};

}  // namespace

std::unique_ptr<ReadableFile> hold_file(const ReadableFile& file, Bytes size) {
  return std::make_unique<HeldFile>(read_whole(file, size), size);
}

std::shared_ptr<const FileSystem> holding_file_system(std::shared_ptr<const FileSystem> storage) {
  return std::make_shared<HoldingFileSystem>(std::move(storage));
}

}  // namespace stoker
