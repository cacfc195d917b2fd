#include "loader/state.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/error.h"

namespace stoker {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormat = 1;

// Settings without effect on the order are null, so that they need not match. The seeds and the
// fingerprint are text, since many JSON readers round large numbers.
Json order_of(const Job& job) {
  const Plan& plan = job.plan();
  const OrderOptions& options = plan.options();
  Json order{{"rows", job.source().rows()},
             {"data", fmt::format("{:016x}", job.source().fingerprint())},
             {"split", nullptr},
             {"validation_fraction", nullptr},
             {"split_seed", nullptr},
             {"batch_size", options.batch_size},
             {"world_size", options.world_size},
             {"drop_last", options.drop_last},
             {"shuffle", options.shuffle},
             {"seed", nullptr},
             {"window_batches", nullptr}};
  if (options.split) {
    order["split"] = options.split->side == Split::Side::kTrain ? "train" : "validation";
    order["validation_fraction"] = options.split->validation_fraction;
    order["split_seed"] = std::to_string(options.split->seed);
  }
  if (options.shuffle) {
    order["seed"] = std::to_string(options.seed);
    order["window_batches"] = plan.window_steps();
  }
  return order;
}

[[noreturn]] void refuse_malformed(std::string_view finding) {
  throw ConfigError(fmt::format(
      "this is not a loader's state: {}. Pass what state_dict() returned, unchanged.", finding));
}

const Json& member(const Json& state, const std::string& key) {
  if (!state.contains(key)) refuse_malformed(fmt::format("it has no \"{}\"", key));
  return state[key];
}

std::int64_t count_at(const Json& state, const std::string& key, std::int64_t most) {
  const Json& value = member(state, key);
  if (!value.is_number_unsigned() ||
      value.get<std::uint64_t>() > static_cast<std::uint64_t>(most)) {
    refuse_malformed(fmt::format("its \"{}\" is {}, not 0 to {}", key, value.dump(), most));
  }
  return value.get<std::int64_t>();
}

std::string way_out(std::string_view key) {
  if (key == "rows" || key == "data") {
    return "The files differ in their names, order or contents. Use the same files";
  }
  if (key == "window_batches") return "Use the same shuffle_window, columns and dtypes";
  return fmt::format("Use the same {}", key);
}

}  // namespace

std::string save_state(const Job& job, Position position) {
  Json state{{"format", kFormat}, {"epoch", position.epoch}, {"step", position.step}};
  state.update(order_of(job));
  return state.dump();
}

Position restore_state(const Job& job, std::string_view json) {
  const Json state = Json::parse(json, nullptr, /*allow_exceptions=*/false);
  if (!state.is_object()) refuse_malformed("it is no JSON object");
  if (member(state, "format") != kFormat) {
    throw ConfigError(fmt::format(
        "the state has format {}, but this version of Stoker reads format {}. Upgrade Stoker.",
        state["format"].dump(), kFormat));
  }
  const Json order = order_of(job);
  for (const auto& [key, value] : order.items()) {
    if (member(state, key) == value) continue;
    throw ConfigError(fmt::format(
        "the state was saved with {} {}, but this loader has {}. {}, or start the epoch afresh.",
        key, state[key].dump(), value.dump(), way_out(key)));
  }
  return {.epoch = count_at(state, "epoch", std::numeric_limits<std::int64_t>::max()),
          .step = count_at(state, "step", job.plan().steps())};
}

}  // namespace stoker
