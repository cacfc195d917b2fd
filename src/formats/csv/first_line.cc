#include "formats/csv/first_line.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/error.h"
#include "core/text.h"
#include "formats/csv/heading.h"

namespace stoker::csv {

char separator_of(std::string_view line) {
  const char guess = guess_separator(line);
  if (line.find(guess) != std::string_view::npos) return guess;
  bool has_text = false;
  const std::int64_t words = each_field(line, kBlanks, [&](std::int64_t, std::string_view word) {
    has_text = has_text || !parse_field<double>(word);
  });
  return words > 1 && !has_text ? kBlanks : guess;
}

Heading read_heading(std::string_view line, char separator, std::string_view place) {
  constexpr std::int64_t kMostNames = 65536;
  Heading heading{.separator = separator, .has_index = true};
  bool has_name = false;
  heading.fields = visit_fields(line, separator, [&](std::int64_t index, std::string_view field) {
    has_name = has_name || is_name(trim(field));
    heading.ends_empty = index > 0 && trim(field).empty();
    heading.has_index =
        heading.has_index && (index == 0 ? field.empty() : parse_integer(field) == index - 1);
  });
  heading.is_data = !has_name && !heading.has_index;
  if (!has_name) return heading;
  if (heading.fields > kMostNames) {
    throw DataError(fmt::format(
        "{}: it names {}, but the most is {}. Without a header, each line is read as one vector.",
        place, counted(heading.fields, "column"), format_count(kMostNames)));
  }
  visit_fields(line, separator, [&](std::int64_t index, std::string_view field) {
    heading.names.emplace_back(trim(field));
    if (heading.names.back().empty()) heading.names.back() = fmt::format("column_{}", index);
  });
  return heading;
}

std::string doubt_of(std::span<const std::string> names) {
  std::vector<double> numbers;
  for (const std::string& name : names) {
    if (const auto number = parse_field<double>(name)) numbers.push_back(*number);
  }
  const auto breaks_run = [](double one, double next) { return next != one + 1; };
  if (numbers.size() == 1 ? numbers.front() == 0
                          : std::ranges::adjacent_find(numbers, breaks_run) == numbers.end())
    return "";
  return fmt::format(
      "its first line has numbers, but is taken as a header because of {}. If it is a row, add a "
      "header or correct it.",
      in_quotes(*std::ranges::find_if(names, is_name)));
}

std::string in_quotes(std::string_view field) { return fmt::format("\"{}\"", field.substr(0, 40)); }

}  // namespace stoker::csv
