#include "loader/state.h"

#include <utility>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/json.h"

namespace stoker {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormat = 2;  // format 1 lacks "earlier"
constexpr std::int64_t kMostRanks = 1 << 24;

// Settings without effect on the order are null, so that they need not match. The seeds and the
// fingerprint are text, since many JSON readers round large numbers.
Json order_of(const Source& source, const Plan& plan) {
  const OrderOptions& options = plan.options();
  Json order{{"rows", source.rows()},
             {"data", fmt::format("{:016x}", source.fingerprint())},
             {"split", nullptr},
             {"validation_fraction", nullptr},
             {"split_seed", nullptr},
             {"batch_size", options.batch_size},
             {"world_size", options.world_size},
             {"drop_last", options.drop_last},
             {"shuffle", options.shuffle},
             {"seed", nullptr},
             {"window_batches", nullptr}};
  if (options.is_global) {
    order["batch_size"] = nullptr;
    order["global_batch_size"] = options.batch_size;
  }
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

std::int64_t count_at(const Json& state, const std::string& key, std::int64_t least,
                      std::int64_t most) {
  const Json& value = member(state, key);
  if (!value.is_number_unsigned() || std::cmp_less(value.get<std::uint64_t>(), least) ||
      std::cmp_greater(value.get<std::uint64_t>(), most)) {
    refuse_malformed(fmt::format("its \"{}\" is {}, not {} to {}", key, value.dump(), least, most));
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

// What the job's settings come to on the world size that `saved` names.
Plan plan_on(const Job& job, const Json& saved, std::span<const EarlierStage> earlier) {
  OrderOptions options = job.plan().options();
  options.rank = 0;
  options.world_size = static_cast<int>(count_at(saved, "world_size", 1, kMostRanks));
  return {job.source(), options, earlier};
}

void check_order(const Job& job, const Json& state) {
  const Json order = order_of(job.source(), plan_on(job, state, {}));
  for (const auto& [key, value] : order.items()) {
    if (member(state, key) == value) continue;
    throw ConfigError(fmt::format(
        "the state was saved with {} {}, but this loader has {}. {}, or start the epoch afresh.",
        key, state[key].dump(), value.dump(), way_out(key)));
  }
}

}  // namespace

std::string save_state(const Job& job, const Position& position) {
  Json earlier = Json::array();
  for (const EarlierStage& stage : position.earlier) {
    earlier.push_back({{"world_size", stage.world_size}, {"steps", stage.steps}});
  }
  Json state{{"format", kFormat},
             {"epoch", position.epoch},
             {"step", position.step},
             {"earlier", earlier}};
  state.update(order_of(job.source(), job.plan()));
  return state.dump();
}

Position restore_state(const Job& job, std::string_view json) {
  if (const auto excess = json_excess(json)) refuse_malformed(*excess);
  Json state = Json::parse(json, nullptr, /*allow_exceptions=*/false);
  if (!state.is_object()) refuse_malformed("it is no JSON object");
  if (member(state, "format") == 1) {
    state["earlier"] = Json::array();
  } else if (state["format"] != kFormat) {
    throw ConfigError(
        fmt::format("the state has format {}, but this version of Stoker reads formats 1 to {}. "
                    "Upgrade Stoker.",
                    state["format"].dump(), kFormat));
  }
  check_order(job, state);
  if (!member(state, "earlier").is_array()) refuse_malformed("its \"earlier\" is no list");

  Position position{.epoch = count_at(state, "epoch", 0, std::numeric_limits<std::int64_t>::max())};
  std::vector<EarlierStage>& stages = position.earlier;
  const auto add_stage = [&](const Json& saved, const std::string& steps_key) {
    const Plan plan = plan_on(job, saved, stages);
    const std::int64_t steps = count_at(saved, steps_key, 0, plan.steps());
    if (steps > 0) stages.push_back({.world_size = plan.options().world_size, .steps = steps});
  };
  if (job.plan().options().is_global && !state["earlier"].empty())
    refuse_malformed("its \"earlier\" is not empty");
  for (const Json& saved : state["earlier"]) add_stage(saved, "steps");
  add_stage(state, "step");
  const OrderOptions& options = job.plan().options();
  if (!stages.empty() && (options.is_global || stages.back().world_size == options.world_size)) {
    position.step = stages.back().steps;
    stages.pop_back();
  }
  return position;
}

}  // namespace stoker
