#include "cli/commands.h"
#include "workload/dataset.h"

namespace stoker::cli {

DatasetSpec DataArguments::spec() const {
  return {.patterns = patterns,
          .format = format ? &format_named(*format, "--format") : nullptr,
          .settings = {.check_crc = !skips_crc, .is_dlio = dlio_layout},
          .reading = direct ? Reading::kDirect : Reading::kCached};
}

}  // namespace stoker::cli
