#pragma once

#include "core/batch.h"

namespace stoker {

// Maps columns to columns on the loader's threads. Immutable and thread-safe: the result depends
// on the batch alone.
class Transform {
 public:
  virtual ~Transform() = default;

  // Changes `schema` as apply() changes a batch, and returns the bytes per row that apply()
  // allocates. Throws ConfigError if the Transform does not fit the schema.
  virtual Bytes describe(Schema& schema) const = 0;

  virtual void apply(Batch& batch, BufferPool& pool) const = 0;
};

}  // namespace stoker
