#pragma once

#include <sched.h>
#include <sys/resource.h>

#include "udp/system.hpp"

namespace plait::udp {

// Decides between polling again and going to sleep. Polling saves a wake-up, which costs tens of
// microseconds and on a virtual machine far more. Between polls it offers the core to others: the
// peer may be waiting for it. If one keeps it for long, the core is crowded and sleeping is better.
class Spinner {
 public:
  explicit Spinner(Time limit) : limit_(limit) {}

  void found_work(Time now) { last_work_ = now; }
  bool should_spin(Time now) const { return now - last_work_ < limit_ && now >= crowded_until_; }

  void relax(Time now) {
    if (now - last_work_ < keep_core_for || now < unwanted_until_) return;
    const long switches = involuntary_switches();
    sched_yield();
    const Time away = clock_now() - now;
    if (away < keep_core_for) unwanted_until_ = now + offer_again_after;
    if (away > long_absence && involuntary_switches() != switches) {
      crowded_until_ = now + std::min(crowding_factor * away, second);
    }
  }

 private:
  static constexpr Time keep_core_for = 4 * microsecond;
  static constexpr Time offer_again_after = 20 * microsecond;  // if nobody took the core
  static constexpr Time long_absence = millisecond;
  static constexpr Time crowding_factor = 16;  // so that such absences cost a few percent at most

  static long involuntary_switches() {
    rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nivcsw;
  }

  Time limit_;
  Time last_work_ = long_ago, crowded_until_ = long_ago, unwanted_until_ = long_ago;
};

}  // namespace plait::udp
