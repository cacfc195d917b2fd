#pragma once

#include <functional>
#include <string>

#include "comm/communicator.h"
#include "dlio/workload.h"

namespace stoker::dlio {

// Thread-safe.
using PathOf = std::function<std::string(std::int64_t file)>;

// The first `split.files` files of a split's folder, by name. Rank 0 lists it for all. Files that
// are named as generated take no memory. Throws JobError if there are too few.
PathOf find_split(const DataSpec& data, const SplitSpec& split, Communicator& job,
                  std::vector<std::string>& warnings);

}  // namespace stoker::dlio
