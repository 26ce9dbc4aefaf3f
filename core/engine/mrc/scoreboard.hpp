// The fate of each packet from the cumulative acknowledgment up to the last one sent.
#pragma once

#include <algorithm>
#include <functional>

#include "engine/mrc/congestion.hpp"
#include "engine/mrc/queue_pair.hpp"

namespace plait::engine::mrc {

class Scoreboard {
 public:
  enum class State : uint8_t { in_flight, lost, arrived };

  struct Record {
    Transmission latest;
    uint32_t message = 0;
    uint16_t entropy_index = 0;
    uint8_t retries = 0;
    State state : 2 = State::in_flight;
    bool resent : 1 = false;
    bool resent_again : 1 = false;
    bool fast_resent : 1 = false;
    bool asked : 1 = false;   // for a SACK, which has not come
    bool nacked : 1 = false;  // the cause of the latest retry

    Path path() const { return {latest.plane, entropy_index}; }
  };

  explicit Scoreboard(Sequence first) : oldest_(first) {}

  Sequence oldest() const { return oldest_; }  // cack_psn + 1
  Sequence next() const { return oldest_ + records_.size(); }
  bool holds(Sequence psn) const { return psn >= oldest_ && psn < next(); }
  Record& operator[](Sequence psn) { return records_[psn - oldest_]; }

  uint32_t in_flight() const { return count(State::in_flight); }
  uint32_t lost() const { return count(State::lost); }
  uint32_t arrived_out_of_order() const { return count(State::arrived); }

  void append(uint32_t message) {
    ++counts_[static_cast<int>(State::in_flight)];
    records_.push_back(Record()).message = message;
  }

  void set_state(Sequence psn, State state) {
    Record& record = (*this)[psn];
    --counts_[static_cast<int>(record.state)];
    ++counts_[static_cast<int>(state)];
    record.state = state;
    if (state != State::lost) return;
    to_resend_.push_back(psn);
    std::ranges::push_heap(to_resend_, std::greater{});
  }

  void pop_oldest() {
    --counts_[static_cast<int>(records_.front().state)];
    records_.pop_front();
    ++oldest_;
  }

  // The lowest lost PSN, or `never`. Packets that have arrived meanwhile are passed over.
  Sequence first_lost() {
    for (; !to_resend_.empty(); to_resend_.pop_back()) {
      const Sequence psn = to_resend_.front();
      if (holds(psn) && (*this)[psn].state == State::lost) return psn;
      std::ranges::pop_heap(to_resend_, std::greater{});
    }
    return never;
  }

  void prefetch_next() const { records_.prefetch(records_.size()); }
  void prefetch_oldest() const {
    for (size_t index = 0; index < 12; index += 3) records_.prefetch(index);
  }

  // Forgets every packet and frees the memory.
  void release() { *this = Scoreboard(next()); }

 private:
  uint32_t count(State state) const { return counts_[static_cast<int>(state)]; }

  Ring<Record> records_;
  std::vector<Sequence> to_resend_;  // a heap
  Sequence oldest_;
  uint32_t counts_[3] = {};
};

}  // namespace plait::engine::mrc
