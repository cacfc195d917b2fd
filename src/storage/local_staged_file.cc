#include "storage/local_staged_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cstdio>
#include <filesystem>
#include <future>
#include <random>
#include <utility>

#include <fmt/format.h>

#include "core/buffer_pool.h"
#include "storage/leftover.h"
#include "storage/posix.h"

namespace stoker {
namespace {

constexpr Bytes kBufferBytes = 4 * kMiB;

// Shared by all files, because fresh pages cost more than filling them.
BufferPool& write_buffers() {
  static const auto pool = std::make_shared<BufferPool>(32 * kBufferBytes);
  return *pool;
}

std::filesystem::path hidden_name(const std::filesystem::path& path, bool has_rivals) {
  // Random, because ranks on different hosts may share a folder and a process id.
  const std::string mark = has_rivals ? fmt::format(".{:08x}", std::random_device()()) : "";
  return path.parent_path() / fmt::format(".{}{}.tmp", path.filename().native(), mark);
}

class LocalStagedFile final : public StagedFile {
 public:
  LocalStagedFile(const std::string& final_path, Options options);
  ~LocalStagedFile() override;

  std::span<std::byte> room() override;
  void commit(Bytes size) override;
  void finish() override;
  void sync() override;
  void publish() override;
  std::string local_path() override { return hidden_path_; }
  [[nodiscard]] Bytes committed_bytes() const override { return flushed_ + used_; }
  [[nodiscard]] Bytes stored_bytes() const override;

 private:
  void create_hidden_file();
  void write_out(ByteView bytes, Bytes offset);
  bool set_direct(bool is_direct);

  std::string hidden_path_;
  Writing writing_;
  std::unique_ptr<Descriptor> descriptor_;
  Leftover hidden_file_;
  std::array<Buffer, 2> buffers_;  // the one being filled, and the one being written
  std::future<void> written_;
  Bytes used_ = 0;
  Bytes flushed_ = 0;
  bool is_direct_ = false;
  bool is_published_ = false;
};

LocalStagedFile::LocalStagedFile(const std::string& final_path, Options options)
    : StagedFile(final_path),
      hidden_path_(hidden_name(final_path, options.has_rivals)),
      writing_(options.writing),
      hidden_file_([this] { create_hidden_file(); }, [this] { unlink(hidden_path_.c_str()); }) {}

void LocalStagedFile::create_hidden_file() {
  descriptor_ = std::make_unique<Descriptor>(
      open(hidden_path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666));
  if (descriptor_->get() < 0) throw_system_error(path(), "write");
}

LocalStagedFile::~LocalStagedFile() {
  if (written_.valid()) written_.wait();
}

std::span<std::byte> LocalStagedFile::room() {
  Buffer& buffer = buffers_.front();
  if (buffer.data() == nullptr) {
    buffer = write_buffers().allocate(kBufferBytes + kDirectAlignment, Owner::kReaders);
  }
  return std::span(align_for_direct(buffer.data()), kBufferBytes).subspan(used_);
}

void LocalStagedFile::commit(Bytes size) {
  used_ += size;
  if (used_ < kBufferBytes) return;
  if (written_.valid()) written_.get();
  std::swap(buffers_.front(), buffers_.back());
  const ByteView full(align_for_direct(buffers_.back().data()), std::exchange(used_, 0));
  written_ = std::async(std::launch::async, &LocalStagedFile::write_out, this, full, flushed_);
  flushed_ += kBufferBytes;
}

void LocalStagedFile::finish() {
  if (written_.valid()) written_.get();
  const ByteView rest(align_for_direct(buffers_.front().data()), std::exchange(used_, 0));
  const Bytes aligned =
      std::ssize(rest) < 256 * kKiB ? 0 : round_down(std::ssize(rest), kDirectAlignment);
  write_out(rest.first(aligned), flushed_);
  writing_ = Writing::kCached;
  write_out(rest.subspan(aligned), flushed_ + aligned);
  flushed_ += std::ssize(rest);
  buffers_ = {};
  // Network file systems report failed writes here.
  if (descriptor_->close() != 0) throw_system_error(path(), "write");
}

void LocalStagedFile::sync() {
  const Descriptor file(open(hidden_path_.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.get() < 0 || fsync(file.get()) != 0) throw_system_error(path(), "sync");
}

void LocalStagedFile::publish() {
  if (rename(hidden_path_.c_str(), path().c_str()) != 0) throw_system_error(path(), "replace");
  is_published_ = true;
  hidden_file_.keep();
}

Bytes LocalStagedFile::stored_bytes() const {
  struct stat status{};
  if (stat((is_published_ ? path() : hidden_path_).c_str(), &status) != 0) {
    throw_system_error(path(), "stat");
  }
  return status.st_size;
}

bool LocalStagedFile::set_direct(bool is_direct) {
  if (is_direct != is_direct_ &&
      fcntl(descriptor_->get(), F_SETFL, is_direct ? O_DIRECT : 0) != 0) {
    return false;
  }
  is_direct_ = is_direct;
  return true;
}

void LocalStagedFile::write_out(ByteView bytes, Bytes offset) {
  while (!bytes.empty()) {
    if (!set_direct(writing_ == Writing::kBypassingCache)) writing_ = Writing::kCached;
    const ssize_t written = pwrite(descriptor_->get(), bytes.data(), bytes.size(), offset);
    if (written < 0) {
      if (errno == EINVAL && writing_ == Writing::kBypassingCache) {
        writing_ = Writing::kCached;
      } else if (errno != EINTR) {
        throw_system_error(path(), fmt::format("write at byte {}", offset));
      }
      continue;
    }
    if (writing_ == Writing::kFlushedEarly) {
      sync_file_range(descriptor_->get(), offset, written, SYNC_FILE_RANGE_WRITE);
    }
    bytes = bytes.subspan(written);
    offset += written;
  }
}

}  // namespace

std::unique_ptr<StagedFile> local_staged_file(const std::string& path,
                                              StagedFile::Options options) {
  return std::make_unique<LocalStagedFile>(path, options);
}

}  // namespace stoker
