// The event queue: a wheel with one slot for each nanosecond, and a heap for the far future.
//
// Events of one nanosecond are ties, and run in an order drawn from the seed, so that no sender is
// favoured and nothing needs sorting. Each keeps its exact time for the arithmetic that follows.
#pragma once

#include <array>
#include <bit>
#include <queue>
#include <span>
#include <vector>

#include "engine/prefetch.hpp"
#include "engine/random.hpp"
#include "engine/types.hpp"

namespace plait::sim {

using namespace engine;

using Picos = int64_t;
constexpr Picos picos_per_nano = 1000;

enum class Action : uint8_t { arrive, port_free, pause, resume, timer, start_flow };

struct Task {
  uint32_t subject;  // a frame, port, host or flow
  uint16_t picos;    // within its nanosecond
  Action action;
  uint8_t queue;  // to pause or resume
};

class Agenda {
 public:
  static constexpr size_t batch_size = 48;

  explicit Agenda(uint64_t seed) : random_(seed), chunks_(1), slots_(wheel_size) {}

  Time nanos() const { return nanos_; }
  Picos now() const { return now_; }

  void add(Picos time, Action action, uint32_t subject, uint8_t queue = 0) {
    const auto nanos = static_cast<Time>(static_cast<uint64_t>(time) / picos_per_nano);
    const Task task{subject, static_cast<uint16_t>(time - nanos * picos_per_nano), action, queue};
    if (nanos <= nanos_) return due_.push_back(task);
    if (nanos - nanos_ >= wheel_size) return far_.push({nanos, task});

    const size_t slot = nanos % wheel_size;
    uint32_t& head = slots_[slot];
    if (head == 0 || chunks_[head].count == Chunk::capacity) {
      occupied_[slot / 64] |= uint64_t{1} << slot % 64;
      head = new_chunk(head);
    }
    Chunk& chunk = chunks_[head];
    chunk.tasks[chunk.count++] = task;
  }

  // Moves to the next nanosecond that has tasks. False if none has, up to `limit`.
  bool advance(Time limit) {
    if (!due_.empty()) return true;
    const Time next = std::min(next_on_wheel(), far_.empty() ? never : far_.top().nanos);
    if (next > limit || next == never) return false;
    nanos_ = next;
    take_slot(next % wheel_size);
    for (const Time ahead : {1, 2}) prefetch_object(&chunks_[slots_[(next + ahead) % wheel_size]]);
    for (; !far_.empty() && far_.top().nanos == next; far_.pop()) due_.push_back(far_.top().task);
    for (uint32_t left = static_cast<uint32_t>(due_.size()); left > 1; --left) {
      std::swap(due_[left - 1], due_[random_.below(left)]);
    }
    return true;
  }

  // Lets time pass, once `advance(nanos)` has found nothing more.
  void wait_until(Time nanos) {
    nanos_ = std::max(nanos_, nanos);
    now_ = std::max(now_, nanos_ * picos_per_nano);
  }

  // Runs this nanosecond's tasks, and those that they add to it, and returns how many. `prepare`
  // sees each batch first.
  template <class Prepare, class Run>
  size_t run_due(Prepare prepare, Run run) {
    size_t done = 0;
    while (done < due_.size()) {
      const size_t end = std::min(done + batch_size, due_.size());
      prepare(std::span<const Task>(due_.data() + done, end - done));
      for (; done < end; ++done) {
        const Task task = due_[done];
        now_ = nanos_ * picos_per_nano + task.picos;
        run(task);
      }
    }
    due_.clear();
    return done;
  }

 private:
  static constexpr Time wheel_size = 1 << 16;

  struct alignas(64) Chunk {
    static constexpr uint32_t capacity = 15;
    uint32_t next = 0, count = 0;  // chunk 0 stands for none
    Task tasks[capacity];
  };

  struct Far {
    Time nanos;
    Task task;
    bool operator<(const Far& other) const { return nanos > other.nanos; }
  };

  uint32_t new_chunk(uint32_t next) {
    uint32_t index = free_;
    if (index == 0) {
      index = static_cast<uint32_t>(chunks_.size());
      chunks_.emplace_back();
    }
    free_ = chunks_[index].next;
    chunks_[index].next = next;
    chunks_[index].count = 0;
    ++chunks_in_use_;
    return index;
  }

  void take_slot(size_t slot) {
    occupied_[slot / 64] &= ~(uint64_t{1} << slot % 64);
    for (uint32_t& head = slots_[slot]; head != 0; --chunks_in_use_) {
      Chunk& chunk = chunks_[head];
      due_.insert(due_.end(), chunk.tasks, chunk.tasks + chunk.count);
      const uint32_t next = chunk.next;
      chunk.next = free_;
      free_ = head;
      head = next;
    }
  }

  Time next_on_wheel() const {
    if (chunks_in_use_ == 0) return never;
    for (Time nanos = nanos_ + 1;; nanos = (nanos | 63) + 1) {
      const uint64_t ahead = occupied_[nanos % wheel_size / 64] >> nanos % 64;
      if (ahead) return nanos + std::countr_zero(ahead);
    }
  }

  Random random_;
  Time nanos_ = -1;  // so that tasks at time 0 are shuffled like any others
  Picos now_ = 0;
  std::vector<Task> due_;
  std::vector<Chunk> chunks_;
  std::vector<uint32_t> slots_;
  std::array<uint64_t, wheel_size / 64> occupied_{};
  std::priority_queue<Far> far_;
  uint32_t free_ = 0, chunks_in_use_ = 0;
};

}  // namespace plait::sim
