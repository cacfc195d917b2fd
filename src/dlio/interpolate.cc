#include "dlio/interpolate.h"

#include <array>
#include <ctime>

#include <fmt/format.h>

#include "core/error.h"
#include "core/process.h"

namespace stoker::dlio {
namespace {

constexpr int kMostDepth = 8;
constexpr std::size_t kMostLength = 65536;

Settings expand(const std::string& text, const Settings& settings, int depth);

Settings resolve(std::string_view reference, const Settings& settings, int depth) {
  const auto after = [&](std::string_view prefix) {
    return std::string(reference.substr(prefix.size()));
  };
  if (reference.starts_with("now:")) {
    const std::time_t now = std::time(nullptr);
    std::tm local{};
    std::array<char, 256> text{};
    return std::string(text.data(), std::strftime(text.data(), text.size(), after("now:").c_str(),
                                                  localtime_r(&now, &local)));
  }
  if (reference.starts_with("oc.env:")) {
    const std::string name = after("oc.env:");
    const std::size_t comma = name.find(',');
    if (const auto value = environment_variable(name.substr(0, comma).c_str())) return *value;
    if (comma != std::string::npos) return parse_override_value(name.substr(comma + 1), reference);
    throw ConfigError(fmt::format("${{{}}}: the environment has no {}. Set it.", reference, name));
  }
  const Settings* value =
      reference.starts_with("workload.") ? find_setting(settings, after("workload.")) : nullptr;
  if (value == nullptr || value->is_structured()) {
    throw ConfigError(fmt::format(
        "${{{}}} names no value. Refer to ${{workload.KEY}}, ${{oc.env:NAME}} or ${{now:FORMAT}}.",
        reference));
  }
  return value->is_string() ? expand(value->get<std::string>(), settings, depth + 1) : *value;
}

// A reference that is the whole text keeps its type.
Settings expand(const std::string& text, const Settings& settings, int depth) {
  const std::size_t open = text.find("${");
  const std::size_t close = text.find('}', open);
  if (close == std::string::npos) return text;
  if (depth > kMostDepth || text.size() > kMostLength) {
    throw ConfigError(
        fmt::format("\"{:.80}\" refers to itself, or to too much. Write the value out.", text));
  }
  Settings value =
      resolve(std::string_view(text).substr(open + 2, close - open - 2), settings, depth);
  if (open == 0 && close + 1 == text.size()) return value;
  const auto as_text = [](const Settings& part) {
    return part.is_string() ? part.get<std::string>() : part.dump();
  };
  return text.substr(0, open) + as_text(value) +
         as_text(expand(text.substr(close + 1), settings, depth + 1));
}

void expand_all(Settings& value, const Settings& settings) {
  if (value.is_string()) value = expand(value.get<std::string>(), settings, 0);
  if (!value.is_structured()) return;
  for (Settings& item : value) expand_all(item, settings);
}

}  // namespace

std::string interpolate(const std::string& text, const Settings& settings) {
  const Settings value = expand(text, settings, 0);
  return value.is_string() ? value.get<std::string>() : value.dump();
}

void interpolate_all(Settings& settings) { expand_all(settings, settings); }

}  // namespace stoker::dlio
