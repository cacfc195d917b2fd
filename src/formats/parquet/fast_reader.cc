#include <algorithm>
#include <cstring>

#include <parquet/column_page.h>
#include <parquet/column_reader.h>
#include <parquet/encoding.h>

#include "formats/parquet/chunk_pages.h"
#include "formats/parquet/chunk_reader.h"
#include "formats/parquet/levels.h"
#include "formats/parquet/physical_types.h"

namespace stoker::parquet_format {
namespace {

using PageBytes = std::span<const std::byte>;

struct PageSections {
  PageBytes repetition;
  PageBytes definition;
  PageBytes values;
};

// Moves the first `size` bytes of `from` to `section`.
bool cut(PageBytes& from, Bytes size, PageBytes& section) {
  if (size < 0 || size > std::ssize(from)) return false;
  section = from.first(size);
  from = from.subspan(size);
  return true;
}

bool cut_levels(PageBytes& from, parquet::Encoding::type encoding, PageBytes& section) {
  PageBytes prefix;
  std::int32_t size = 0;
  if (encoding != parquet::Encoding::RLE || !cut(from, sizeof size, prefix)) return false;
  std::memcpy(&size, prefix.data(), sizeof size);
  return cut(from, size, section);
}

std::optional<PageSections> split(const parquet::DataPage& page, const StoredColumn& column) {
  PageSections sections{.values = std::as_bytes(std::span(page.data(), page.size()))};
  bool is_whole = false;
  if (const auto* v1 = dynamic_cast<const parquet::DataPageV1*>(&page)) {
    is_whole = (column.lists.empty() || cut_levels(sections.values, v1->repetition_level_encoding(),
                                                   sections.repetition)) &&
               (column.max_definition == 0 ||
                cut_levels(sections.values, v1->definition_level_encoding(), sections.definition));
  } else if (const auto* v2 = dynamic_cast<const parquet::DataPageV2*>(&page)) {
    is_whole = cut(sections.values, v2->repetition_levels_byte_length(), sections.repetition) &&
               cut(sections.values, v2->definition_levels_byte_length(), sections.definition);
  }
  return is_whole ? std::optional(sections) : std::nullopt;
}

// Plain values are used where they lie in the page. Other encodings go through Arrow's decoders,
// a block at a time.
template <typename Physical>
class TypedFastReader final : public FastReader {
 public:
  TypedFastReader(const Chunk& chunk, const ReadableFile& file, BufferPool& pool)
      : chunk_(chunk),
        source_(file, chunk.info, chunk.stored, pool),
        pages_(source_.open()),
        decoded_(pool, Owner::kReaders),
        converted_(pool, Owner::kReaders),
        value_bytes_(size_of(chunk.stored.decoded_dtype)),
        row_values_(element_count(chunk.layout.lengths)) {
    const std::span<const std::int64_t> lengths = chunk.layout.lengths;
    for (std::size_t level = 0; level < lengths.size(); ++level) {
      strides_.push_back(element_count(lengths.subspan(level)));
    }
    if (chunk.stored.decoded_dtype != chunk.layout.field.dtype) {
      cast_ = cast_function(chunk.stored.decoded_dtype, chunk.layout.field.dtype);
    }
  }

  bool read(Range rows, RowSink& sink) override {
    const std::int64_t begin = rows.first * row_values_;
    const std::int64_t end = rows.end() * row_values_;
    while (position_ < end) {
      if (position_ == page_end_ && !next_page()) return false;
      if (page_end_ <= begin) {
        position_ = page_end_;
        continue;
      }
      const bool is_wanted = position_ >= begin;
      std::int64_t count = std::min(page_end_, is_wanted ? end : begin) - position_;
      if (decoder_ != nullptr || cast_ != nullptr) count = std::min(count, kValuesPerBlock);
      const std::byte* values = take(count);
      if (values == nullptr || (is_wanted && !put(values, count, position_ - begin, sink))) {
        return false;
      }
      position_ += count;
    }
    // Only the next page can show that the last row ends here.
    return strides_.empty() || position_ < page_end_ || position_ == chunk_.info.values ||
           next_page();
  }

 private:
  using Value = Physical::c_type;

  bool put(const std::byte* values, std::int64_t count, std::int64_t first, RowSink& sink) {
    if (cast_ != nullptr) {
      std::byte* converted = converted_.reserve(count * size_of(chunk_.layout.field.dtype));
      if (cast_(values, converted, count) < count) return false;
      values = converted;
    }
    sink.put_values(first, count, values);
    return true;
  }

