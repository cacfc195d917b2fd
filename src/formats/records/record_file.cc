#include "formats/records/record_file.h"

#include <fmt/format.h>

#include "core/error.h"
#include "core/text.h"
#include "formats/records/dlio_name.h"

namespace stoker {

std::unique_ptr<ReadableFile> RecordFile::open(const FileInfo& file) const {
  return open_metered(file_system, file, context.meters, context.stop);
}

ByteStream RecordFile::stream(std::unique_ptr<Input> input) const {
  return {std::move(input), info.path, context.pool, settings.transfer};
}

ByteStream RecordFile::stream(const ReadableFile& file) const {
  return stream(file_input(file, 0, info.size));
}

Bytes RecordFile::stream_bytes(Bytes largest) const {
  return ByteStream::memory_for(largest, settings.transfer);
}

bool RecordFile::is_dlio() const {
  return settings.is_dlio ? *settings.is_dlio : parse_dlio_name(info.path).has_value();
}

void RecordFile::check_has_rows(std::int64_t stored, Range wanted) const {
  if (wanted.end() <= stored) return;
  throw DataError(
      fmt::format("{}: it has {}, but at least {} are expected. {}", info.path,
                  counted(stored, "sample"), format_count(wanted.end()),
                  settings.has_equal_samples
                      ? "Correct dataset.num_samples_per_file, or generate the data again."
                      : "Replace the file, or leave it out."));
}

void RecordFile::refuse_missing(std::string_view column) const {
  throw DataError(
      fmt::format("{}: it has no samples under the name \"{}\". Replace the file, or leave it out.",
                  info.path, column));
}

}  // namespace stoker
