#include "run/loop.h"

#include <algorithm>
#include <chrono>

#include "comm/collective.h"

namespace stoker {
namespace {

using SteadyTime = std::chrono::steady_clock;

// One trip through a loader, block by block.
class Trip {
 public:
  Trip(Loader& loader, Step& step, std::int64_t steps, LoopObserver& observer)
      : loader_(loader),
        step_(step),
        steps_(steps),
        observer_(observer),
        read_before_(loader.bytes_read()) {}

  void run_block(std::int64_t steps, bool is_evaluation, StepTimes& sum) {
    observer_.begin_block(loader_, is_evaluation);
    SteadyTime::time_point last = SteadyTime::now();
    if (!pass_) pass_.emplace(loader_.start(steps_));
    for (std::int64_t done = 0; done < steps; ++done) {
      const std::optional<Batch> batch = pass_->next();
      if (!batch) throw std::logic_error("a pass ended early");
      const SteadyTime::time_point fed = SteadyTime::now();
      StepTimes times{.wait = fed - last, .exchange = step_.run(*batch)};
      last = SteadyTime::now();
      times.compute = last - fed - times.exchange;
      sum = {.wait = sum.wait + times.wait,
             .compute = sum.compute + times.compute,
             .exchange = sum.exchange + times.exchange};
      observer_.end_step(times);
    }
    observer_.end_block();
  }

  void finish() {
    if (pass_) pass_->next();
    const ReadBytes read = loader_.bytes_read();
    observer_.end_pass({.all = read.all - read_before_.all,
                        .from_device = read.from_device - read_before_.from_device});
  }

 private:
  Loader& loader_;
  Step& step_;
  std::int64_t steps_;
  LoopObserver& observer_;
  ReadBytes read_before_;
  std::optional<Loader::Pass> pass_;
};

void evaluate(const Evaluation& evaluation, std::int64_t order, LoopObserver& observer) {
  const std::int64_t steps = evaluation.loader.job().plan().steps();
  evaluation.loader.set_epoch(order);
  Trip trip(evaluation.loader, evaluation.step, steps, observer);
  StepTimes unreported;
  trip.run_block(steps, true, unreported);
  trip.finish();
  evaluation.loader.release();
}

}  // namespace

Account run_loop(Loader& loader, Step& step, Communicator& job, const LoopOptions& options,
                 LoopObserver* observer) {
  LoopObserver nobody;
  LoopObserver& told = observer == nullptr ? nobody : *observer;
  const std::int64_t planned = loader.job().plan().steps();
  const std::int64_t steps = std::min(planned, options.most_steps.value_or(planned));
  const Checkpointing checkpointing = options.checkpointing.value_or(Checkpointing{});
  const std::int64_t block_steps = checkpointing.every_steps.value_or(steps);

  StepTimes sum;
  Seconds saving{};
  std::vector<CheckpointFigures> saves;
  const auto save = [&](std::int64_t epoch, std::int64_t at_step) {
    const SteadyTime::time_point start = SteadyTime::now();
    saves.push_back(checkpointing.save(epoch, at_step));
    saving += SteadyTime::now() - start;
  };
  for (std::int64_t epoch = 1; epoch <= options.epochs; ++epoch) {
    if (options.before_epoch) options.before_epoch();
    job.barrier();
    const std::int64_t order = options.repeats_order ? 0 : epoch - 1;
    loader.set_epoch(order);
    told.begin_epoch(epoch, steps);
    Trip trip(loader, step, steps, told);
    for (std::int64_t done = 0; done < steps; done += block_steps) {
      trip.run_block(std::min(block_steps, steps - done), false, sum);
      if (checkpointing.every_steps && done + block_steps <= steps) save(epoch, done + block_steps);
    }
    if (checkpointing.save && !checkpointing.every_steps && checkpointing.epochs.is_due(epoch))
      save(epoch, steps + 1);
    trip.finish();
    if (options.evaluation && options.evaluation->epochs.is_due(epoch))
      evaluate(*options.evaluation, order, told);
  }

  // The loader saw all but its own wait as the time between its batches.
  Account account = loader.account();
  RankFigures& mine = account.ranks.front();
  mine.wait = sum.wait;
  mine.step = sum.compute;
  mine.exchange = sum.exchange;
  mine.checkpoint = saving;
  account.saves = std::move(saves);
  account.ranks = gather_values(job, mine);
  return account;
}

}  // namespace stoker