  // The page's next values, or null if it has too few.
  const std::byte* take(std::int64_t count) {
    if (decoder_ == nullptr) return std::exchange(plain_, plain_ + (count * value_bytes_));
    std::byte* const values = decoded_.reserve(count * Bytes{sizeof(Value)});
    if (decoder_->Decode(reinterpret_cast<Value*>(values), static_cast<int>(count)) != count) {
      return nullptr;
    }
    if constexpr (std::is_same_v<Value, parquet::FLBA>) pack_float16(values, count);
    return values;
  }

  bool next_page() {
    while ((page_ = pages_->NextPage())) {
      if (const auto* data = dynamic_cast<const parquet::DataPage*>(page_.get())) {
        if (data->num_values() > 0) return start_page(*data);
      } else if (!load_dictionary(dynamic_cast<const parquet::DictionaryPage&>(*page_))) {
        return false;
      }
    }
    return false;
  }

  bool load_dictionary(const parquet::DictionaryPage& page) {
    if (dictionary_ || page.num_values() * value_bytes_ > page.size() ||
        (page.encoding() != parquet::Encoding::PLAIN &&
         page.encoding() != parquet::Encoding::PLAIN_DICTIONARY)) {
      return false;
    }
    const auto entries = make_decoder(parquet::Encoding::PLAIN);
    entries->SetData(page.num_values(), page.data(), page.size());
    dictionary_ = parquet::MakeDictDecoder<Physical>(source_.descriptor(), source_.arrow_pool());
    dictionary_->SetDict(entries.get());
    return true;
  }

  bool start_page(const parquet::DataPage& page) {
    const std::int64_t count = page.num_values();
    const int max_definition = chunk_.stored.max_definition;
    const auto sections = split(page, chunk_.stored);
    if (!sections || count > chunk_.info.values - position_ ||
        (max_definition > 0 && !all_defined(sections->definition, max_definition, count)) ||
        (!strides_.empty() &&
         !repeats_regularly(sections->repetition, strides_, position_, count))) {
      return false;
    }
    page_end_ = position_ + count;

    const parquet::Encoding::type encoding = page.encoding();
    if (encoding == parquet::Encoding::PLAIN && !std::is_same_v<Value, bool>) {
      decoder_ = nullptr;
      plain_ = sections->values.data();
      return std::ssize(sections->values) >= count * value_bytes_;
    }
    if (encoding == parquet::Encoding::RLE_DICTIONARY ||
        encoding == parquet::Encoding::PLAIN_DICTIONARY) {
      if (!dictionary_) return false;
      decoder_ = dictionary_.get();
    } else {
      if (!other_ || other_->encoding() != encoding) other_ = make_decoder(encoding);
      decoder_ = other_.get();
    }
    decoder_->SetData(page.num_values(),
                      reinterpret_cast<const std::uint8_t*>(sections->values.data()),
                      static_cast<int>(sections->values.size()));
    return true;
  }

  [[nodiscard]] auto make_decoder(parquet::Encoding::type encoding) const {
    return parquet::MakeTypedDecoder<Physical>(encoding, source_.descriptor(),
                                               source_.arrow_pool());
  }

  Chunk chunk_;
  ChunkPages source_;
  std::unique_ptr<parquet::PageReader> pages_;
  std::shared_ptr<parquet::Page> page_;
  std::unique_ptr<parquet::DictDecoder<Physical>> dictionary_;
  std::unique_ptr<parquet::TypedDecoder<Physical>> other_;
  parquet::TypedDecoder<Physical>* decoder_ = nullptr;  // null on a plain page
  const std::byte* plain_ = nullptr;
  GrowingBuffer decoded_;
  GrowingBuffer converted_;
  CastFunction cast_ = nullptr;
  Bytes value_bytes_;
  std::int64_t row_values_;
  Shape strides_;
  std::int64_t position_ = 0;  // in values, from the start of the chunk
  std::int64_t page_end_ = 0;
};

}  // namespace

std::unique_ptr<FastReader> FastReader::open(const Chunk& chunk, const ReadableFile& file,
                                             BufferPool& pool) {
  const ColumnLayout& layout = chunk.layout;
  if (layout.field.is_ragged() || chunk.stored.kind == StoredColumn::Kind::kBytes ||
      !layout.transposition.empty() || chunk.info.nulls > 0 ||
      !chunk.info.has_rows_of(element_count(layout.lengths), chunk.rows.count)) {
    return nullptr;
  }
  return visit_physical_type(chunk.stored, [&]<typename Tag>(Tag) -> std::unique_ptr<FastReader> {
    return std::make_unique<TypedFastReader<Tag>>(chunk, file, pool);
  });
}

}  // namespace stoker::parquet_format
