// The UDP driver's threads. A caller that waits drives the pump itself, which saves a hand-over
// on every completion. At other times a progress thread does. One lock guards everything.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "udp/pump.hpp"
#include "udp/spinner.hpp"

namespace plait::udp {

class Driver {
 public:
  Driver(std::unique_ptr<Engine> engine, Network network, Descriptor link_monitor, unsigned burst);
  ~Driver() { close(); }

  // Calls `use(engine, now)` under the lock, then sends what that gave rise to.
  template <class Use>
  auto command(Use use) {
    const Lock lock = acquire();
    struct Finish {
      Driver& driver;
      ~Finish() { driver.after_command(); }
    } finish{*this};
    return use(*engine_, clock_.now());
  }

  // Calls `use(pump)` under the lock. Throws once the driver is closed.
  template <class Use>
  auto with_pump(Use use) {
    const Lock lock = acquire();
    if (closed_) throw std::runtime_error("the endpoint is closed");
    return use(*pump_);
  }

  // Swaps the waiting events into `events`, which must be empty.
  void take_events(std::vector<Event>& events);
  // Drives until more than `seen` events have ever been produced, a signal, or the timeout.
  void wait(uint64_t seen, Time timeout);
  // Blocks until there are events that no waiting caller will take. False once closed.
  bool wait_for_unclaimed_events();
  // Fails every connection, stops the progress thread and closes the sockets. Any number of
  // threads may call it, and each returns when all that is done.
  void close() { std::call_once(closing_, &Driver::shut_down, this); }

 private:
  using Lock = std::unique_lock<std::mutex>;

  // A thread that may be asleep on the sockets.
  struct Sleeper {
    explicit Sleeper(Time spin_limit);
    void wake();

    Spinner spinner;
    Descriptor event;
    bool asleep = false;
    Time until = never;
  };

  Lock acquire();
  void after_command();
  void notify();
  uint64_t produced() const { return taken_ + engine_->events().size(); }
  void drive(Lock& lock, uint64_t seen, Time deadline);
  bool idle(Lock& lock, Sleeper& sleeper, Time deadline);
  void run_progress_thread();
  void shut_down();

  std::unique_ptr<Engine> engine_;
  EngineClock clock_;
  std::optional<Pump> pump_;
  std::once_flag closing_;
  std::mutex mutex_;
  std::atomic<int> contenders_ = 0;  // threads that want the lock
  std::condition_variable callers_, standby_, unclaimed_;
  Sleeper caller_, progress_;
  uint64_t taken_ = 0;
  uint64_t waits_ = 0;
  Time caller_left_ = long_ago;
  int waiting_callers_ = 0;
  bool driving_ = false;        // a caller is
  bool hasty_ = false;          // the last caller came straight back after its previous wait
  bool parked_ = false;         // the progress thread waits for a caller to leave, with no timeout
  bool owes_feedback_ = false;  // and it has been put off once already
  bool closed_ = false;
  std::thread thread_;
};

}  // namespace plait::udp
