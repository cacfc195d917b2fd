#include "core/launcher.h"

#include <algorithm>
#include <array>
#include <limits>

#include <fmt/format.h>

#include "core/error.h"
#include "core/text.h"

namespace stoker {
namespace {

struct Variables {
  const char* launcher;
  const char* rank;
  const char* world_size;
  const char* ranks_on_host;
  bool needs_slurm_step;
};

constexpr auto kLaunchers = std::to_array<Variables>({
    {"torchrun", "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", false},
    {"mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", false},
    {"mpirun", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", false},
    {"mpirun", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE", false},
    {"srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS_PER_NODE", false},
    {"srun", "SLURM_PROCID", "SLURM_NTASKS", "SLURM_NTASKS_PER_NODE", true},
});

std::optional<int> as_int(const std::optional<std::string>& text) {
  const auto value = parse_integer(trim(text.value_or("")));
  if (!value || *value < 0 || *value > std::numeric_limits<int>::max()) return std::nullopt;
  return static_cast<int>(*value);
}

}  // namespace

std::optional<Launch> detect_launch(const Environment& environment) {
  // sbatch and salloc set SLURM_PROCID and SLURM_NTASKS too, but their step has no number, or
  // one of the reserved ones just below 2^32.
  const bool in_step = as_int(environment("SLURM_STEP_ID")) || as_int(environment("SLURM_STEPID"));
  for (const Variables& names : kLaunchers) {
    const auto rank_text = environment(names.rank);
    const auto size_text = environment(names.world_size);
    if (!rank_text || !size_text || (names.needs_slurm_step && !in_step)) continue;
    const auto rank = as_int(rank_text);
    const auto size = as_int(size_text);
    if (!rank || !size || *rank >= *size) {
      throw ConfigError(fmt::format(
          "the environment has {}={} and {}={}, which is no rank of a job. Correct or unset them.",
          names.rank, *rank_text, names.world_size, *size_text));
    }
    const int on_host = as_int(environment(names.ranks_on_host)).value_or(1);
    return Launch{.launcher = names.launcher,
                  .rank = *rank,
                  .world_size = *size,
                  .ranks_on_host = std::clamp(on_host, 1, *size)};
  }
  return std::nullopt;
}

int cores_of_rank() {
  const Cores available = cores();
  const Launch launch = detect_launch().value_or(Launch{});
  // A launcher that narrows the affinity mask has shared out the cores already. torchrun never
  // does, so under it the mask is a container's or an allocation's.
  const bool is_shared_out = available.allowed < available.online && launch.launcher != "torchrun";
  return std::max(available.usable / (is_shared_out ? 1 : launch.ranks_on_host), 1);
}

}  // namespace stoker
