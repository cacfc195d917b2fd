#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "core/error.h"
#include "core/text.h"
#include "formats/csv/csv_lines.h"
#include "formats/csv/csv_writer.h"
#include "formats/csv/first_line.h"
#include "formats/csv/heading.h"
#include "formats/csv/text_fields.h"
#include "formats/known_formats.h"

// With a header, each column has its name. Without one, each line is a vector, "x".
namespace stoker {
namespace {

using csv::in_quotes;
using csv::Lines;

template <typename T>
std::optional<T> parse_number(std::string_view text) {
  return parse_field<T>(trim(text));
}

template <typename T>
bool append_number(std::string_view text, std::string& values) {
  const auto value = parse_number<T>(text);
  if (value) append_values<T>(values, *value);
  return value.has_value();
}

bool is_long_integer(std::string_view text) {
  return text.size() >= 19 && text.find_first_not_of("0123456789", 1) == std::string_view::npos;
}

// A column's type, from its fields so far.
struct Guess {
  void add(std::string_view field, std::int64_t row) {
    bytes += std::ssize(field);
    if (trim(field).empty()) {
      has_blanks = true;
      return;
    }
    ++values;
    if (parse_number<std::uint8_t>(field)) return;
    fits_bytes = false;
    if (parse_number<std::int64_t>(field)) return;
    dtype = DType::kFloat64;
    if (first_rounded.empty() && is_long_integer(trim(field)))
      first_rounded = fmt::format("row {} has {}", row, in_quotes(field));
    if (parse_number<double>(field)) return;
    if (!is_text()) first_text = fmt::format("row {} has {}", row, in_quotes(field));
    if (field.find_first_not_of("0123456789,. +-") != std::string_view::npos ||
        field.find('-', 1) != std::string_view::npos)
      ++words;  // a date is a word
  }

  [[nodiscard]] bool is_text() const { return !first_text.empty(); }
  // As with decimal commas, or "n/a" here and there.
  [[nodiscard]] bool resembles_numbers() const { return 2 * words <= values; }

  [[nodiscard]] StoredArray to_array(const std::string& name, std::int64_t rows) const {
    if (!is_text()) return {.name = name, .dtype = dtype, .rows = rows, .is_inferred = true};
    const std::int64_t mean = divide_up(bytes, rows);
    return {.name = name,
            .rows = rows,
            .shape = {mean},
            .mean_values = mean,
            .is_bytes = true,
            .is_inferred = true,
            .first_text = first_text};
  }

  DType dtype = DType::kInt64;
  bool fits_bytes = true;
  bool has_blanks = false;
  Bytes bytes = 0;
  std::int64_t values = 0;
  std::int64_t words = 0;
  std::string first_text;
  std::string first_rounded;  // an integer beyond int64
};

class CsvReader final : public RecordReader {
 public:
  explicit CsvReader(const RecordFile& file)
      : file_(file), lines_(file), title_(csv::find_title(lines_.stream().head())) {
    do {
      first_line_ = lines_.next();
    } while (first_line_ && lines_.number() <= title_.lines);
    if (first_line_) {
      heading_ = csv::read_heading(
          *first_line_, title_.separator ? *title_.separator : csv::separator_of(*first_line_),
          lines_.place());
    }
    if (!heading_.is_data) first_line_.reset();
  }

  FileLayout survey() {
    std::vector<Guess> guesses(is_vectors() ? 1 : heading_.names.size());
    Bytes longest = 0;
    for (; const auto line = next_line(); ++row_) {
      each_field(*line, [&](std::int64_t index, std::string_view field) {
        Guess& guess = guesses[is_vectors() ? 0 : index];
        guess.add(field, row_);
        if (is_vectors() && (guess.is_text() || guess.has_blanks))
          refuse_field(index, field, "a number");
      });
      longest = std::max(longest, std::ssize(*line));
    }
    FileLayout layout{.reader_bytes =
                          file_.stream_bytes(3 * longest) + lines_.stream().decoder_bytes()};
    const std::string doubt = csv::doubt_of(heading_.names);
    std::vector<std::string> findings{title_.warning, doubt};
    const auto rounded = std::ranges::find_if(guesses, [](const Guess& guess) {
      return !guess.first_rounded.empty() && !guess.is_text();
    });
    if (rounded != guesses.end()) {
      findings.push_back(rounded->first_rounded +
                         ", which is beyond int64, so its column is rounded to float64. Parquet "
                         "keeps uint64 exact.");
    }
    std::string taken_as_text;
    if (!is_vectors() && heading_.ends_empty && guesses.back().values == 0) guesses.pop_back();
    if (is_vectors()) {
      const DType dtype =
          guesses.front().fits_bytes && file_.is_dlio() ? DType::kUInt8 : guesses.front().dtype;
      layout.arrays = {{.name = "x",
                        .dtype = dtype,
                        .rows = row_,
                        .shape = {vector_size()},
                        .is_inferred = true}};
    }
    for (std::size_t i = 0; !is_vectors() && i < guesses.size(); ++i) {
      const std::string& name = heading_.names[i];
      if (std::ranges::count(layout.arrays, name, &StoredArray::name) > 0) {
        throw DataError(fmt::format("{}: two columns are named {}{}", file_.info.path,
                                    in_quotes(name),
                                    doubt.empty() ? ". Rename one." : "; " + doubt));
      }
      layout.arrays.push_back(guesses[i].to_array(name, row_));
      if (guesses[i].is_text() && guesses[i].resembles_numbers()) {
        taken_as_text = fmt::format(
            "column {} is read as text, because {}. If it should hold numbers, correct the file.",
            in_quotes(name), guesses[i].first_text);
      }
    }
    findings.push_back(taken_as_text);
    for (const std::string& finding : findings) {
      if (finding.empty()) continue;
      layout.warning +=
          fmt::format("{}{}: {}", layout.warning.empty() ? "" : " ", file_.info.path, finding);
    }
    return layout;
  }

