#pragma once

#include <string>
#include <string_view>

namespace stoker {

// `label`, then `text` wrapped in a column beside it, ending in a newline.
std::string labelled(std::string_view label, std::string_view text);

// `text` with control characters replaced, so that a file's contents cannot steer a terminal.
std::string printable(std::string_view text);

}  // namespace stoker
