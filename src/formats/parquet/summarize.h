#pragma once

#include <memory>

#include "formats/parquet/manifest.h"
#include "formats/summary.h"

namespace stoker::parquet_format {

// For a manifest of all columns. The problems are the errors that a loader would give.
DatasetSummary summarize(const std::shared_ptr<const Manifest>& manifest);

}  // namespace stoker::parquet_format
