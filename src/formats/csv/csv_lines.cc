#include "formats/csv/csv_lines.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "core/error.h"
#include "core/text.h"

namespace stoker::csv {
namespace {

constexpr auto kNone = std::string_view::npos;

}  // namespace

// A quote opens a string only at the start of a field: 5" is five inches.
std::size_t find_line_end(std::string_view text) {
  // Each is sought again only once it is passed, or many quotes would take quadratic time.
  std::size_t feed = text.find('\n');
  std::size_t end = std::min(feed, text.substr(0, feed).find('\r'));
  for (std::size_t at = 0;;) {
    if (feed < at) feed = text.find('\n', at);
    if (end < at) end = std::min(feed, text.substr(0, feed).find('\r', at));
    const std::size_t quote = text.substr(0, end).find('"', at);
    if (quote == kNone) return end;
    const bool opens = quote == 0 || std::string_view(",;\t|\"").find(text[quote - 1]) != kNone;
    at = opens ? text.find('"', quote + 1) : quote;
    if (at == kNone) return kNone;
    ++at;
  }
}

std::string Lines::place() const { return fmt::format("{}, line {}", file_.info.path, line_); }

std::optional<std::string_view> Lines::next() {
  for (Bytes least = 1;;) {
    line_ = next_line_;
    const std::string_view text = text_of(stream_->peek(least));
    if (text.empty()) return std::nullopt;
    const bool is_all = std::ssize(text) < least;
    const std::size_t end = find_line_end(text);
    if (!is_all && (end == kNone || (end + 1 == text.size() && text[end] == '\r'))) {
      // One of DLIO's samples is a line.
      const Bytes most = file_.is_dlio() ? kMostRecordBytes : 256 * kMiB;
      if (std::ssize(text) > most) {
        throw_damaged(place(), fmt::format("it is longer than {}, or a quote is never closed",
                                           format_bytes(most)));
      }
      least = std::min(2 * std::ssize(text), most + 1);
      continue;
    }
    if (end == kNone && find_line_end(std::string(text) + '\n') == kNone)
      throw_damaged(place(), "a quote is never closed");
    const std::string_view line = text.substr(0, end);
    stream_->take(end == kNone ? std::ssize(text)
                               : std::ssize(line) + (text.substr(end).starts_with("\r\n") ? 2 : 1));
    next_line_ += 1 + (line.find('"') == kNone ? 0 : std::ranges::count(line, '\n'));
    if (line.find_first_not_of(' ') != kNone) return line;
    least = 1;
  }
}

char guess_separator(std::string_view line) {
  constexpr std::array kSeparators{',', ';', '\t'};
  const auto count_of = [&](char separator) {
    std::int64_t count = 0;
    bool is_quoted = false;
    for (const char letter : line.substr(0, 64 * kKiB)) {
      is_quoted = is_quoted != (letter == '"');
      count += !is_quoted && letter == separator ? 1 : 0;
    }
    return count;
  };
  const char commonest = std::ranges::max(kSeparators, {}, count_of);
  return count_of(commonest) == 0 && count_of('|') > 0 ? '|' : commonest;
}

std::optional<std::string_view> Fields::next() {
  if (is_done_) return std::nullopt;
  const bool is_quoted = rest_.starts_with('"');
  unquoted_.clear();
  while (rest_.starts_with('"')) {
    const std::size_t close = std::min(rest_.find('"', 1), rest_.size());
    unquoted_ += rest_.substr(1, close - 1);
    rest_.remove_prefix(std::min(close + 1, rest_.size()));
    if (rest_.starts_with('"')) unquoted_ += '"';
  }
  const std::size_t end = std::ranges::find(rest_, separator_) - rest_.begin();
  const std::string_view plain = rest_.substr(0, end);
  is_done_ = end == rest_.size();
  rest_.remove_prefix(is_done_ ? end : end + 1);
  return is_quoted ? std::string_view(unquoted_ += plain) : plain;
}

}  // namespace stoker::csv
