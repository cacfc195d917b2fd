#include <algorithm>
#include <filesystem>

#include <fmt/format.h>

#include "checkpoint/checkpoint.h"
#include "checkpoint/series.h"
#include "cli/commands.h"
#include "cli/graph_store.h"
#include "core/text.h"
#include "graph/store.h"
#include "report/console.h"
#include "storage/find_files.h"
#include "storage/path.h"
#include "storage/storage.h"

namespace stoker::cli {
namespace {

namespace fs = std::filesystem;

// A run's folder stands for the checkpoints in it.
std::vector<fs::path> checkpoints_in(const FileSystem& storage, const std::string& folder) {
  std::vector<fs::path> inside;
  const auto visit = [&](std::string_view name, const FileInfo* known) {
    if (!name.starts_with("global_epoch") && !name.starts_with(kStepPrefix)) return;
    const std::string path = join_path(folder, name);
    const std::optional<FileInfo> entry = known == nullptr ? storage.stat(path) : *known;
    if (entry && entry->kind == FileInfo::Kind::kFolder) inside.emplace_back(path);
  };
  if (!storage.list(folder, FileSystem::Depth::kFolder, visit)) {
    throw ConfigError(fmt::format(
        "\"{}\" is no folder. Give a checkpoint's folder, or the one that holds it.", folder));
  }
  std::ranges::sort(inside, is_naturally_before,
                    [](const fs::path& path) { return path.native(); });
  return inside.empty() ? std::vector<fs::path>{folder} : inside;
}

}  // namespace

int verify(const VerifyArguments& arguments) {
  const auto storage = open_storage(parse_storage_options(arguments.storage));
  int status = 0;
  for (const std::string& folder : arguments.folders) {
    if (GraphStore::is_at(folder)) {
      status = std::max(status, verify_graph_store(folder));
      continue;
    }
    for (const fs::path& checkpoint : checkpoints_in(*storage, folder)) {
      const Verification result = verify_checkpoint(*storage, checkpoint);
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
