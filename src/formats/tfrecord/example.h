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
