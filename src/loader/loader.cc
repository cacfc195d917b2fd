#include "loader/loader.h"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <utility>

#include <fmt/format.h>

#include "core/error.h"
#include "core/fork.h"
#include "core/launcher.h"
#include "loader/advice.h"
#include "loader/pipeline.h"
#include "loader/state.h"

namespace stoker {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kMostDefaultThreads = 8;
constexpr int kMostThreads = 1024;

int thread_count(std::optional<int> stated) {
  if (stated && (*stated < 1 || *stated > kMostThreads)) {
    throw ConfigError(fmt::format("threads is {}, but must be 1 to {}.", *stated, kMostThreads));
  }
  return stated.value_or(std::min(cores_of_rank(), kMostDefaultThreads));
}

}  // namespace

struct Loader::Running {
  Running(Job work, const Pipeline::Options& options, BufferPool& pool, PipelineMeters& meters)
      : job(std::move(work)), pipeline(job, options, pool, meters) {}

  Seconds counted_cpu = process_cpu_time();
  const Job job;
  Pipeline pipeline;

  // Guarded by Shared::mutex.
  std::optional<Clock::time_point> handed_over;
  bool sets_position = true;
  bool is_finished = false;
  bool is_cut_short = false;
};

struct Loader::Shared {
  Shared(std::shared_ptr<const Job> work, const Budget& memory, int thread_count,
         const ReadObserver& on_read)
      : job(std::move(work)),
        budget(memory),
        threads(thread_count),
        pool(std::make_shared<BufferPool>(budget.pool, budget.caller_allowance)) {
    meters.read.on_read = on_read;
  }
  Shared(const Shared&) = delete;
  Shared& operator=(const Shared&) = delete;
  ~Shared() { pool->set_limit(0); }  // batches that the caller keeps keep the pool alive

  // These need `mutex`.
  [[nodiscard]] Position next_start() const {
    return is_position_unused ? position : Position{.epoch = position.epoch};
  }
  void move_to(Position new_position) {
    position = std::move(new_position);
    is_position_unused = true;
    if (const auto running = current.lock()) running->sets_position = false;
  }
  void cut_short() const {
    const auto running = current.lock();
    if (!running || running->is_finished) return;
    running->is_cut_short = true;
    running->pipeline.stop();
  }

  const ForkDetector fork;
  const std::shared_ptr<const Job> job;
  const Budget budget;
  const int threads;
  const std::shared_ptr<BufferPool> pool;
  PipelineMeters meters;

  std::mutex mutex;
  Position position;
  bool is_position_unused = true;
  bool would_repeat = false;
  std::weak_ptr<Running> current;
  RankFigures figures;  // the consumer's side
};

Loader::Pass::Pass(std::shared_ptr<Shared> shared, std::shared_ptr<Running> running)
    : shared_(std::move(shared)), running_(std::move(running)) {}

Loader::Pass::Pass(Pass&& other) noexcept = default;

// In a forked child their threads are gone, and their locks may be held for good.
Loader::Pass::~Pass() {
  if (shared_ && shared_->fork.forked()) {
    never_destroy(std::move(running_));
    never_destroy(std::move(shared_));
  }
}

std::optional<Batch> Loader::Pass::next(const Poll& poll) {
  if (shared_->fork.forked()) {
    throw Error("this pass was started before the process forked. Start a new one in the child.");
  }
  const Clock::time_point asked = Clock::now();
  Running& running = *running_;
  std::optional<Batch> batch = running.pipeline.next(poll);
  if (!batch) running.pipeline.stop();

  const std::scoped_lock lock(shared_->mutex);
  // Another thread may have seen the end since this one took the last batch.
  if (running.is_finished && !batch) return std::nullopt;
  if (running.is_cut_short) {
    throw Error(
        "this pass was ended by a newer pass over the same loader, or by closing the loader. Use "
        "one Loader for each pass that runs at the same time.");
  }
  RankFigures& figures = shared_->figures;
  const Clock::time_point now = Clock::now();
  figures.count_step(
      std::max(asked - running.handed_over.value_or(asked), Clock::duration::zero()));
  figures.count_wait(now - asked, !running.handed_over,
                     batch ? std::optional(batch->rows) : std::nullopt);
  running.handed_over = now;
  const Seconds cpu = process_cpu_time();
  figures.cpu += cpu - std::exchange(running.counted_cpu, cpu);
  running.is_finished |= !batch;
  if (running.sets_position) {
    const OrderOptions& order = shared_->job->plan().options();
    shared_->is_position_unused = false;
    shared_->position.step += batch ? 1 : 0;
    shared_->would_repeat =
        running.is_finished && (order.shuffle || order.is_shuffled_by_transform);
  }
  return batch;
}

void Loader::Pass::finish() {
  running_->pipeline.stop();
  next();
}

Loader::Loader(std::shared_ptr<const Source> source, Transforms transforms,
               const LoaderOptions& options, std::vector<std::string> warnings)
    : job_(std::make_shared<const Job>(std::move(source), std::move(transforms), options.order)),
      data_warnings_(warnings),
      warnings_(std::move(warnings)),
      options_(options) {
  const int threads = thread_count(options.threads);
  shared_ = std::make_shared<Shared>(
      job_, plan_budget(*job_, options.memory, threads, options.prefetch, options.requests),
      threads, options.on_read);
  std::ranges::move(warnings_about(*job_), std::back_inserter(warnings_));
}

Loader::~Loader() {
  if (shared_->fork.forked()) never_destroy(std::move(shared_));
}

const Budget& Loader::budget() const { return shared_->budget; }

