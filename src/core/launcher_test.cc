#include "core/launcher.h"

#include <map>

#include <fmt/format.h>

#include "core/error.h"
#include "core/testing.h"

namespace stoker {
namespace {

std::string place(const std::map<std::string, std::string>& variables) {
  const auto launch = detect_launch([&](const char* name) -> std::optional<std::string> {
    return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
  });
  return launch ? fmt::format("{} {}/{}", launch->launcher, launch->rank, launch->world_size)
                : "alone";
}

TEST(Launcher, KnowsTheUsualOnes) {
  EXPECT_EQ(place({}), "alone");
  EXPECT_EQ(place({{"RANK", "1"}, {"WORLD_SIZE", "4"}}), "torchrun 1/4");
  EXPECT_EQ(place({{"OMPI_COMM_WORLD_RANK", "2"}, {"OMPI_COMM_WORLD_SIZE", "3"}}), "mpirun 2/3");
  EXPECT_EQ(place({{"PMI_RANK", "0"}, {"PMI_SIZE", "2"}}), "mpirun 0/2");
  EXPECT_EQ(place({{"SLURM_PROCID", "1"}, {"SLURM_NTASKS", "8"}, {"SLURM_STEP_NUM_TASKS", "2"}}),
            "srun 1/2");
  EXPECT_EQ(place({{"SLURM_PROCID", "1"}, {"SLURM_NTASKS", "8"}, {"SLURM_STEP_ID", "0"}}),
            "srun 1/8");
}

TEST(Launcher, ABatchScriptIsAlone) {
  EXPECT_EQ(place({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}}), "alone");
  EXPECT_EQ(place({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}, {"SLURM_STEP_ID", "4294967291"}}),
            "alone");
}

TEST(Launcher, TheInnermostWins) {
  EXPECT_EQ(place({{"RANK", "5"},
                   {"WORLD_SIZE", "8"},
                   {"SLURM_PROCID", "1"},
                   {"SLURM_STEP_NUM_TASKS", "2"}}),
            "torchrun 5/8");
}

TEST(Launcher, NonsenseIsNamed) {
  EXPECT_THAT([] { place({{"RANK", "4"}, {"WORLD_SIZE", "4"}}); },
              throws<ConfigError>("RANK=4", "WORLD_SIZE=4"));
}

}  // namespace
}  // namespace stoker
