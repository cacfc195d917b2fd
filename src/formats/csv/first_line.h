#pragma once

#include <span>
#include <string>
#include <vector>

#include "formats/csv/text_fields.h"

// Whether a CSV file's first line is a header, and what it says of the rest.
namespace stoker::csv {

struct Heading {
  char separator = ',';
  std::int64_t fields = 0;
  std::vector<std::string> names;  // none if the lines are vectors
  bool is_data = false;            // the first line is no header
  bool has_index = false;          // as pandas writes an array: ",0,1,2", then numbered lines
  bool ends_empty = false;         // its last field is, as after a separator that ends every line
};

// Text keeps its blanks, unless they separate the fields. Returns how many there are.
template <typename Visit>
std::int64_t visit_fields(std::string_view line, char separator, const Visit& visit) {
  if (separator == kBlanks) return each_field(line, separator, visit);
  std::int64_t count = 0;
  for (Fields fields(line, separator); const auto field = fields.next();) visit(count++, *field);
  return count;
}

// Blanks only between numbers, as numpy's savetxt puts them.
char separator_of(std::string_view line);

// Throws DataError, naming `place`.
Heading read_heading(std::string_view line, char separator, std::string_view place);

// Why a header may rather be a row: it has numbers, other than a run such as 0, 1, 2 or of years.
std::string doubt_of(std::span<const std::string> names);

// Its start, for a message.
std::string in_quotes(std::string_view field);

}  // namespace stoker::csv
