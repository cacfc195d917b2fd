#include "storage/local.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <chrono>
#include <filesystem>

#include <fmt/format.h>

#include "core/error.h"
#include "core/random.h"
#include "storage/posix.h"

namespace stoker {
namespace {

using std::chrono::nanoseconds;

nanoseconds since_epoch(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + nanoseconds(time.tv_nsec);
}

// Not the inode: some FUSE file systems number files anew whenever they forget them.
std::uint64_t version_of(const struct stat& status) { return since_epoch(status.st_mtim).count(); }

std::optional<std::uint64_t> cache_tag_of(const struct stat& status) {
  const nanoseconds changed = since_epoch(status.st_ctim);
  const std::chrono::milliseconds resolution(status.st_ctim.tv_nsec == 0 ? 2000 : 20);
  const auto age = std::chrono::system_clock::now().time_since_epoch() - changed;
  if (std::chrono::abs(age) < resolution) return std::nullopt;
  return mix_bits(version_of(status)) + changed.count();
}

class LocalFile final : public ReadableFile {
 public:
  explicit LocalFile(const FileInfo& file)
      : file_(file), descriptor_(::open(file.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor_.get() < 0) throw_system_error(file_.path, "open");
  }

  void read_at(Bytes offset, std::span<std::byte> out) const override {
    while (!out.empty()) {
      const ssize_t got = pread(descriptor_.get(), out.data(), out.size(), offset);
      if (got == 0) break;
      if (got < 0) {
        if (errno == EINTR) continue;
        throw_system_error(file_.path, fmt::format("read at byte {}", offset));
      }
      offset += got;
      out = out.subspan(got);
    }
    check_unchanged();  // after the read, so that it covers a write during it
    if (!out.empty()) {
      throw StorageError(fmt::format("{}: the data ends at byte {}, but the file's size is {}.",
                                     file_.path, offset, file_.size));
    }
  }

 private:
  void check_unchanged() const {
    struct stat status{};
    if (fstat(descriptor_.get(), &status) != 0) throw_system_error(file_.path, "stat");
    if (status.st_size != file_.size || version_of(status) != file_.version) {
      throw StorageError(
          fmt::format("{}: the file has changed since it was listed. Leave the data alone while it "
                      "is read, or start again to read the new version.",
                      file_.path));
    }
  }

  FileInfo file_;
  Descriptor descriptor_;
};

class LocalFileSystem final : public FileSystem {
 public:
  [[nodiscard]] std::optional<FileInfo> stat(const std::string& path) const override {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0) {
      if (errno != ENOENT && errno != ENOTDIR && errno != ELOOP) throw_system_error(path, "stat");
      if (lstat(path.c_str(), &status) != 0) return std::nullopt;
    }
    if (S_ISDIR(status.st_mode)) {
      return FileInfo{.path = path,
                      .kind = FileInfo::Kind::kFolder,
                      .version = mix_bits(status.st_dev) + status.st_ino};
    }
    if (!S_ISREG(status.st_mode)) return FileInfo{.path = path, .kind = FileInfo::Kind::kOther};
    return FileInfo{.path = path,
                    .size = status.st_size,
                    .version = version_of(status),
                    .cache_tag = cache_tag_of(status)};
  }

  [[nodiscard]] std::vector<std::string> list(const std::string& folder) const override {
    std::vector<std::string> names;
    try {
      for (const auto& entry : std::filesystem::directory_iterator(folder)) {
        names.push_back(entry.path().filename());
      }
    } catch (const std::filesystem::filesystem_error& error) {
      throw_system_error(folder, "list the folder", error.code().value());
    }
    return names;
  }

  [[nodiscard]] std::unique_ptr<ReadableFile> open(const FileInfo& file) const override {
    return std::make_unique<LocalFile>(file);
  }
};

}  // namespace

std::shared_ptr<const FileSystem> local_file_system() {
  return std::make_shared<LocalFileSystem>();
}

}  // namespace stoker
