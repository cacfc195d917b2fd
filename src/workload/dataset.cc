#include "workload/dataset.h"

#include "formats/parquet/parquet_source.h"
#include "formats/parquet/summarize.h"
#include "storage/local.h"
#include "transforms/pad.h"

namespace stoker {

std::unique_ptr<Loader> open_loader(const DatasetSpec& dataset, const LoaderOptions& options,
                                    const Poll& poll) {
  const ColumnSelection& selection = dataset.selection;
  if (selection.columns) validate(*selection.columns);
  const auto manifest = parquet_format::build_manifest(
      local_file_system(), dataset.patterns,
      {.wanted = parquet_format::wanted_columns(selection), .cache = CacheFolder::standard()},
      poll);
  std::vector<std::string> warnings;
  auto source = parquet_format::open_source(manifest, selection, warnings);

  Transforms transforms;
  for (int column = 0; selection.columns && column < std::ssize(*selection.columns); ++column) {
    const ColumnRequest& request = (*selection.columns)[column];
    if (request.pad) transforms.push_back(make_pad(source->schema(), column, request));
  }
  return std::make_unique<Loader>(std::move(source), std::move(transforms), options,
                                  std::move(warnings));
}

DatasetSummary inspect_dataset(std::span<const std::string> patterns) {
  return parquet_format::summarize(parquet_format::build_manifest(
      local_file_system(), patterns, {.cache = CacheFolder::standard(), .keep_going = true}));
}

}  // namespace stoker
