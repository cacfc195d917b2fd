#include "formats/tfrecord/example.h"

#include <algorithm>
#include <array>

#include "streams/wire.h"

namespace stoker::tfrecord {
namespace {

// By a Feature's field number, less one.
constexpr auto kListTypes = std::to_array({DType::kUInt8, DType::kFloat32, DType::kInt64});

// Stops, with false, at a malformed field or if `visit` returns false.
template <typename Visit>
bool each_field(ByteView message, const Visit& visit) {
  while (!message.empty()) {
    const auto field = wire::take_field(message);
    if (!field || !visit(*field)) return false;
  }
  return true;
}

bool parse_entry(ByteView entry, Feature& feature) {
  return each_field(entry, [&](const wire::Field& part) {
    if (part.type != wire::Type::kBytes) return false;
    if (part.number == 1) feature.name = text_of(part.bytes);
    return part.number != 2 || each_field(part.bytes, [&](const wire::Field& list) {
             if (list.type != wire::Type::kBytes || list.number > kListTypes.size()) return false;
             feature.dtype = kListTypes.at(list.number - 1);
             feature.list = list.bytes;
             return true;
           });
  });
}

}  // namespace

bool parse_example(ByteView record, std::vector<Feature>& features) {
  features.clear();
  const auto is_first_message = [](const wire::Field& field) {
    return field.number == 1 && field.type == wire::Type::kBytes;
  };
  return each_field(record, [&](const wire::Field& map) {
    return is_first_message(map) && each_field(map.bytes, [&](const wire::Field& entry) {
             return is_first_message(entry) && parse_entry(entry.bytes, features.emplace_back());
           });
  });
}

std::optional<LongString> find_long_string(ByteView start, Bytes record_size) {
  ByteView rest = start;
  const auto position = [&] { return std::ssize(start) - std::ssize(rest); };
  // Steps into a field of bytes, and gives where it ends; -1 if something else comes.
  const auto enter = [&](std::uint64_t number) -> Bytes {
    if (wire::take_varint(rest) != (number * 8) + 2) return -1;
    const std::uint64_t size = wire::take_varint(rest).value_or(kMostBytes);
    return size > static_cast<std::uint64_t>(record_size) ? -1
                                                          : position() + static_cast<Bytes>(size);
  };
  if (enter(1) != record_size) return std::nullopt;
  const Bytes first = position();
  for (ByteView ahead = rest; wire::take_field(ahead);) rest = ahead;
  LongString found{.earlier = std::string(text_of(start.subspan(first, position() - first)))};

  const Bytes end = enter(1);
  const std::optional<wire::Field> key = wire::take_field(rest);
  if (end < 0 || end > record_size || !key || key->number != 1 || key->type != wire::Type::kBytes)
    return std::nullopt;
  if (enter(2) != end || enter(1) != end || enter(1) != end) return std::nullopt;
  found.name = text_of(key->bytes);
  found.offset = position();
  found.size = end - position();
  return found;
}

bool FeatureValues::decode(const Feature& feature) {
  pieces_.clear();
  integers_.clear();
  const bool is_valid = each_field(feature.list, [&](const wire::Field& field) {
    const bool is_packed = field.type == wire::Type::kBytes;
    if (field.number != 1) return false;
    if (feature.dtype != DType::kInt64) {
      pieces_.push_back(field.bytes);
      if (feature.dtype == DType::kUInt8) return is_packed;
      return field.type == wire::Type::kFixed32 || (is_packed && field.bytes.size() % 4 == 0);
    }
    if (field.type == wire::Type::kVarint) integers_.push_back(field.value);
    for (ByteView packed = field.bytes; is_packed && !packed.empty();) {
      const auto value = wire::take_varint(packed);
      if (!value) return false;
      integers_.push_back(*value);
    }
    return is_packed || field.type == wire::Type::kVarint;
  });
  if (feature.dtype == DType::kInt64) pieces_.push_back(std::as_bytes(std::span(integers_)));
  return is_valid;
}

Bytes FeatureValues::bytes() const {
  Bytes total = 0;
  for (const ByteView piece : pieces_) total += std::ssize(piece);
  return total;
}

std::string example_prefix(Bytes image_bytes) {
  using wire::bytes_field;
  const auto entry = [](std::string_view name, std::string_view feature, Bytes following) {
    return bytes_field(1, bytes_field(1, name) + bytes_field(2, feature, following), following);
  };
  const std::string size = bytes_field(3, bytes_field(1, wire::varint(image_bytes)));
  const std::string image = bytes_field(1, bytes_field(1, "", image_bytes), image_bytes);
  return bytes_field(1, entry("size", size, 0) + entry("image", image, image_bytes), image_bytes);
}

}  // namespace stoker::tfrecord
