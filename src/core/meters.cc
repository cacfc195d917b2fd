#include "core/meters.h"

#include "core/process.h"

namespace stoker {

TimeMeter::Scope::Scope(TimeMeter& meter)
    : meter_(meter), start_(std::chrono::steady_clock::now()), start_cpu_(thread_cpu_time()) {}

TimeMeter::Scope::~Scope() {
  meter_.cpu_ += (thread_cpu_time() - start_cpu_).count();
  meter_.wall_ += Seconds(std::chrono::steady_clock::now() - start_).count();
}

}  // namespace stoker
