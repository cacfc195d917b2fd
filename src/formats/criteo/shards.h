#pragma once

#include <string>
#include <vector>

#include "formats/criteo/record_output.h"
#include "storage/file_system.h"

namespace stoker::criteo {

// Deals `rows` rows out to files in order, evenly; the first files may get one more. Each file is
// synced as soon as it is whole, and then published or else added to `held_back`. Throws Error.
class Shards {
 public:
  using StagedFiles = std::vector<std::unique_ptr<StagedFile>>;

  // The folders exist, and `file_system` outlives it.
  Shards(const FileSystem& file_system, std::vector<std::string> paths, std::int64_t rows,
         const OutputForm& form, int threads, StagedFiles* held_back = nullptr);

  void write(std::span<const Record> records);

  // After the last row. Returns the size of each file.
  std::vector<Bytes> finish();

 private:
  void open_next();
  void close();

  const FileSystem& file_system_;
  std::vector<std::string> paths_;
  std::int64_t rows_;
  OutputForm form_;
  int threads_;
  StagedFiles* held_back_;
  std::vector<Bytes> sizes_;
  std::int64_t rows_left_ = 0;  // of the open file
  std::unique_ptr<StagedFile> file_;
  std::unique_ptr<RecordOutput> output_;
};

}  // namespace stoker::criteo
