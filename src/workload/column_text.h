#pragma once

#include <string_view>

#include "core/column_request.h"

namespace stoker {

// Reads NAME[:SETTING]..., as in "col1:dtype=float32:shape=16x16x-1" or "tokens:ragged".
// Throws ConfigError.
ColumnRequest parse_column(std::string_view text);

}  // namespace stoker
