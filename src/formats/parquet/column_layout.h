#pragma once

#include <functional>
#include <optional>
#include <string>

#include "core/column_request.h"
#include "formats/parquet/stored_column.h"

namespace stoker::parquet_format {

// How one requested column turns into a Field. The same for every file.
struct ColumnLayout {
  ColumnRequest request;
  Field field;
  // By stored level: the length that each list must have in a dense column, or may have at most
  // in a ragged one, where -1 is no limit.
  Shape lengths;
  std::string expectation;  // why `lengths`, to follow "but": "shape [16, 32] needs"
  std::optional<Element> fill;
  std::vector<std::int64_t> transposition;  // if not empty, value i of a row is stored at [i]
};

// The first row of a column that has no null list.
struct FirstRow {
  Shape lengths;      // of its first list at each level
  std::string place;  // "row 0 of a.parquet"
};

// Throws ConfigError, naming `path`, if the column cannot be a tensor as requested.
void check_is_tensor(const ColumnRequest& request, const StoredColumns& columns,
                     std::string_view path);

// Throws DataError if two files store the column so differently that one request cannot read both.
void check_agreement(const ColumnRequest& request, const StoredColumn& first,
                     std::string_view first_path, const StoredColumn& other,
                     std::string_view other_path);

// Calls `first_row` only if the types and the request leave a length open. Leaves a ragged
// field's row_bytes to the caller. Throws ConfigError or DataError.
ColumnLayout resolve_layout(const ColumnRequest& request, const StoredColumn& stored,
                            bool narrow_to_32_bits, const std::function<FirstRow()>& first_row);

}  // namespace stoker::parquet_format
