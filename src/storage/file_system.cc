#include "storage/file_system.h"

#include <utility>

#include "core/error.h"

namespace stoker {
namespace {

class MeteredFile final : public ReadableFile {
 public:
  MeteredFile(std::unique_ptr<ReadableFile> file, ReadMeters& meters, std::stop_token stop)
      : file_(std::move(file)), meters_(meters), stop_(std::move(stop)) {}

  void read_at(Bytes offset, std::span<std::byte> out) const override {
    if (stop_.stop_requested()) throw Error("the read was cancelled.");
    const TimeMeter::Scope timed(meters_.fetch);
    file_->read_at(offset, out);
    meters_.bytes += std::ssize(out);
    ++meters_.requests;
  }

 private:
  std::unique_ptr<ReadableFile> file_;
  ReadMeters& meters_;
  std::stop_token stop_;
};

}  // namespace

FileInfo stat_file(const FileSystem& file_system, const std::string& path) {
  std::optional<FileInfo> file = file_system.stat(path);
  if (!file || file->kind != FileInfo::Kind::kFile) {
    throw StorageError(path + (file ? ": this is not a file." : ": there is no such file."));
  }
  return std::move(*file);
}

std::string read_file(const FileSystem& file_system, const FileInfo& file) {
  std::string contents(file.size, '\0');
  file_system.open(file)->read_at(0, std::as_writable_bytes(std::span(contents)));
  return contents;
}

std::unique_ptr<ReadableFile> open_metered(const FileSystem& file_system, const FileInfo& file,
                                           ReadMeters& meters, std::stop_token stop) {
  const TimeMeter::Scope timed(meters.fetch);
  std::unique_ptr<ReadableFile> opened = file_system.open(file);
  const std::optional<Bytes> fetched = opened->held_after();
  if (!fetched) return std::make_unique<MeteredFile>(std::move(opened), meters, std::move(stop));
  meters.bytes += *fetched;
  meters.requests += *fetched > 0 ? 1 : 0;
  return opened;
}

}  // namespace stoker
