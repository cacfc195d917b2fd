#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/bytes.h"
#include "core/dtype.h"

// tf.train.Example. Results point into the record that they came from.
namespace stoker::tfrecord {

struct Feature {
  std::string_view name;
  std::optional<DType> dtype;  // uint8 for strings; nothing if the feature has no list
  ByteView list;
};

// Replaces `features`. False if the record is no Example.
bool parse_example(ByteView record, std::vector<Feature>& features);

// A feature that is one string, which begins within a record's first bytes and ends beyond them.
struct LongString {
  std::string name;
  Bytes offset = 0;  // of its bytes in the record
  Bytes size = 0;
  // The features before it. With the bytes after it, these are the contents of another Example.
  std::string earlier;
};

// Nothing if there is none, or the record is laid out unusually.
std::optional<LongString> find_long_string(ByteView start, Bytes record_size);

// A feature's values: for strings one piece each, for numbers any division.
class FeatureValues {
 public:
  // False if the list is malformed.
  bool decode(const Feature& feature);

  [[nodiscard]] const std::vector<ByteView>& pieces() const { return pieces_; }
  [[nodiscard]] Bytes bytes() const;

 private:
  std::vector<ByteView> pieces_;
  std::vector<std::uint64_t> integers_;
};

// DLIO's Example, up to the bytes of its image, which come last.
std::string example_prefix(Bytes image_bytes);

}  // namespace stoker::tfrecord
