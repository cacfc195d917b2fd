#include <algorithm>
#include <ranges>

#include <fmt/format.h>

#include "core/error.h"
#include "formats/known_formats.h"
#include "formats/tfrecord/example.h"
#include "formats/tfrecord/record_stream.h"
#include "streams/compression.h"
#include "streams/crc.h"
#include "streams/wire.h"

namespace stoker {
namespace {

using namespace tfrecord;

// The schema is taken from the start of each file.
constexpr std::int64_t kMostSampledRecords = 64;
constexpr Bytes kMostSampledBytes = kMiB;

[[noreturn]] void refuse_record(const std::string& place) {
  throw DataError(
      fmt::format("{}: this is not a tf.train.Example. Rewrite the file, or leave it out.", place));
}

// Adds one record's feature. Until the survey's end, `mean_values` is a sum and `rows` a count.
void sample(const Feature& feature, const FeatureValues& values, FileLayout& layout,
            std::vector<char>& varies) {
  const DType dtype = feature.dtype.value_or(DType::kUInt8);
  const bool is_bytes = dtype == DType::kUInt8;
  const std::int64_t count = values.bytes() / size_of(dtype);
  const auto& pieces = values.pieces();
  const Shape shape =
      is_bytes ? Shape{std::ssize(pieces), pieces.empty() ? 0 : std::ssize(pieces.front())}
               : Shape{count};
  auto array = std::ranges::find(layout.arrays, feature.name, &StoredArray::name);
  if (array == layout.arrays.end()) {
    array = layout.arrays.insert(array, {.name = std::string(feature.name),
                                         .dtype = dtype,
                                         .shape = shape,
                                         .mean_values = 0,
                                         .is_bytes = is_bytes,
                                         .may_be_scalar = true});
    varies.push_back(is_bytes ? 1 : 0);
  }
  array->mean_values += count;
  if (shape.front() == array->shape.front()) return;
  varies[array - layout.arrays.begin()] = 1;
  if (is_bytes && array->is_bytes) array->shape.front() = std::max<std::int64_t>(2, shape.front());
}

FileLayout survey(const RecordFile& file) {
  FileLayout layout;
  RecordStream records(file, {});
  std::vector<Feature> features;
  FeatureValues values;
  std::vector<char> varies;
  Mark sampled;
  Bytes largest = 0;
  for (Bytes marked = 0;;) {
    const Mark mark = records.mark();
    std::optional<Bytes> length;
    if (mark.row >= kMostSampledRecords || mark.offset >= kMostSampledBytes) {
      length = records.skip();
    } else if (const auto record = records.next(kMostSampledRecords)) {
      if (!parse_example(*record, features)) refuse_record(records.place(mark.row));
      for (const Feature& feature : features) {
        if (!values.decode(feature)) refuse_record(records.place(mark.row));
        if (feature.dtype) sample(feature, values, layout, varies);
      }
      length = std::ssize(*record);
      sampled = records.mark();
    }
    if (!length) break;
    largest = std::max(largest, *length);
    if (!records.is_compressed() && mark.offset - marked >= kExtentBytes) {
      layout.marks.push_back(mark);
      marked = mark.offset;
    }
  }
  const Mark end = records.mark();
  if (end.row > 0 && layout.arrays.empty()) refuse_record(records.place(0));
  for (std::size_t i = 0; i < layout.arrays.size(); ++i) {
    StoredArray& array = layout.arrays[i];
    array.rows = end.row;
    array.mean_values =
        varies[i] == 0 ? -1
                       : divide_up(scale(array.mean_values, end.offset, sampled.offset), end.row);
  }
  std::ranges::sort(layout.arrays, {}, &StoredArray::name);  // a map has no order of its own
  layout.reader_bytes =
      file.stream_bytes(largest + kFrameBytes) +
      (records.is_compressed() ? file.stream_bytes() + records.decoder_bytes() : 0);
  return layout;
}

class TfRecordReader final : public RecordReader {
 public:
  TfRecordReader(const RecordFile& file, Mark start) : file_(file), records_(file, start) {}

  void read(Range rows, std::span<SampleSink* const> sinks) override {
    records_.skip_to(rows.first);
    for (std::int64_t row = rows.first; row < rows.end(); ++row) {
      if (read_large(row, sinks)) continue;
      const auto record = records_.next(file_.context.end_row - row - 1);
      if (!record) file_.check_has_rows(records_.mark().row, rows);
      if (!parse_example(record.value_or(ByteView()), features_))
        refuse_record(records_.place(row));
      for (SampleSink* sink : sinks) put(row, *sink);
    }
  }

