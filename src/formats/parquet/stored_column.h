#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/batch.h"

namespace parquet {
class FileMetaData;
}

namespace stoker::parquet_format {

// One list level of a column.
struct ListLevel {
  bool operator==(const ListLevel&) const = default;

  std::int64_t element_definition = 0;  // the definition level from which the list has an element
  std::int64_t fixed_size = -1;         // -1 if the type does not fix it
};

// A column as one file stores it. A struct is listed as itself, and then field by field under
// dotted names. Enumerations are part of the manifest cache's format.
struct StoredColumn {
  enum class Kind : std::uint8_t {
    kNumber,
    kTime,   // a count of units, which must be asked for with a dtype
    kBytes,  // strings and binary: one more level, of uint8
    kStruct,
    kNoTensor,
  };

  bool operator==(const StoredColumn&) const = default;

  [[nodiscard]] bool is_readable() const {
    return kind != Kind::kStruct && kind != Kind::kNoTensor;
  }
  [[nodiscard]] int levels() const {
    return static_cast<int>(lists.size()) + (kind == Kind::kBytes ? 1 : 0);
  }

  std::string name;
  std::string type;       // for messages: "list<float>"
  std::string leaf_type;  // "float"
  Kind kind = Kind::kNoTensor;
  bool is_top_level = true;
  DType dtype = DType::kUInt8;          // what the column means
  DType decoded_dtype = DType::kUInt8;  // what its pages decode to: int32 for an int8
  std::vector<ListLevel> lists;         // outermost first
  Shape tensor_shape;                   // of the innermost list, if it is an Arrow tensor
  Shape tensor_permutation;             // empty unless that tensor is stored transposed

  int leaf = -1;   // Parquet's column index
  int chunk = -1;  // index among a row group's ChunkInfos; -1 if they were not kept
  int physical_type = 0;
  int type_length = 0;
  int max_definition = 0;
};

using StoredColumns = std::vector<StoredColumn>;

// Throws what Arrow throws for a schema that it cannot read.
StoredColumns describe_columns(const parquet::FileMetaData& metadata);

// Null if there is none.
const StoredColumn* find_column(const StoredColumns& columns, std::string_view name);

}  // namespace stoker::parquet_format
