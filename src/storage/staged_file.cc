#include "storage/staged_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>
#include <random>
#include <utility>

#include <fmt/format.h>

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

}  // namespace

StagedFile::StagedFile(std::filesystem::path path, Options options)
    : path_(std::move(path)),
      hidden_path_(hidden_name(path_, options.has_rivals)),
      writing_(options.writing),
      descriptor_(
          open(hidden_path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666)) {
  if (descriptor_.get() < 0) throw_system_error(path_.native(), "write");
}

StagedFile::~StagedFile() {
  if (written_.valid()) written_.wait();
  if (!is_published_) unlink(hidden_path_.c_str());
}

std::span<std::byte> StagedFile::room() {
  Buffer& buffer = buffers_.front();
  if (buffer.data() == nullptr) {
    buffer = write_buffers().allocate(kBufferBytes + kDirectAlignment, Owner::kReaders);
  }
  return std::span(align_for_direct(buffer.data()), kBufferBytes).subspan(used_);
}

void StagedFile::commit(Bytes size) {
  used_ += size;
  if (used_ < kBufferBytes) return;
  if (written_.valid()) written_.get();
  std::swap(buffers_.front(), buffers_.back());
  const ByteView full(align_for_direct(buffers_.back().data()), std::exchange(used_, 0));
  written_ = std::async(std::launch::async, &StagedFile::write_out, this, full, flushed_);
  flushed_ += kBufferBytes;
}

void StagedFile::finish() {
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
  if (descriptor_.close() != 0) throw_system_error(path_.native(), "write");
}

void StagedFile::sync() {
  const Descriptor file(open(hidden_path_.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.get() < 0 || fsync(file.get()) != 0) throw_system_error(path_.native(), "sync");
}

void StagedFile::publish() {
  if (rename(hidden_path_.c_str(), path_.c_str()) != 0)
    throw_system_error(path_.native(), "replace");
  is_published_ = true;
}

Bytes StagedFile::stored_bytes() const {
  struct stat status{};
  if (stat((is_published_ ? path_ : hidden_path_).c_str(), &status) != 0) {
    throw_system_error(path_.native(), "stat");
  }
  return status.st_size;
}

bool StagedFile::set_direct(bool is_direct) {
  if (is_direct != is_direct_ && fcntl(descriptor_.get(), F_SETFL, is_direct ? O_DIRECT : 0) != 0) {
    return false;
  }
  is_direct_ = is_direct;
  return true;
}

void StagedFile::write_out(ByteView bytes, Bytes offset) {
  while (!bytes.empty()) {
    if (!set_direct(writing_ == Writing::kBypassingCache)) writing_ = Writing::kCached;
    const ssize_t written = pwrite(descriptor_.get(), bytes.data(), bytes.size(), offset);
    if (written < 0) {
      if (errno == EINVAL && writing_ == Writing::kBypassingCache) {
        writing_ = Writing::kCached;
      } else if (errno != EINTR) {
        throw_system_error(path_.native(), fmt::format("write at byte {}", offset));
      }
      continue;
    }
    if (writing_ == Writing::kFlushedEarly) {
      sync_file_range(descriptor_.get(), offset, written, SYNC_FILE_RANGE_WRITE);
    }
    bytes = bytes.subspan(written);
    offset += written;
  }
}

// Some network file systems refuse, having done so already.
void sync_folder(const std::filesystem::path& folder) {
  const Descriptor directory(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (directory.get() >= 0) fsync(directory.get());
}

void sync_file_system(const std::filesystem::path& folder) {
  const Descriptor directory(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (directory.get() < 0 || syncfs(directory.get()) != 0)
    throw_system_error(folder.native(), "sync");
}

}  // namespace stoker