  void read(Range rows, std::span<SampleSink* const> sinks) override {
    std::vector<std::vector<SampleSink*>> by_field(heading_.names.size());
    for (SampleSink* sink : sinks) {
      const auto name = std::ranges::find(heading_.names, sink->column());
      if (name != heading_.names.end()) {
        by_field[name - heading_.names.begin()].push_back(sink);
      } else if (!is_vectors()) {
        file_.refuse_missing(sink->column());
      }
    }
    for (; row_ < rows.end(); ++row_) {
      const std::optional<std::string_view> line = next_line();
      if (!line) file_.check_has_rows(row_, rows);
      if (!line || row_ < rows.first) continue;
      if (is_vectors()) {
        for (SampleSink* sink : sinks) put_vector(*line, *sink);
        continue;
      }
      each_field(*line, [&](std::int64_t index, std::string_view field) {
        for (SampleSink* sink : by_field[index]) put_field(index, field, *sink);
      });
    }
  }

 private:
  [[nodiscard]] bool is_vectors() const { return heading_.names.empty(); }
  [[nodiscard]] std::int64_t vector_size() const {
    return heading_.fields - (heading_.has_index || heading_.ends_empty ? 1 : 0);
  }

  std::optional<std::string_view> next_line() {
    std::optional<std::string_view> line =
        first_line_ ? std::exchange(first_line_, std::nullopt) : lines_.next();
    // A spreadsheet's empty row. Under a header it is a row of nulls, as pandas writes one.
    while (line && is_vectors() &&
           line->find_first_not_of(heading_.separator) == std::string_view::npos)
      line = lines_.next();
    return line;
  }

  template <typename Visit>
  void each_field(std::string_view line, const Visit& visit) const {
    const std::int64_t end = heading_.fields - (is_vectors() && heading_.ends_empty ? 1 : 0);
    const std::int64_t count = csv::visit_fields(
        line, heading_.separator, [&](std::int64_t index, std::string_view field) {
          if (index < end) {
            if (index > 0 || !heading_.has_index) visit(index, field);
          } else if (index < heading_.fields && !trim(field).empty()) {
            refuse_field(index, field, "empty as in the first line");
          }
        });
    if (count == heading_.fields) return;
    throw DataError(fmt::format("{}: it has {}, but the first line has {}. Correct the line.",
                                lines_.place(), counted(count, "field"),
                                format_count(heading_.fields)));
  }

  [[noreturn]] void refuse_field(std::int64_t index, std::string_view field,
                                 std::string_view wanted) const {
    throw DataError(fmt::format("{}: field {} is {}, not {}. Correct the line.", lines_.place(),
                                index + 1, in_quotes(field), wanted));
  }

  void parse(std::int64_t index, std::string_view field, DType dtype) {
    if (dtype == DType::kUInt8 && append_number<std::uint8_t>(field, values_)) return;
    if (dtype == DType::kInt64 && append_number<std::int64_t>(field, values_)) return;
    if (dtype == DType::kFloat64 && append_number<double>(field, values_)) return;
    refuse_field(index, field, name_of(dtype));
  }

  void flush(SampleSink& sink) {
    sink.append(bytes_of(values_));
    values_.clear();
  }

  void put_vector(std::string_view line, SampleSink& sink) {
    const DType dtype = sink.parsed_dtype().value_or(DType::kUInt8);
    sink.begin(dtype, std::array{vector_size()}, 1);
    each_field(line, [&](std::int64_t index, std::string_view field) {
      parse(index, field, dtype);
      if (std::ssize(values_) >= 16 * kKiB) flush(sink);
    });
    flush(sink);
  }

  void put_field(std::int64_t index, std::string_view field, SampleSink& sink) {
    const std::optional<DType> dtype = sink.parsed_dtype();
    if (!dtype) {
      sink.begin(DType::kUInt8, std::array{std::ssize(field)}, 1);
      sink.append(bytes_of(field));
    } else if (trim(field).empty()) {
      sink.put_null();
    } else {
      parse(index, field, *dtype);
      sink.begin(*dtype, {}, 1);
      flush(sink);
    }
  }

  const RecordFile& file_;
  Lines lines_;
  csv::Title title_;
  std::optional<std::string_view> first_line_;  // while it waits to be read as data
  csv::Heading heading_;
  std::int64_t row_ = 0;
  std::string values_;
};

}  // namespace

Format csv_format() {
  return {.name = "csv",
          .title = "CSV",
          .extensions = {".csv", ".tsv"},
          .sample_column = "x",
          .survey = [](const RecordFile& file) { return CsvReader(file).survey(); },
          .open = open_reader<CsvReader>,
          .held_bytes = [](Bytes sample_bytes, std::int64_t) { return 10 * sample_bytes; },
          .write = csv::write,
          .compressions = {"gzip", "bz2", "xz", "zip"}};
}

}  // namespace stoker
