#pragma once

#include <string>
#include <vector>

#include "report/report.h"

namespace stoker {

// What limited the run, from the counted times alone.
Verdict judge(const Report& report);

// What taints the figures: the page cache, a pinned core, a debug build, a short run.
std::vector<std::string> caveats(const Report& report);

}  // namespace stoker
