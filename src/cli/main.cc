#include <cstdio>
#include <filesystem>

#include <CLI/CLI.hpp>
#include <fmt/ranges.h>

#include "cli/commands.h"
#include "cli/declare_completion.h"
#include "cli/declare_criteo.h"
#include "cli/declare_dlrm.h"
#include "cli/declare_measuring.h"
#include "cli/declare_net.h"
#include "cli/declare_partition.h"
#include "cli/declare_report.h"
#include "cli/declare_sage.h"
#include "cli/declare_sweep.h"
#include "cli/signals.h"
#include "core/text.h"
#include "report/console.h"

// The only file that includes CLI11, which is slow to compile.
namespace stoker::cli {
namespace {

void declare_reading(CLI::App& command, DataArguments& arguments) {
  add(command, "--format", arguments.format, "NAME",
      "Such as parquet, npz, tfrecord, hdf5, csv or criteo (default: by the files' names)");
  command.add_flag_callback(
      "--dlio-layout", [&] { arguments.dlio_layout = true; },
      "Arrays have their samples last (default: if named as DLIO's are)");
  command.add_flag_callback(
      "--no-dlio-layout", [&] { arguments.dlio_layout = false; },
      "Arrays have their samples first");
  declare_encoding(command, arguments.dense, arguments.keys);
  command.add_flag("--no-crc", arguments.skips_crc, "Do not check CRCs");
  command.add_flag("--direct", arguments.direct, "Read with O_DIRECT, past the page cache");
  declare_storage(command, arguments.storage);
}

CLI::Option* declare_request(CLI::App& command, dlio::Request& request) {
  add(command, "--config-dir", request.config_folder, "DIR",
      "Look for workload/NAME.yaml here first");
  return add(command, "workload", request.words, "KEY=VALUE",
             request.is_hydra ? "workload=NAME, and overrides such as ++workload.train.epochs=1"
                              : "A built-in name or a YAML file in DLIO's schema, and overrides "
                                "such as train.epochs=1");
}

CLI::Option* declare_workload(CLI::App& command, WorkloadArguments& arguments) {
  add(command, "--cfg", arguments.shown, "job", "Print the merged configuration, and stop")
      ->check(CLI::IsMember({"job", "all"}).description(""));
  add(command, "--out", arguments.request.out, "DIR",
      "Where to write the results (default: hydra_log/MODEL/TIME; with --data, stoker-out)");
  declare_trace(command, arguments.measuring);
  return declare_request(command, arguments.request);
}

std::string workload_list() {
  return labelled("Workloads:", fmt::format("{}", fmt::join(dlio::builtin_names(), ", ")));
}

// The arguments of `run`, which `diagnose` takes too.
void declare_training(CLI::App* command, RunArguments& arguments, WorkloadArguments& workload) {
  CLI::Option* const named = declare_workload(*command, workload);
  const std::size_t common = command->get_options().size();
  const auto option = [&](const char* name, auto& value, const char* type, const char* help) {
    return add(*command, name, value, type, help);
  };
  CLI::Option* const data = option("--data", arguments.data.patterns, "FILES", kFilesHelp);
  option("--batch-size", arguments.batch_size, "N", "Rows per step on each rank")
      ->check(at_least_one());
  option("--step-time", arguments.step_time, "TIME", "How long a step takes, such as 20ms; or 0");
  option("--columns", arguments.columns, "A,B",
         "Columns to read (default: all). Each may have settings: "
         "NAME:dtype=float32:shape=16x16x-1, NAME:ragged, NAME:pad=0, NAME:fill=0, "
         "NAME:source=STORED, NAME:image=224:crop=random:flip")
      ->delimiter(',');
  option("--epochs", arguments.epochs, "N", "Passes over the data (default: 1)")
      ->check(at_least_one());
  option("--steps", arguments.steps, "N", "End each epoch after this many steps")
      ->check(at_least_one());
  command->add_flag("--shuffle", arguments.shuffle,
                    "Permute files or row groups, and rows within a window");
  option("--seed", arguments.seed, "N", "Seed of the shuffle (default: 0)");
  option("--shuffle-window", arguments.shuffle_window, "SIZE",
         "Rows mix within this (default: 64MiB)");
  command->add_flag("--drop-last", arguments.drop_last, "Drop the rows that make no full batch");
  option("--threads", arguments.threads, "N",
         "Loader threads on each rank (default: its share of the cores, at most 8)")
      ->check(at_least_one());
  option("--memory", arguments.memory, "SIZE", "The loader's budget on each rank (default: 1GiB)");
  declare_reading(*command, arguments.data);
  const std::vector<CLI::Option*> all = command->get_options();
  const std::vector own(all.begin() + static_cast<std::ptrdiff_t>(common), all.end());
  for (CLI::Option* one : own) one->group("ON YOUR OWN FILES");
  command->callback([=] {
    if (*named) {
      for (const CLI::Option* one : own) {
        if (*one)
          throw CLI::ValidationError(fmt::format(
              "{} is for your own files; a workload is changed by KEY=VALUE", one->get_name()));
      }
      return;
    }
    if (!*data) throw CLI::RequiredError("a workload or --data");
    for (const char* name : {"--batch-size", "--step-time"}) {
      if (command->count(name) == 0) throw CLI::RequiredError(name);
    }
  });
}

void declare_run(CLI::App& app, RunArguments& arguments, WorkloadArguments& workload) {
  CLI::App* command =
      app.add_subcommand("run", "Feed emulated accelerators and say what limits them");
  declare_training(command, arguments, workload);
  command->footer(
      "Examples:\n"
      "  stoker run --data train/ --batch-size 512 --step-time 20ms --shuffle\n"
      "  mpirun -n 8 --bind-to none stoker run unet3d_h100 workflow.generate_data=true\n\n" +
      workload_list());
}

CLI::App* declare_diagnose(CLI::App& app, RunArguments& arguments, WorkloadArguments& workload) {
  CLI::App* command = app.add_subcommand(
      "diagnose", "Time each stage alone, name the limit, and try what would lift it");
  declare_training(command, arguments, workload);
  declare_diagnosis(*command, workload.measuring);
  command->footer(
      "It chooses how many steps and epochs to run. Examples:\n"
      "  stoker diagnose --data s3://bucket/train --batch-size 512 --step-time 20ms\n"
      "  mpirun -n 8 --bind-to none stoker diagnose unet3d_h100 --page-cache cold\n"
      "  stoker diagnose dlrm --train_file_pattern day_0.gz\n"
      "  stoker diagnose sage --part_config graph\n\n" +
      workload_list());
  return command;
}

CLI::App* declare_plan(CLI::App& app, PlanArguments& arguments) {
  CLI::App* command = app.add_subcommand("plan", "Size a workload without running it");
  CLI::Option* const workload = declare_request(*command, arguments.request);
  command->callback([=] {
    if (!*workload && command->get_subcommands().empty()) throw CLI::RequiredError("a workload");
  });
  add(*command, "--ranks", arguments.ranks, "N", "Accelerators (default: 1)")
      ->check(at_least_one());
  add(*command, "--hosts", arguments.hosts, "N", "That share the ranks (default: 1)")
      ->check(at_least_one());
  add(*command, "--host-memory", arguments.host_memory, "SIZE",
      "Of each host, for MLPerf's least file count (default: this one's)");
  command->add_flag("--json", arguments.json, "Print JSON");
  command->footer(
      "Examples:\n  stoker plan unet3d_h100 --ranks 8 --hosts 2 --host-memory 256GiB\n"
      "  stoker plan sage --part_config graph --ranks 16 --num_workers 8\n\n" +
      workload_list());
  return command;
}

CLI::App* declare_inspect(CLI::App& app, InspectArguments& arguments) {
  CLI::App* command = app.add_subcommand("inspect", "Show a data set's schema, size and problems");
  add(*command, "files", arguments.data.patterns, "FILES", kFilesHelp)->required();
  declare_reading(*command, arguments.data);
  command->add_flag("--json", arguments.json, "Print JSON");
  command->footer(
      "Examples:\n  stoker inspect train/\n"
      "  stoker inspect 's3://bucket/train/*.parquet' --storage anonymous=true --json");
  return command;
}

CLI::App* declare_verify(CLI::App& app, VerifyArguments& arguments) {
  CLI::App* command =
      app.add_subcommand("verify", "Check checkpoints or graph stores against their manifests");
  add(*command, "folders", arguments.folders, "FOLDERS",
      "A checkpoint's folder, the one that holds several, or a graph store's")
      ->required();
  declare_storage(*command, arguments.storage);
  command->footer("Example:\n  stoker verify checkpoints/unet3d");
  return command;
}

CLI::App* declare_keys(CLI::App& app, bool& as_json) {
  CLI::App* command = app.add_subcommand("keys", "List the keys of a workload");
  command->add_flag("--json", as_json, "Print JSON");
  command->footer("Example:\n  stoker keys | grep reader");
  return command;
}

// For the first argument that CLI11 did not know; nothing if it knew all.
std::optional<std::string> unknown_argument(const CLI::App& app) {
  const CLI::App* chosen = &app;
  while (!chosen->get_subcommands().empty()) chosen = chosen->get_subcommands().front();
  const std::vector<std::string> unknown = app.remaining(true);
  if (unknown.empty()) return std::nullopt;
  const std::string name = unknown.front().substr(0, unknown.front().find('='));
  std::vector<std::string> known;
  for (const CLI::App* command : chosen->get_subcommands({})) known.push_back(command->get_name());
  const bool is_command = !known.empty() && (chosen == &app || !name.starts_with('-'));
  if (!is_command) {
    known.clear();
    for (const CLI::Option* option : chosen->get_options()) known.push_back(option->get_name());
  }
  return fmt::format("unknown {} \"{}\". {}", is_command ? "command" : "argument", name,
                     suggest(name, known));
}

// The exit status, if the arguments have settled it.
std::optional<int> parse(CLI::App& app, int count, char** words) {
  if (complete(app, std::span(words, count))) return 0;
  try {
    app.parse(count, words);
    return std::nullopt;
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
}

void declare_common(CLI::App& app) {
  app.set_version_flag("--version", "stoker " STOKER_VERSION);
  app.get_formatter()->enable_footer_formatting(false);
}

int act_as_dlio(int count, char** words) {
  CLI::App app("Stoker, in place of the DLIO benchmark.", "dlio_benchmark");
  declare_common(app);
  WorkloadArguments arguments{.request = {.is_hydra = true}};
  declare_workload(app, arguments);
  // Hydra's other spellings.
  app.allow_non_standard_option_names();
  app.add_option("-cd,-cp,--config-path", arguments.request.config_folder)->group("");
  app.footer(
      "Example:\n  mpirun -n 8 dlio_benchmark workload=unet3d_h100 "
      "++workload.workflow.generate_data=True\n\n" +
      workload_list());
  const std::optional<int> status = parse(app, count, words);
  return status ? *status : run_workload(arguments);
}

int dispatch(int count, char** words) {
  if (count > 0 && std::filesystem::path(words[0]).filename() == "dlio_benchmark")
    return act_as_dlio(count, words);
  CLI::App app("Stoker keeps accelerators fed, and says why when they starve.", "stoker");
  declare_common(app);
  app.require_subcommand(1);
  RunArguments on_files;
  WorkloadArguments workload;
  PlanArguments to_plan;
  InspectArguments to_inspect;
  VerifyArguments to_verify;
  declare_run(app, on_files, workload);
  const CLI::App* diagnose_command = declare_diagnose(app, on_files, workload);
  CLI::App* const plan_command = declare_plan(app, to_plan);
  SageFlags sage_to_plan(
      *plan_command->add_subcommand("sage", "Predict the memory of stoker sage")
           ->fallthrough()
           ->footer("Example:\n  stoker plan sage --part_config graph --ranks 16 --num_workers 8"));
  bool lists_as_json = false;
  const CLI::App* keys_command = declare_keys(app, lists_as_json);
  const CLI::App* inspect_command = declare_inspect(app, to_inspect);
  const CLI::App* verify_command = declare_verify(app, to_verify);
  ReportArguments to_draw;
  const CLI::App* report_command = declare_report(app, to_draw);
  SweepFlags sweep(app);
  CriteoCommands criteo(app);
  DlrmCommands dlrm(app);
  SageFlags sage(
      *app.add_subcommand("sage", "Train GraphSAGE on a partitioned graph")
           ->footer(
               "Examples:\n  stoker sage --synthetic\n"
               "  mpirun -n 16 --bind-to none stoker sage --part_config graph --num_workers 8"));
  sage.declare_measuring();
  NetArguments of_net;
  const CLI::App* net_command = declare_net(app, of_net);
  PartitionArguments to_partition;
  const CLI::App* partition_command = declare_partition(app, to_partition);
  std::string shell;
  const CLI::App* completion_command = declare_completion(app, shell);
  app.footer(
      "Each command has its own --help. Examples:\n"
      "  stoker inspect train/\n"
      "  stoker run --data train/ --batch-size 512 --step-time 20ms --shuffle\n"
      "  stoker run unet3d_h100 workflow.generate_data=true");
  redirect_to_model(std::span(words, count));
  if (const std::optional<int> status = parse(app, count, words)) return *status;

  if (completion_command->parsed()) {
    fmt::print("{}", completion_script(shell));
    return 0;
  }
  if (keys_command->parsed()) return list_keys(lists_as_json);
  if (criteo.is_chosen()) return criteo.run();
  if (dlrm.is_chosen()) return dlrm.run();
  if (sage.is_chosen()) return sage.run();
  if (sweep.is_chosen()) return sweep.run();
  if (sage_to_plan.is_chosen()) return plan_sage(sage_to_plan.options(), to_plan);
  if (net_command->parsed()) return measure_net(of_net);
  if (plan_command->parsed()) return plan(to_plan);
  if (inspect_command->parsed()) return inspect(to_inspect);
  if (report_command->parsed()) return draw_report(to_draw);
  if (verify_command->parsed()) return verify(to_verify);
  if (partition_command->parsed()) return partition(to_partition);
  workload.measuring.diagnoses = diagnose_command->parsed();
  if (diagnose_command->parsed())
    workload.request.out = workload.request.out.value_or(on_files.out);
  if (!workload.request.words.empty()) return run_workload(workload);
  on_files.out = workload.request.out.value_or(on_files.out);
  return run(on_files, workload.measuring);
}

}  // namespace
}  // namespace stoker::cli

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape): printing may fail
  using namespace stoker::cli;
  try {
    clean_up_on_signals();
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