 private:
  // Streams a record's one long string, instead of holding the record. False if it has none.
  bool read_large(std::int64_t row, std::span<SampleSink* const> sinks) {
    const auto large = records_.peek_large();
    const auto found = large ? find_long_string(large->start, large->size) : std::nullopt;
    if (!large || !found) return false;
    std::vector<SampleSink*> takers;
    std::vector<SampleSink*> others;
    for (SampleSink* sink : sinks)
      (sink->column() == found->name ? takers : others).push_back(sink);

    records_.begin_large();
    records_.pass(found->offset, [](ByteView) {});
    for (SampleSink* sink : takers) sink->begin(DType::kUInt8, RowLengths{{1}, {found->size}});
    records_.pass(found->size, [&](ByteView piece) {
      for (SampleSink* sink : takers) sink->append(piece);
    });
    const Bytes later = large->size - found->offset - found->size;
    std::string rest = wire::bytes_field(1, found->earlier, later);
    records_.pass(later, [&](ByteView piece) { rest += text_of(piece); });
    records_.end_large();
    if (!parse_example(bytes_of(rest), features_) ||
        std::ranges::count(features_, found->name, &Feature::name) > 0) {
      refuse_record(records_.place(row));
    }
    for (SampleSink* sink : others) put(row, *sink);
    return true;
  }

  void put(std::int64_t row, SampleSink& sink) {
    const auto latest_first = std::views::reverse(features_);  // of a repeated key, the last counts
    const auto feature = std::ranges::find(latest_first, sink.column(), &Feature::name);
    const std::optional<DType> dtype =
        feature == latest_first.end() ? std::nullopt : feature->dtype;
    if (!dtype) {
      sink.put_null();
      return;
    }
    if (!values_.decode(*feature)) refuse_record(records_.place(row));
    if (dtype == DType::kUInt8) {
      lengths_[0] = {std::ssize(values_.pieces())};
      lengths_[1].clear();
      for (const ByteView piece : values_.pieces()) lengths_[1].push_back(std::ssize(piece));
      sink.begin(*dtype, lengths_);
    } else {
      sink.begin(*dtype, std::array{values_.bytes() / size_of(*dtype)}, 1);
    }
    for (const ByteView piece : values_.pieces()) sink.append(piece);
  }

  const RecordFile& file_;
  RecordStream records_;
  std::vector<Feature> features_;
  FeatureValues values_;
  RowLengths lengths_{2};
};

void write(const FileRecipe& recipe, const CreateFile& create) {
  const Bytes image_bytes = recipe.sample_bytes();
  const std::string prefix = example_prefix(image_bytes);
  const Bytes length = std::ssize(prefix) + image_bytes;
  if (length > kMostRecordBytes) {
    throw ConfigError(fmt::format(
        "a sample has {}, but a tf.train.Example holds at most 2 GiB. Choose another format.",
        format_bytes(image_bytes)));
  }
  Output& index = create(recipe.index_path);
  Output& out = create(recipe.path);
  const std::string start = encode_header(length) + prefix;
  const Noise noise = recipe.noise(recipe.settings.dtype);
  for (std::int64_t sample = 0; sample < recipe.samples; ++sample) {
    index.write(fmt::format("{} {}\n", sample * (length + kFrameBytes), length + kFrameBytes));
    out.write(start);
    std::uint32_t crc = crc32c(bytes_of(prefix));
    out.produce(image_bytes, [&](Bytes offset, std::span<std::byte> piece) {
      noise.fill((sample * image_bytes) + offset, piece);
      crc = crc32c(piece, crc);
    });
    std::string end;
    append_values<std::uint32_t>(end, masked(crc));
    out.write(end);
  }
}

}  // namespace

Format tfrecord_format() {
  return {.name = "tfrecord",
          .title = "TFRecord",
          .extensions = {".tfrecord", ".tfrecords", ".tfrec"},
          .has_signature = is_header,
          .sample_column = "image",
          .survey = survey,
          .open = [](const RecordFile& file, Mark start) -> std::unique_ptr<RecordReader> {
            return std::make_unique<TfRecordReader>(file, start);
          },
          .held_bytes = [](Bytes sample_bytes,
                           std::int64_t) { return std::min(sample_bytes, 2 * kDefaultTransfer); },
          .write = write};
}

}  // namespace stoker
