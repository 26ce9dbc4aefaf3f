// The engine's time on sockets. It stands still while the engine is kept from its timers, as in a
// stopped process: a peer that we could neither ask nor hear has not been silent.
#pragma once

#include <algorithm>

#include "engine/engine.hpp"
#include "udp/system.hpp"

namespace plait::udp {

class EngineClock {
 public:
  explicit EngineClock(const Engine& engine) : engine_(engine) {}

  Time now() {
    const Time due = std::max(engine_.deadline(), latest_);
    const Time time = clock_now() - skipped_;
    const Time excess = time > due ? std::max<Time>(0, time - due - most_lateness) : 0;
    skipped_ += excess;
    return latest_ = time - excess;
  }

  // The same moment by `clock_now`.
  Time to_system(Time time) const { return time == never ? never : time + skipped_; }

 private:
  static constexpr Time most_lateness = 100 * millisecond;

  const Engine& engine_;
  Time latest_ = clock_now(), skipped_ = 0;
};

}  // namespace plait::udp
