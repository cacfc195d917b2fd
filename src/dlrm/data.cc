#include "dlrm/data.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "core/error.h"

namespace stoker::dlrm {

ClickData open_data(const std::vector<std::string>& patterns, const RunOptions& run,
                    std::optional<std::int64_t> max_vocab_size) {
  ClickSpec spec{.dataset = {.patterns = patterns}, .max_vocab_size = max_vocab_size};
  spec.dataset.settings.criteo = criteo::parse_encoding(run.dense, run.keys);
  spec.dataset.buckets = parse_storage_options(run.resources.storage);
  return open_clicks(spec);
}

void require_labels(const ClickData& data, std::string_view flag) {
  if (data.has_labels) return;
  throw ConfigError(
      fmt::format("the files of {} have no label. Give files that have; stoker dlrm score takes "
                  "those without.",
                  flag));
}

Json form_of(const ClickData& data) {
  std::vector<int> counts;
  for (int column = 0; column < criteo::kDense; ++column) {
    if (data.integer_columns[column]) counts.push_back(column + 1);
  }
  std::string dense = fmt::format("counts in columns {}", fmt::join(counts, ", "));
  if (counts.size() % criteo::kDense == 0) dense = counts.empty() ? "floats" : "counts";
  return {{"keys", data.has_hashed_keys ? "raw hashes" : "ids"},
          {"dense values", dense},
          {"vocabulary sizes", data.vocabulary_sizes ? Json(*data.vocabulary_sizes) : Json()}};
}

void check_form(const Json& form, std::string_view flag, const Json& learned) {
  for (const auto& [what, found] : form.items()) {
    const Json& expected = learned.at(what);
    if (found == expected || found.is_null() || expected.is_null()) continue;
    throw ConfigError(fmt::format(
        "the {} of {} are {}, but those of the training data are {}. Prepare both together and in "
        "the same way; if they are, state their form with --dense and --keys.",
        what, flag, found.dump(), expected.dump()));
  }
}

std::unique_ptr<Loader> make_click_loader(const ClickData& data, OrderOptions order,
                                          const RunOptions& run, const Communicator& job) {
  order.is_global = true;
  order.rank = job.rank();
  order.world_size = job.size();
  LoaderOptions options{.order = order};
  if (run.resources.memory) options.memory = parse_bytes(*run.resources.memory, "--memory");
  return make_loader(data, options);
}

}  // namespace stoker::dlrm
