#pragma once

#include <optional>

#include "formats/records/record_file.h"

namespace stoker::tfrecord {

// A record is its length, the length's CRC, the payload, and the payload's CRC.
inline constexpr Bytes kHeaderBytes = 12;
inline constexpr Bytes kFrameBytes = 16;

std::string encode_header(Bytes length);
bool is_header(ByteView bytes);

// The records of a file, plain or compressed, from `start` on. Throws DataError or StorageError.
class RecordStream {
 public:
  RecordStream(const RecordFile& file, Mark start);

  [[nodiscard]] Mark mark() const { return {.row = row_, .offset = stream_.position()}; }
  [[nodiscard]] bool is_compressed() const { return is_compressed_; }
  [[nodiscard]] std::string place(std::int64_t row) const;

  // The next payload, valid until the next call; nothing at the end. It reads ahead by at most
  // `following` records of the same size.
  std::optional<ByteView> next(std::int64_t following);

  // Passes over a record, and gives its length; nothing at the end.
  std::optional<Bytes> skip();

  // Stops early at the end.
  void skip_to(std::int64_t row);

 private:
  std::optional<Bytes> next_length(Bytes most);

  const RecordFile& file_;
  std::unique_ptr<ReadableFile> readable_;
  ByteStream stream_;
  bool is_compressed_ = false;
  std::int64_t row_;
  Bytes last_length_ = kMostRecordBytes;
};

}  // namespace stoker::tfrecord
