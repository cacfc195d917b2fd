#include "comm/mpi_plugin.h"

#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <thread>

namespace stoker {
namespace {

// MPI's blocking waits spin. Napping for a fraction of the time waited so far keeps both the delay
// that it adds and the CPU that it takes in proportion.
void wait_for(MPI_Request& request) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  int is_done = 0;
  while (MPI_Test(&request, &is_done, MPI_STATUS_IGNORE), is_done == 0) {
    const std::chrono::nanoseconds waited = std::chrono::steady_clock::now() - start;
    if (waited > 50us)
      std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 16, 2ms));
  }
}

class MpiCommunicator final : public Communicator {
 public:
  MpiCommunicator() {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
  }
  MpiCommunicator(const MpiCommunicator&) = delete;
  MpiCommunicator& operator=(const MpiCommunicator&) = delete;
  ~MpiCommunicator() override { MPI_Finalize(); }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }

  void barrier() override {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    wait_for(request);
  }

  std::vector<std::string> all_gather(std::string_view mine) override {
    const auto length = static_cast<int>(mine.size());
    std::vector<int> lengths(size_);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, MPI_COMM_WORLD, &request);
    wait_for(request);

    std::vector<int> starts(size_);
    std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), 0);
    std::string joined(starts.back() + lengths.back(), '\0');
    const std::string own(mine);
    MPI_Iallgatherv(own.data(), length, MPI_BYTE, joined.data(), lengths.data(), starts.data(),
                    MPI_BYTE, MPI_COMM_WORLD, &request);
    wait_for(request);

    std::vector<std::string> all(size_);
    for (int rank = 0; rank < size_; ++rank) all[rank] = joined.substr(starts[rank], lengths[rank]);
    return all;
  }

  void abort(int exit_status) override { MPI_Abort(MPI_COMM_WORLD, exit_status); }

 private:
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace
}  // namespace stoker

stoker::Communicator* stoker_join_mpi() {
  return std::make_unique<stoker::MpiCommunicator>().release();
}
