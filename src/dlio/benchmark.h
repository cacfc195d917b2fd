#pragma once

#include "comm/communicator.h"
#include "dlio/request.h"

namespace stoker::dlio {

// Runs a workload with all ranks: generation, training and checkpoints, as it asks. Writes DLIO's
// log and result files, and report.json. Returns, on rank 0, a summary for the terminal.
// Throws JobError, or else on this rank alone.
std::string run_benchmark(const Request& request, Communicator& job);

}  // namespace stoker::dlio
