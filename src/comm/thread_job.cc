#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "comm/communicator.h"
#include "core/error.h"

namespace stoker {
namespace {

struct Meeting {
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<std::string> offers;
  std::vector<std::string> last_round;
  std::size_t arrived = 0;
  std::uint64_t rounds = 0;
  bool is_aborted = false;
};

class ThreadCommunicator final : public Communicator {
 public:
  ThreadCommunicator(std::shared_ptr<Meeting> meeting, int rank, int size)
      : meeting_(std::move(meeting)), rank_(rank), size_(size) {}

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }

  void barrier() override { all_gather({}); }

  std::vector<std::string> all_gather(std::string_view mine) override {
    Meeting& meeting = *meeting_;
    std::unique_lock lock(meeting.mutex);
    const std::uint64_t round = meeting.rounds;
    meeting.offers[rank_] = mine;
    if (++meeting.arrived == meeting.offers.size()) {
      meeting.last_round = meeting.offers;
      meeting.arrived = 0;
      ++meeting.rounds;
      meeting.changed.notify_all();
    }
    meeting.changed.wait(lock, [&] { return meeting.rounds != round || meeting.is_aborted; });
    if (meeting.rounds == round) throw Error("another rank has failed.");
    return meeting.last_round;
  }

  void abort(int /*exit_status*/) override {
    const std::scoped_lock lock(meeting_->mutex);
    meeting_->is_aborted = true;
    meeting_->changed.notify_all();
  }

 private:
  std::shared_ptr<Meeting> meeting_;
  int rank_;
  int size_;
};

}  // namespace

std::vector<std::unique_ptr<Communicator>> make_thread_job(int size) {
  const auto meeting = std::make_shared<Meeting>();
  meeting->offers.resize(size);
  std::vector<std::unique_ptr<Communicator>> ranks;
  ranks.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    ranks.push_back(std::make_unique<ThreadCommunicator>(meeting, rank, size));
  }
  return ranks;
}

}  // namespace stoker