Loader::Pass Loader::start(std::optional<std::int64_t> end_step) {
  check_fits_in_memory(*job_);
  Shared& state = *shared();
  const std::scoped_lock lock(state.mutex);
  state.cut_short();
  if (const auto earlier = state.current.lock()) earlier->sets_position = false;
  state.pool->set_limit(state.budget.pool);
  if (state.would_repeat) ++state.figures.repeated_passes;
  state.position = state.next_start();
  Job job = job_->after(state.position.earlier);
  const std::int64_t first = state.position.step;
  const std::int64_t planned = job.plan().steps();
  const std::int64_t end = std::clamp(end_step.value_or(planned), first, planned);
  const Pipeline::Options options{.budget = state.budget,
                                  .threads = state.threads,
                                  .epoch = state.position.epoch,
                                  .steps = {.first = first, .count = end - first}};
  auto running = std::make_shared<Running>(std::move(job), options, *state.pool, state.meters);
  state.current = running;
  return {shared_, std::move(running)};
}

void Loader::release() {
  Shared& state = *shared();
  const std::scoped_lock lock(state.mutex);
  state.meters.pss.peak();  // before it falls
  state.cut_short();
  state.pool->set_limit(0);
}

void Loader::set_epoch(std::int64_t epoch) {
  if (epoch < 0) throw ConfigError(fmt::format("the epoch is {}, but epochs count from 0.", epoch));
  Shared& state = *shared();
  const std::scoped_lock lock(state.mutex);
  if (epoch != state.position.epoch) state.move_to({.epoch = epoch});
  state.would_repeat = false;  // whoever asks for the same epoch again means it
}

std::int64_t Loader::epoch() {
  Shared& state = *shared();
  const std::scoped_lock lock(state.mutex);
  return state.position.epoch;
}

std::int64_t Loader::steps_left() {
  Shared& state = *shared();
  const std::scoped_lock lock(state.mutex);
  const Position start = state.next_start();
  return job_->after(start.earlier).plan().steps() - start.step;
}

bool Loader::would_repeat() {
  Shared& state = *shared();
  const std::scoped_lock lock(state.mutex);
  return state.would_repeat;
}

std::string Loader::save() {
  Shared& state = *shared();
  const std::scoped_lock lock(state.mutex);
  return save_state(*job_, state.position);
}

void Loader::restore(std::string_view saved) {
  Position position = restore_state(*job_, saved);
  Shared& state = *shared();
  const std::scoped_lock lock(state.mutex);
  state.move_to(std::move(position));
  state.would_repeat = false;
}

ReadBytes Loader::bytes_read() {
  const PipelineMeters& meters = shared()->meters;
  return {.all = meters.read.bytes, .from_device = meters.device_bytes};
}

Account Loader::account() {
  Shared& state = *shared();
  PipelineMeters& meters = state.meters;
  std::unique_lock lock(state.mutex);
  RankFigures figures = state.figures;
  lock.unlock();

  figures.fetch = meters.read.fetch.wall();
  figures.fetch_cpu = meters.read.fetch.cpu();
  // A read in progress has counted its fetches, but not yet its whole.
  figures.decode = std::max(meters.work.wall() - figures.fetch, Seconds{});
  figures.decode_cpu = std::max(meters.work.cpu() - figures.fetch_cpu, Seconds{});
  if (figures.decode > Seconds{}) {
    figures.unpack_cpu =
        figures.decode_cpu * std::min(Seconds(meters.unpack_seconds) / figures.decode, 1.0);
  }
  figures.packed_bytes = meters.packed_bytes;
  figures.unpacked_bytes = meters.unpacked_bytes;
  figures.bytes_read = meters.read.bytes;
  figures.device_bytes = meters.device_bytes;
  figures.read_requests = meters.read.requests;
  figures.fast_path_values = meters.read.fast_path_values;
  figures.general_path_values = meters.read.general_path_values;
  {
    const std::scoped_lock replacing(meters.replaced_mutex);
    figures.replaced_images = meters.replaced_images;
    meters.first_replaced.copy(figures.first_replaced.data(), figures.first_replaced.size() - 1);
  }
  figures.network_bytes = meters.read.network_bytes;
  figures.cache_bytes = meters.read.cache_bytes;
  figures.uncached_bytes = meters.read.uncached_bytes;
  figures.transfer_cpu = meters.read.network.cpu() + meters.read.cache.cpu();
  if (options_.retries) figures.retries = options_.retries();
  figures.memory = measure_memory();
  figures.memory.batches = state.pool->allocated();
  figures.peak_pss = std::max(meters.pss.peak(), figures.memory.pss);
  figures.budget = state.budget.total;
  figures.budget_for_overlap = state.budget.for_overlap;
  figures.pool = state.pool->peaks();
  figures.decodes_images = job_->finishes_on_demand();
  figures.samples_graph = options_.samples_graph;
  figures.threads = state.threads;
  figures.cores = cores();
  figures.optimized_build = is_optimized_build();
  return {.ranks = {figures}, .warnings = warnings_};
}

void Loader::restart_account() {
  Shared& state = *shared();
  const std::scoped_lock lock(state.mutex);
  if (!state.current.expired()) throw std::logic_error("an account was restarted during a pass");
  state.figures = {};
  std::destroy_at(&state.meters);
  std::construct_at(&state.meters)->read.on_read = options_.on_read;
}

const std::shared_ptr<Loader::Shared>& Loader::shared() {
  if (shared_->fork.forked()) {
    auto own = std::make_shared<Shared>(job_, shared_->budget, shared_->threads, options_.on_read);
    own->position = shared_->position;
    own->is_position_unused = shared_->is_position_unused;
    never_destroy(std::move(shared_));
    shared_ = std::move(own);
  }
  return shared_;
}

}  // namespace stoker
