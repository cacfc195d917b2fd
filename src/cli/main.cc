#include <cstdio>
#include <limits>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "cli/commands.h"
#include "core/text.h"

// The only file that includes CLI11, which is slow to compile.
namespace stoker::cli {
namespace {

constexpr const char* kFilesHelp = "Parquet files, folders or quoted glob patterns";

CLI::Validator at_least_one() {
  return {[](const std::string& text) {
            const auto count = parse_integer(text);
            const bool is_valid = count && *count > 0 && *count <= std::numeric_limits<int>::max();
            return is_valid ? "" : fmt::format("\"{}\" is not a count of 1 or more", text);
          },
          ""};
}

CLI::App* declare_run(CLI::App& app, RunArguments& arguments) {
  CLI::App* command =
      app.add_subcommand("run", "Feed emulated accelerators and say what limits them");
  const auto option = [&](const char* name, auto& value, const char* type, const char* help) {
    return command->add_option(name, value, help)->type_name(type);
  };
  option("--data", arguments.data, "FILES", kFilesHelp)->required();
  option("--batch-size", arguments.batch_size, "N", "Rows per step on each rank")
      ->required()
      ->check(at_least_one());
  option("--step-time", arguments.step_time, "TIME", "How long a step takes, such as 20ms; or 0")
      ->required();
  option("--columns", arguments.columns, "A,B",
         "Columns to read (default: all). Each may have settings: "
         "NAME:dtype=float32:shape=16x16x-1, NAME:ragged, NAME:pad=0, NAME:fill=0")
      ->delimiter(',');
  option("--epochs", arguments.epochs, "N", "Passes over the data (default: 1)")
      ->check(at_least_one());
  option("--steps", arguments.steps, "N", "End each epoch after this many steps")
      ->check(at_least_one());
  command->add_flag("--shuffle", arguments.shuffle, "Permute row groups, and rows within a window");
  option("--seed", arguments.seed, "N", "Seed of the shuffle (default: 0)");
  option("--shuffle-window", arguments.shuffle_window, "SIZE",
         "Rows mix within this (default: 64MiB)");
  command->add_flag("--drop-last", arguments.drop_last, "Drop the rows that make no full batch");
  option("--threads", arguments.threads, "N",
         "Loader threads on each rank (default: its share of the cores, at most 8)")
      ->check(at_least_one());
  option("--memory", arguments.memory, "SIZE", "The loader's budget on each rank (default: 1GiB)");
  option("--out", arguments.out, "DIR", "Where to write report.json (default: stoker-out)");
  command->footer(
      "Examples:\n"
      "  stoker run --data train/ --batch-size 512 --step-time 20ms --shuffle\n"
      "  mpirun -n 8 --bind-to none stoker run --data train/ --batch-size 512 --step-time 20ms");
  return command;
}

CLI::App* declare_inspect(CLI::App& app, InspectArguments& arguments) {
  CLI::App* command = app.add_subcommand("inspect", "Show a data set's schema, size and problems");
  command->add_option("files", arguments.data, kFilesHelp)->type_name("FILES")->required();
  command->add_flag("--json", arguments.json, "Print JSON");
  return command;
}

// For the first argument that CLI11 did not know; nothing if it knew all.
std::optional<std::string> unknown_argument(const CLI::App& app) {
  const auto chosen = app.get_subcommands();
  const std::vector<std::string> unknown = app.remaining(true);
  if (unknown.empty()) return std::nullopt;
  const std::string name = unknown.front().substr(0, unknown.front().find('='));
  std::vector<std::string> known;
  if (chosen.empty()) {
    for (const CLI::App* command : app.get_subcommands({})) known.push_back(command->get_name());
  } else {
    for (const CLI::Option* option : chosen.front()->get_options())
      known.push_back(option->get_name());
  }
  return fmt::format("unknown {} \"{}\". {}", chosen.empty() ? "command" : "argument", name,
                     suggest(name, known));
}

int dispatch(int count, char** words) {
  CLI::App app("Stoker keeps accelerators fed, and says why when they starve.", "stoker");
  app.set_version_flag("--version", "stoker " STOKER_VERSION);
  app.require_subcommand(1);
  app.get_formatter()->enable_footer_formatting(false);
  RunArguments run_arguments;
  InspectArguments inspect_arguments;
  const CLI::App* run_command = declare_run(app, run_arguments);
  declare_inspect(app, inspect_arguments);
  try {
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    if (count == 1) {
      fmt::print(stderr, "{}", app.help());
    } else {
      print_error(unknown_argument(app).value_or(fmt::format("{}. See --help.", error.what())));
    }
    return kBadUsage;
  }
  return run_command->parsed() ? run(run_arguments) : inspect(inspect_arguments);
}

}  // namespace
}  // namespace stoker::cli

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape): printing may fail
  using namespace stoker::cli;
  try {
    const int status = dispatch(count, words);
    if (std::fflush(stdout) == 0) return status;
    print_error("cannot write to standard output.");
    return kFailed;
  } catch (const std::exception&) {
    const Failure failure = current_failure();
    print_error(failure.message);
    return failure.exit_status;
  }
}
