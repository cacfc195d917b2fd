#pragma once

#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "dlio/log.h"
#include "dlio/workload.h"

// What one rank did and when, and DLIO's figures for it. docs/dlio.md defines them.
namespace stoker::dlio {

struct Period {
  [[nodiscard]] Seconds duration() const { return end - start; }

  WallTime start;
  WallTime end;
};

struct Block {
  struct Step {
    float wait = 0;
    float compute = 0;
  };

  Period period;
  std::vector<Step> steps;
  double utilization = 0;  // percent
  double throughput = 0;   // samples per second
};

// A block too short for the exclusions is taken whole.
void rate_block(Block& block, Seconds wall, std::int64_t batch_size, Exclusions excluded,
                bool is_evaluation);

// One epoch's training, or one evaluation.
struct Pass {
  std::vector<Block> blocks;
  std::int64_t samples = 0;
  Seconds wall{};  // of the blocks
  ReadBytes read;
};

struct CheckpointEvent {
  Period period;
  CheckpointFigures figures;
};

struct Epoch {
  Period period;
  Pass training;
  std::optional<Pass> evaluation;
  std::vector<CheckpointEvent> saves;
  std::vector<CheckpointEvent> loads;
};

// A Pass as ranks exchange it, and add it up.
struct Rates {
  double utilization = 0;
  double throughput = 0;
  std::int64_t samples = 0;
  Seconds wall{};
  ReadBytes read;

  // What was really read for each sample, at the rate of `throughput`.
  [[nodiscard]] double mebibytes_per_second() const;
  [[nodiscard]] double whole_throughput() const {
    return static_cast<double>(samples) / wall.count();
  }
};
Rates rates_of(const Pass& pass);
Rates combine(std::span<const Rates> ranks);

double gibibytes_per_second(const CheckpointFigures& figures);

struct Spread {
  double mean = 0;
  double deviation = 0;  // of the population
};
Spread spread_of(std::span<const double> values);

// Keeps the history, and tells the log as it grows. Its arguments must outlive it.
class Recorder final : public LoopObserver {
 public:
  Recorder(const Workload& workload, Log& log, int ranks)
      : workload_(workload), log_(log), ranks_(ranks) {}

  void begin_epoch(std::int64_t epoch, std::int64_t steps) override;
  void begin_block(const Loader& loader, bool is_evaluation) override;
  void end_step(const StepTimes& times) override;
  void end_block() override;
  void end_pass(ReadBytes read) override;

  // Runs a save or a load, which belongs to the latest epoch, or to a first one.
  CheckpointFigures checkpoint(bool is_save, std::int64_t step,
                               const std::function<CheckpointFigures()>& work);

  [[nodiscard]] const std::deque<Epoch>& epochs() const { return epochs_; }

 private:
  Pass& pass();

  const Workload& workload_;
  Log& log_;
  int ranks_;
  std::deque<Epoch> epochs_;
  bool is_evaluating_ = false;
  std::string label_;
  std::int64_t steps_ = 0;  // of the pass
  std::int64_t steps_done_ = 0;
  std::chrono::steady_clock::time_point block_start_;
};

}  // namespace stoker::dlio
