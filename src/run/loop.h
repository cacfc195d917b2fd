#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "comm/communicator.h"
#include "core/account.h"
#include "loader/loader.h"
#include "run/step.h"

namespace stoker {

struct LoopOptions {
  std::int64_t epochs = 1;
  std::optional<std::int64_t> most_steps;  // of each epoch
};

struct Progress {
  std::int64_t epoch = 0;
  std::int64_t steps_done = 0;  // over all epochs
  std::int64_t steps = 0;
};

// The one training loop. Every rank calls it, and gets the account of all ranks. `on_step` may be
// empty. If it throws, the other ranks are still waiting: the caller must abort the job.
Account run_loop(Loader& loader, Step& step, Communicator& job, const LoopOptions& options,
                 const std::function<void(const Progress&)>& on_step = {});

}  // namespace stoker
