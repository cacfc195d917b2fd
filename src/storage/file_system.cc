#include "storage/file_system.h"

#include <utility>

namespace stoker {
namespace {

class MeteredFile final : public ReadableFile {
 public:
  MeteredFile(std::unique_ptr<ReadableFile> file, ReadMeters& meters)
      : file_(std::move(file)), meters_(meters) {}

  void read_at(Bytes offset, std::span<std::byte> out) const override {
    const TimeMeter::Scope timed(meters_.fetch);
    file_->read_at(offset, out);
    meters_.bytes += std::ssize(out);
    ++meters_.requests;
  }

 private:
  std::unique_ptr<ReadableFile> file_;
  ReadMeters& meters_;
};

}  // namespace

std::unique_ptr<ReadableFile> open_metered(const FileSystem& file_system, const FileInfo& file,
                                           ReadMeters& meters) {
  const TimeMeter::Scope timed(meters.fetch);
  return std::make_unique<MeteredFile>(file_system.open(file), meters);
}

}  // namespace stoker
