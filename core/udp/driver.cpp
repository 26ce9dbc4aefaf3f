#include "udp/driver.hpp"

#include <signal.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <system_error>

namespace plait::udp {
namespace {

// A caller has nothing better to do than poll. The progress thread competes with the program.
constexpr Time caller_spin = millisecond, progress_spin = 50 * microsecond;
// A caller that came back within `hasty_gap` is expected back again, so for `grace` the progress
// thread stays out of its way and the feedback it owes can follow its next write.
constexpr Time hasty_gap = 500 * microsecond;
constexpr Time grace = millisecond;

std::chrono::steady_clock::time_point as_time_point(Time time) {
  return std::chrono::steady_clock::time_point(std::chrono::nanoseconds(time));
}

}  // namespace

Driver::Sleeper::Sleeper(Time spin_limit)
    : spinner(spin_limit), event(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (event.get() < 0) throw std::system_error(errno, std::generic_category(), "eventfd");
}

void Driver::Sleeper::wake() {
  if (std::exchange(asleep, false)) eventfd_write(event.get(), 1);
}

Driver::Driver(std::unique_ptr<Engine> engine, Network network, Descriptor link_monitor,
               unsigned burst)
    : engine_(std::move(engine)),
      clock_(*engine_),
      pump_(std::in_place, *engine_, clock_, std::move(network), std::move(link_monitor), burst),
      caller_(caller_spin),
      progress_(progress_spin),
      thread_([this] { run_progress_thread(); }) {}

Driver::Lock Driver::acquire() {
  if (Lock lock(mutex_, std::try_to_lock); lock) return lock;
  ++contenders_;
  Lock lock(mutex_);
  --contenders_;
  return lock;
}

void Driver::after_command() {
  if (closed_) return;
  const Time start = clock_now();
  pump_->work();
  // Data first: the peer can work on it while we send the feedback that we still owe.
  pump_->send_data();
  pump_->send_control();
  owes_feedback_ = false;
  caller_left_ += clock_now() - start;  // time spent sending is not time away
  notify();
}

// Wakes whoever has something new to do.
void Driver::notify() {
  const bool events = !engine_->events().empty();
  if (events && waiting_callers_ > 0) {
    callers_.notify_all();
    caller_.wake();
  }
  Sleeper& driver = driving_ ? caller_ : progress_;
  if (pump_->has_output() || pump_->deadline() < driver.until || (events && !driving_))
    driver.wake();
}

void Driver::take_events(std::vector<Event>& events) {
  const Lock lock = acquire();
  events.swap(engine_->events());
  taken_ += events.size();
  for (Event& event : events) {
    if (event.kind == EventKind::path_answered) event.id = clock_.to_system(event.id);
  }
}

void Driver::wait(uint64_t seen, Time timeout) {
  Lock lock = acquire();
  const Time start = clock_now(), deadline = start + timeout;
  hasty_ = start - caller_left_ < hasty_gap;
  ++waits_;
  ++waiting_callers_;
  const auto done = [&] { return closed_ || produced() > seen; };
  if (driving_)
    callers_.wait_until(lock, as_time_point(deadline), [&] { return done() || !driving_; });
  if (!driving_ && !done()) {
    driving_ = true;
    drive(lock, seen, deadline);
    driving_ = false;
    callers_.notify_all();
  }
  --waiting_callers_;
  caller_left_ = clock_now();
  if (closed_) return;

  if (!hasty_) pump_->send_control();
  if (!hasty_ || parked_) standby_.notify_one();
  notify();
}

void Driver::drive(Lock& lock, uint64_t seen, Time deadline) {
  for (caller_.spinner.found_work(clock_now()); !closed_;) {
    bool worked = pump_->receive();
    worked |= pump_->work();
    if (produced() > seen) {
      // Keep the planes busy while the caller is away.
      pump_->send_data();
      if (owes_feedback_) pump_->send_control();
      owes_feedback_ = engine_->control_ports() != 0;
      return;
    }
    worked |= pump_->send_control();
    worked |= pump_->send_data();
    owes_feedback_ = false;
    const Time now = clock_now();
    if (worked) caller_.spinner.found_work(now);
    if (now >= deadline || !idle(lock, caller_, deadline)) return;
  }
}

// Lets other threads in, and sleeps if there has been nothing to do for a while. False on a signal.
bool Driver::idle(Lock& lock, Sleeper& sleeper, Time deadline) {
  const Time now = clock_now();
  if (pump_->has_output() || sleeper.spinner.should_spin(now)) {
    lock.unlock();
    sleeper.spinner.relax(now);
    // A mutex is not fair: we would take it straight back.
    while (contenders_ > 0) std::this_thread::yield();
    lock.lock();
    return true;
  }
  std::array<pollfd, 2 * max_ports + 2> watched;
  pollfd* const own = std::ranges::copy(pump_->inputs(), watched.begin()).out;
  *own = {sleeper.event.get(), POLLIN, 0};
  sleeper.until = std::min(deadline, pump_->deadline());
  sleeper.asleep = true;
  const bool timed = sleeper.until != never;
  const Time left = timed ? std::max<Time>(0, sleeper.until - now) : 0;
  const timespec timeout{.tv_sec = left / second, .tv_nsec = left % second};

  lock.unlock();
  const int ready =
      ppoll(watched.data(), own + 1 - watched.data(), timed ? &timeout : nullptr, nullptr);
  lock = acquire();

  eventfd_t count;
  if (!std::exchange(sleeper.asleep, false)) eventfd_read(sleeper.event.get(), &count);
  if (ready > 0 && own[-1].revents && !closed_) pump_->read_link_monitor();
  return ready >= 0;
}

void Driver::run_progress_thread() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);  // signals are for the program's own threads
  pthread_setname_np(pthread_self(), "plait-progress");

  Lock lock = acquire();
  uint64_t waits_seen = 0;
  while (!closed_) {
    const Time now = clock_now();
    if (driving_ && std::exchange(waits_seen, waits_) == waits_) {
      parked_ = true;  // one long wait: stop looking in
      standby_.wait(lock);
      parked_ = false;
    } else if (driving_ || (hasty_ && now < caller_left_ + grace)) {
      standby_.wait_until(lock, as_time_point((driving_ ? now : caller_left_) + grace));
    } else {
      bool worked = pump_->receive();
      worked |= pump_->work();
      worked |= pump_->send_control();
      worked |= pump_->send_data();
      if (worked) progress_.spinner.found_work(clock_now());
      if (!engine_->events().empty()) {
        callers_.notify_all();
        unclaimed_.notify_all();
      }
      idle(lock, progress_, never);
    }
  }
}

bool Driver::wait_for_unclaimed_events() {
  Lock lock = acquire();
  unclaimed_.wait(lock, [&] { return closed_ || !engine_->events().empty(); });
  return !closed_;
}

void Driver::shut_down() {
  Lock lock = acquire();
  closed_ = true;
  while (pump_->send_control()) continue;
  engine_->disconnect_all();
  caller_.wake();
  progress_.wake();
  for (auto* waiters : {&callers_, &standby_, &unclaimed_}) waiters->notify_all();
  callers_.wait(lock, [&] { return !driving_; });
  lock.unlock();
  thread_.join();
  lock.lock();
  pump_.reset();
  caller_.event = Descriptor();
  progress_.event = Descriptor();
}

}  // namespace plait::udp
