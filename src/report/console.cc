#include "report/console.h"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>

namespace stoker {

std::string labelled(std::string_view label, std::string_view text) {
  constexpr std::size_t kIndent = 12;
  constexpr std::size_t kWidth = 100;
  std::string lines = fmt::format("{:{}}", label, kIndent);
  std::size_t column = kIndent;
  for (const auto piece : std::views::split(text, ' ')) {
    const std::string word = printable({piece.begin(), piece.end()});
    if (column > kIndent && column + 1 + word.size() > kWidth) {
      lines += '\n' + std::string(kIndent, ' ');
      column = kIndent;
    }
    lines += ' ' + word;
    column += 1 + word.size();
  }
  return lines + '\n';
}

std::string printable(std::string_view text) {
  std::string shown(text);
  std::ranges::replace_if(shown, [](unsigned char byte) { return byte < ' ' || byte == 127; }, '?');
  return shown;
}

}  // namespace stoker
