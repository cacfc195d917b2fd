#include <algorithm>
#include <filesystem>

#include <fmt/format.h>

#include "checkpoint/checkpoint.h"
#include "cli/commands.h"
#include "core/text.h"
#include "report/console.h"

namespace stoker::cli {
namespace {

namespace fs = std::filesystem;

// A run's folder stands for the checkpoints in it.
std::vector<fs::path> checkpoints_in(const std::string& folder) {
  std::error_code ignored;
  if (!fs::is_directory(folder, ignored)) {
    throw ConfigError(fmt::format(
        "\"{}\" is no folder. Give a checkpoint's folder, or the one that holds it.", folder));
  }
  std::vector<fs::path> inside;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.is_directory(ignored) && entry.path().filename().native().starts_with("global_epoch"))
      inside.push_back(entry.path());
  }
  std::ranges::sort(inside, {},
                    [](const fs::path& path) { return std::pair(path.native().size(), path); });
  return inside.empty() ? std::vector<fs::path>{folder} : inside;
}

}  // namespace

int verify(const std::vector<std::string>& folders) {
  int status = 0;
  for (const std::string& folder : folders) {
    for (const fs::path& checkpoint : checkpoints_in(folder)) {
      const Verification result = verify_checkpoint(checkpoint);
      const bool is_whole = result.problems.empty();
      fmt::print("{}: {}\n", printable(checkpoint.native()),
                 is_whole ? fmt::format("whole; {} in {}", counted(result.bytes, "byte"),
                                        counted(result.files, "file"))
                          : "NOT whole");
      static_cast<void>(std::fflush(stdout));
      for (const std::string& problem : result.problems) print_error(problem);
      if (!is_whole) status = kFailed;
    }
  }
  return status;
}

}  // namespace stoker::cli
