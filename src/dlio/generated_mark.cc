#include "dlio/generated_mark.h"

#include <fmt/format.h>

#include "dlio/data_layout.h"
#include "storage/path.h"

namespace stoker::dlio {

namespace fs = std::filesystem;

GeneratedMark::GeneratedMark(const FileSystem& storage, const DataSpec& data,
                             const SplitSpec& split)
    : storage_(storage),
      path_(data.folder / fmt::format("_stoker_{}_{}.generated", split.name,
                                      last_name(file_path(data, split, 0, split.files)))),
      is_present_(storage.stat(path_).has_value()) {
  std::error_code ignored;
  if (is_present_ && !is_in_bucket(path_)) time_ = fs::last_write_time(path_, ignored);
}

bool GeneratedMark::covers(const FileInfo& file) const {
  std::error_code ignored;
  return is_present_ && (!time_ || fs::last_write_time(file.path, ignored) <= *time_);
}

std::unique_ptr<StagedFile> GeneratedMark::claim() const {
  return is_in_bucket(path_) ? nullptr : storage_.create(path_, {});
}

// Dated ahead, so that it covers whatever a job that is cut short has written.
void GeneratedMark::begin() const {
  end();
  if (is_in_bucket(path_)) return;
  std::error_code ignored;
  fs::last_write_time(path_, fs::file_time_type::clock::now() + std::chrono::days(30), ignored);
}

void GeneratedMark::end() const {
  publish_file(storage_, path_,
               "format 1\nStoker generated the files of such names, and may replace them.\n");
}

}  // namespace stoker::dlio
