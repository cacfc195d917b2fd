#include "workload/clicks.h"

#include <fmt/format.h>

#include "core/error.h"
#include "core/text.h"
#include "formats/criteo/flat_columns.h"
#include "formats/criteo/preparation.h"
#include "formats/criteo/row_block.h"
#include "formats/parquet/parquet_source.h"
#include "formats/records/record_source.h"
#include "transforms/fold.h"
#include "transforms/logarithm.h"
#include "transforms/select.h"
#include "transforms/zeros.h"

namespace stoker {
namespace {

using criteo::Encoding;

constexpr int kDensePlace = 1;
constexpr int kKeysPlace = 2;

// Both of these leave `data` with batches of the label, if any, "dense" and "keys" as stored, and
// return the settled Encoding.

Encoding open_records(FoundData found, const ReadSettings& settings, const Poll& poll,
                      ClickData& data) {
  const auto manifest =
      survey_files(data.file_system, std::move(found),
                   {.settings = settings, .cache = CacheFolder::standard()}, poll);
  data.source = open_source(manifest, {}, data.warnings);
  data.has_labels = data.source->schema().front().name == criteo::kLabelColumn;
  return manifest->settings.criteo;
}

Batch first_rows(const OpenedData& data, const Poll& poll) {
  constexpr std::int64_t kRows = 4096;
  const auto loader =
      make_loader(data, {.order = {.batch_size = kRows, .window_rows = kRows}, .threads = 1});
  return loader->start(1).next(poll).value_or(Batch{});
}

Encoding open_parquet(FoundData found, const ReadSettings& settings, const Poll& poll,
                      ClickData& data) {
  const std::string place = quoted_list(found.found.patterns);
  const auto manifest = parquet_format::build_manifest(
      data.file_system, std::move(found.found),
      {.cache = CacheFolder::standard(), .check_crc = settings.check_crc}, poll);
  if (manifest->entries.empty())
    throw DataError(fmt::format("there are no rows in {}. Check the path or pattern.", place));
  criteo::FlatColumns columns(manifest->entries.front());
  data.source = parquet_format::open_source(manifest, columns.selection(), data.warnings);
  data.has_labels = columns.has_label();

  const criteo::FileEvidence sample{.path = manifest->entries.front().file.path,
                                    .evidence = columns.examine(first_rows(data, poll))};
  const Encoding encoding = settle(settings.criteo, {&sample, 1}, data.warnings);
  if (columns.adopt(encoding)) {
    std::vector<std::string> repeated_warnings;
    data.source = parquet_format::open_source(manifest, columns.selection(), repeated_warnings);
  }
  data.transforms.push_back(columns.make_join(encoding.is_hex == true, place));
  return encoding;
}

void add_transforms(const ClickSpec& spec, ClickData& data) {
  Transforms& transforms = data.transforms;
  if (!data.has_labels) transforms.push_back(make_zeros(criteo::kLabelColumn));
  if (spec.takes_logarithms) {
    std::vector<bool> is_count;
    for (int i = 0; i < criteo::kDense; ++i) is_count.push_back(data.integer_columns[i]);
    transforms.push_back(make_logarithm(kDensePlace, is_count));
  }
  if (spec.max_vocab_size) transforms.push_back(make_fold(kKeysPlace, *spec.max_vocab_size));

  const ColumnSelection& selection = spec.dataset.selection;
  if (!selection.columns && !selection.narrow_to_32_bits) return;
  Schema schema = data.source->schema();
  for (const auto& transform : transforms) transform->describe(schema);
  transforms.push_back(make_select(schema, selection));
}

}  // namespace

ClickData open_clicks(const ClickSpec& spec, const Poll& poll) {
  if (spec.max_vocab_size && *spec.max_vocab_size < 1) {
    throw ConfigError(
        fmt::format("max_vocab_size is {}, but must be 1 or more.", *spec.max_vocab_size));
  }
  const DatasetSpec& dataset = spec.dataset;
  ClickData data;
  open_with_storage(dataset, poll, data, [&](const Poll& check_stop) {
    FoundData found = find_clicks(*data.file_system, dataset.patterns, dataset.format,
                                  dataset.file_order, check_stop);
    ReadSettings settings = dataset.settings;
    data.files = found.found.files;
    if (auto prepared = criteo::Preparation::of(*data.file_system, data.files)) {
      data.vocabulary_sizes = std::move(prepared->vocabulary_sizes);
      Encoding& encoding = settings.criteo;
      encoding.is_hex = encoding.is_hex.value_or(false);
      encoding.integers = encoding.integers.value_or(
          prepared->has_integer_dense ? ~criteo::DenseColumns() : criteo::DenseColumns());
    }
    const auto open = found.format->has_records() ? open_records : open_parquet;
    const Encoding encoding = open(std::move(found), settings, check_stop, data);
    data.has_hashed_keys = encoding.is_hex == true;
    data.integer_columns = encoding.integers.value_or(criteo::DenseColumns());
  });
  add_transforms(spec, data);
  return data;
}

void check_alike(const ClickData& train, const ClickData& test) {
  const auto refuse = [&](std::string_view one, std::string_view other, std::string_view flag) {
    throw DataError(fmt::format("{} has {}, but {} has {}. Prepare them together, or give {}.",
                                train.files.front().path, one, test.files.front().path, other,
                                flag));
  };
  const auto keys_of = [](const ClickData& data) {
    return data.has_hashed_keys ? "hexadecimal keys" : "decimal keys";
  };
  const auto dense_of = [](const ClickData& data) {
    return counted(static_cast<std::int64_t>(data.integer_columns.count()), "integer dense column");
  };
  if (train.has_hashed_keys != test.has_hashed_keys)
    refuse(keys_of(train), keys_of(test), "--keys");
  if (train.integer_columns != test.integer_columns)
    refuse(dense_of(train), dense_of(test), "--dense");
}

}  // namespace stoker
