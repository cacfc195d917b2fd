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

std::unique_ptr<ReadableFile> open_metered(const FileSystem& file_system, const FileInfo& file,
                                           ReadMeters& meters, std::stop_token stop) {
  const TimeMeter::Scope timed(meters.fetch);
  return std::make_unique<MeteredFile>(file_system.open(file), meters, std::move(stop));
}

}  // namespace stoker
