#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/column_request.h"
#include "formats/summary.h"
#include "loader/loader.h"

// Where the user's files meet the loader: the one place that knows both.
namespace stoker {

struct DatasetSpec {
  std::vector<std::string> patterns;  // files, folders and globs
  ColumnSelection selection;
};

// Finds the files, checks every footer and plans the memory. Throws Error.
std::unique_ptr<Loader> open_loader(const DatasetSpec& dataset, const LoaderOptions& options,
                                    const Poll& poll = {});

// Lists the files' problems instead of throwing for them.
DatasetSummary inspect_dataset(std::span<const std::string> patterns);

}  // namespace stoker
