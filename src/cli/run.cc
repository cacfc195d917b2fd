#include <algorithm>
#include <filesystem>

#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/progress.h"
#include "core/error.h"
#include "report/console.h"
#include "report/report.h"
#include "run/emulated_accelerator.h"
#include "storage/publish.h"
#include "workload/column_text.h"
#include "workload/dataset.h"

namespace stoker::cli {
namespace {

struct Prepared {
  Seconds step_time{};
  std::unique_ptr<Loader> loader;
};

Prepared prepare(const RunArguments& arguments, const Communicator& job) {
  Prepared prepared{.step_time = parse_duration(arguments.step_time, "--step-time")};
  DatasetSpec dataset{.patterns = arguments.data};
  if (!arguments.columns.empty()) {
    std::ranges::transform(arguments.columns,
                           std::back_inserter(dataset.selection.columns.emplace()), parse_column);
  }
  LoaderOptions options{.order = {.batch_size = arguments.batch_size,
                                  .shuffle = arguments.shuffle,
                                  .seed = arguments.seed,
                                  .drop_last = arguments.drop_last,
                                  .rank = job.rank(),
                                  .world_size = job.size()},
                        .threads = arguments.threads};
  if (arguments.shuffle_window) {
    options.order.shuffle_window = parse_bytes(*arguments.shuffle_window, "--shuffle-window");
  }
  if (arguments.memory) options.memory = parse_bytes(*arguments.memory, "--memory");

  prepared.loader = open_loader(dataset, options);
  if (const Plan& plan = prepared.loader->job().plan(); plan.steps() == 0) {
    throw ConfigError(fmt::format(
        "--drop-last leaves no step: the data has {} rows, and a batch on every rank takes {}. "
        "Lower --batch-size.",
        plan.rows(), arguments.batch_size * job.size()));
  }
  if (job.rank() == 0) prepare_folder(arguments.out);
  return prepared;
}

std::string from_rank(const Communicator& job, std::int64_t rank, const std::string& message) {
  return job.size() == 1 ? message : fmt::format("rank {}: {}", rank, message);
}

// All ranks learn how the preparation went, so that a failure is printed once and ends them
// cleanly. An outcome is the exit status as a digit, then the message or the loader's state.
std::optional<Failure> agree(Communicator& job, const std::string& outcome) {
  const std::vector<std::string> outcomes = job.all_gather(outcome);
  const bool is_unanimous = std::ranges::count(outcomes, outcome) == job.size();
  const auto failed = std::ranges::find_if(outcomes, [](const auto& one) { return one[0] != '0'; });
  if (failed != outcomes.end()) {
    const std::string message = failed->substr(1);
    return Failure{
        .exit_status = failed->front() - '0',
        .message = is_unanimous ? message : from_rank(job, failed - outcomes.begin(), message)};
  }
  if (is_unanimous) return std::nullopt;
  return Failure{.exit_status = kBadUsage,
                 .message =
                     "the ranks see different files or settings. Give every host the same "
                     "data and every rank the same arguments."};
}

Account train(const RunArguments& arguments, const Prepared& prepared, Communicator& job) {
  EmulatedAccelerator accelerator(prepared.step_time, job);
  ProgressLine line(job.rank() == 0);
  return run_loop(*prepared.loader, accelerator, job,
                  {.epochs = arguments.epochs, .most_steps = arguments.steps},
                  [&](const Progress& progress) { line.show(progress); });
}

}  // namespace

int run(const RunArguments& arguments) {
  const std::unique_ptr<Communicator> job = join_job();
  Prepared prepared;
  std::string outcome;
  try {
    prepared = prepare(arguments, *job);
    outcome = fmt::format("0{} {} {}", prepared.loader->save(), arguments.epochs,
                          arguments.steps.value_or(0));
  } catch (const std::exception&) {
    const Failure failure = current_failure();
    outcome = fmt::format("{}{}", failure.exit_status, failure.message);
  }
  if (const auto failure = agree(*job, outcome)) {
    if (job->rank() == 0) print_error(failure->message);
    return failure->exit_status;
  }

  Account account;
  try {
    account = train(arguments, prepared, *job);
  } catch (const std::exception&) {
    print_error(from_rank(*job, job->rank(), current_failure().message));
    job->abort(kFailed);
    return kFailed;
  }
  if (job->rank() == 0) {
    const Report report = make_report(std::move(account));
    fmt::print("{}", to_text(report));
    const std::filesystem::path path = std::filesystem::path(arguments.out) / "report.json";
    publish_file(path, to_json(report));
    fmt::print("{}", labelled("Report", path.native()));
  }
  return 0;
}

}  // namespace stoker::cli
