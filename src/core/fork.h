#pragma once

namespace stoker {

// Tells whether the process has forked since this object was made. A forked child has none of
// its parent's threads, so it must not touch a lock that one of them may have held.
class ForkDetector {
 public:
  ForkDetector();

  [[nodiscard]] bool forked() const;

 private:
  unsigned generation_;
};

}  // namespace stoker
