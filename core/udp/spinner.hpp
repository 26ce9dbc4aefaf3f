#pragma once

#include <algorithm>

#include "engine/types.hpp"

namespace plait::udp {

// Decides between polling again and going to sleep. Polling saves a wake-up when work comes soon.
// But it is wasted on a slow link, and it holds up a peer that is waiting for this very core. So
// after spins that found nothing, ever more waits go straight to sleep.
class Spinner {
 public:
  void start(engine::Time now) {
    until_ = now + duration;
    phase_ = Phase::started;
  }

  void found_work(engine::Time now) {
    if (phase_ == Phase::spinning) failures_ = 0;
    start(now);
  }

  bool keep_spinning(engine::Time now) {
    if (phase_ == Phase::started) {
      phase_ = skips_ > 0 ? Phase::sleeping : Phase::spinning;
      skips_ -= skips_ > 0;
    }
    if (phase_ == Phase::spinning && now >= until_) {
      phase_ = Phase::sleeping;
      failures_ = std::min(failures_ + 1, max_failures);
      skips_ = (1 << failures_) / 4;
    }
    return phase_ == Phase::spinning;
  }

 private:
  enum class Phase { started, spinning, sleeping };
  static constexpr engine::Time duration = 60 * engine::microsecond;
  static constexpr int max_failures = 10;

  Phase phase_ = Phase::sleeping;
  engine::Time until_ = 0;
  int failures_ = 0, skips_ = 0;
};

}  // namespace plait::udp
