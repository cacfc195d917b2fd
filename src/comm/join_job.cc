#include <dlfcn.h>

#include <filesystem>

#include <fmt/format.h>

#include "comm/communicator.h"
#include "comm/mpi_plugin.h"
#include "core/error.h"
#include "core/launcher.h"

namespace stoker {

std::unique_ptr<Communicator> join_job() {
  const std::optional<Launch> launch = detect_launch();
  if (!launch || launch->world_size == 1) return std::move(make_thread_job(1).front());

  const std::filesystem::path plugin =
      std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib" /
      "libstoker_mpi.so";
  // Global, because MPI's own plug-ins look for its symbols. Never closed, for the same reason.
  void* const library = dlopen(plugin.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* const entry = library == nullptr ? nullptr : dlsym(library, "stoker_join_mpi");
  if (entry == nullptr) {
    throw ConfigError(fmt::format(
        "{} started {} ranks, but the MPI plug-in does not load: {}. Build Stoker with MPI.",
        launch->launcher, launch->world_size, dlerror()));  // NOLINT(concurrency-mt-unsafe)
  }
  std::unique_ptr<Communicator> job(reinterpret_cast<decltype(&stoker_join_mpi)>(entry)());
  if (job->size() != launch->world_size) {
    throw ConfigError(
        fmt::format("{} started {} ranks, but MPI sees {}. Use the mpirun of the MPI that Stoker "
                    "was built with, or srun --mpi=pmix.",
                    launch->launcher, launch->world_size, job->size()));
  }
  return job;
}

}  // namespace stoker
