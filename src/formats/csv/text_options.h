#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stoker {

// What the user says of a text table. Whatever is left out is taken from its first lines.
struct TextOptions {
  std::optional<bool> has_header;
  std::vector<std::string> names;  // of the columns, in a file that has no header
  std::optional<char> separator;   // a space stands for any run of spaces and tabs
  // Under a header, a line of only separators is a row of nulls. Otherwise it is passed over.
  bool keeps_empty_rows = false;
};

// `header` is "true", "false", or names with commas between them. `separator` is one character,
// "tab" or "\t". Throws ConfigError.
TextOptions parse_text_options(const std::optional<std::string>& header,
                               const std::optional<std::string>& separator);

}  // namespace stoker
