#include "run/loop.h"

#include <algorithm>
#include <chrono>
#include <cstring>

namespace stoker {
namespace {

std::vector<RankFigures> gather(const RankFigures& mine, Communicator& job) {
  std::vector<RankFigures> ranks;
  for (const std::string& bytes :
       job.all_gather({reinterpret_cast<const char*>(&mine), sizeof mine})) {
    std::memcpy(&ranks.emplace_back(), bytes.data(), std::min(bytes.size(), sizeof mine));
  }
  return ranks;
}

}  // namespace

Account run_loop(Loader& loader, Step& step, Communicator& job, const LoopOptions& options,
                 const std::function<void(const Progress&)>& on_step) {
  const std::int64_t planned = loader.job().plan().steps();
  const std::int64_t steps = std::min(planned, options.most_steps.value_or(planned));
  Progress progress{.steps = steps * options.epochs};
  Seconds exchange{};
  job.barrier();
  for (; progress.epoch < options.epochs; ++progress.epoch) {
    loader.set_epoch(progress.epoch);
    Loader::Pass pass = loader.start(steps);
    while (const std::optional<Batch> batch = pass.next()) {
      exchange += step.run(*batch);
      ++progress.steps_done;
      if (on_step) on_step(progress);
    }
  }

  Account account = loader.account();
  RankFigures& mine = account.ranks.front();
  mine.exchange = exchange;
  mine.step -= exchange;  // the loader saw both as the time between its batches
  account.ranks = gather(mine, job);
  return account;
}

}  // namespace stoker
