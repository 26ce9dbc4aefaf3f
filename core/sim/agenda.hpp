// The event queue: a wheel with one slot for each nanosecond, and a heap for the far future.
//
// Events of one nanosecond are ties, and run in an order drawn from the seed, so that no sender is
// favoured and nothing needs sorting. Each keeps its exact time for the arithmetic that follows.
#pragma once

#include <array>
#include <bit>
#include <queue>
#include <vector>

#include "engine/prefetch.hpp"
#include "engine/random.hpp"
#include "engine/types.hpp"

namespace plait::sim {

using namespace engine;

using Picos = int64_t;
constexpr Picos picos_per_nano = 1000;

enum class Action : uint8_t {
  port_free,
  nic_free,
  reach_switch,
  reach_host,
  pause,
  resume,
  timer,
  start_flow,
  injected
};

// Tasks of the four common actions run in lanes of their own, where branches are predictable.
enum class Lane : uint8_t { port_free, nic_free, reach_switch, reach_host, rare };

struct alignas(8) Task {
  uint32_t subject;  // a frame, port, host or flow
  uint16_t picos;    // within its nanosecond
  Action action;
  uint8_t queue;  // to pause or resume
};

struct Batch {
  static constexpr size_t capacity = 16;

  const Task* begin() const { return tasks; }
  const Task* end() const { return tasks + size; }

  Task tasks[capacity];
  size_t size = 0;
};

class Agenda {
 public:
  explicit Agenda(uint64_t seed) : random_(seed), chunks_(1), slots_(wheel_size) {}

  Time nanos() const { return nanos_; }
  Picos now() const { return now_; }

  void add(Picos time, Action action, uint32_t subject, uint8_t queue = 0) {
    const auto nanos = static_cast<Time>(static_cast<uint64_t>(time) / picos_per_nano);
    const Task task{subject, static_cast<uint16_t>(time - nanos * picos_per_nano), action, queue};
    if (nanos <= nanos_) return make_due(task);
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
    if (any_due()) return true;
    const Time next = std::min(next_on_wheel(nanos_), far_.empty() ? never : far_.top().nanos);
    if (next > limit || next == never) return false;
    nanos_ = next;
    take_slot(next % wheel_size);
    for (; !far_.empty() && far_.top().nanos == next; far_.pop()) make_due(far_.top().task);
    // Ports that become free do not compete with each other.
    for (const Lane lane : {Lane::reach_switch, Lane::reach_host, Lane::rare}) {
      std::vector<Task>& due = due_[static_cast<size_t>(lane)];
      for (auto left = static_cast<uint32_t>(due.size()); left > 1; --left) {
        std::swap(due[left - 1], due[random_.below(left)]);
      }
    }
    return true;
  }

  // Lets time pass, once `advance(nanos)` has found nothing more.
  void wait_until(Time nanos) {
    nanos_ = std::max(nanos_, nanos);
    now_ = std::max(now_, nanos_ * picos_per_nano);
  }

  // Takes some of this nanosecond's tasks from one lane. Performing them may add more.
  void take(Lane lane, Batch& batch) {
    std::vector<Task>& due = due_[static_cast<size_t>(lane)];
    batch.size = std::min(due.size(), Batch::capacity);
    for (size_t i = 0; i < batch.size; ++i) batch.tasks[i] = due[due.size() - 1 - i];
    due.resize(due.size() - batch.size);
    due_count_ -= batch.size;
  }

  // Shows some of the tasks that come after this nanosecond's, so that they can be fetched early.
  template <class Visit>
  void preview(Visit visit) const {
    const Time next = next_on_wheel(nanos_);
    if (next == never) return;
    const Chunk* chunk = &chunks_[slots_[next % wheel_size]];
    for (int chunks = 0; chunks < 3 && chunk->count; ++chunks, chunk = &chunks_[chunk->next]) {
      for (uint32_t i = 0; i < chunk->count; ++i) visit(chunk->tasks[i]);
    }
    prefetch_object(&chunks_[slots_[next_on_wheel(next) % wheel_size]]);
  }

  bool any_due() const { return due_count_ > 0; }
  // Sets the clock to the task's exact time, and returns its subject.
  uint32_t begin(Task task) {
    now_ = nanos_ * picos_per_nano + task.picos;
    return task.subject;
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

  void make_due(Task task) {
    due_[std::min(static_cast<size_t>(task.action), due_.size() - 1)].push_back(task);
    ++due_count_;
  }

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
      prefetch_object(&chunks_[chunk.next]);
      for (uint32_t i = 0; i < chunk.count; ++i) make_due(chunk.tasks[i]);
      const uint32_t next = chunk.next;
      chunk.next = free_;
      free_ = head;
      head = next;
    }
  }

  Time next_on_wheel(Time after) const {
    if (chunks_in_use_ == 0) return never;
    for (Time nanos = after + 1;; nanos = (nanos | 63) + 1) {
      const uint64_t ahead = occupied_[nanos % wheel_size / 64] >> nanos % 64;
      if (ahead) return nanos + std::countr_zero(ahead);
    }
  }

  Random random_;
  Time nanos_ = -1;  // so that tasks at time 0 are shuffled like any others
  Picos now_ = 0;
  std::array<std::vector<Task>, static_cast<size_t>(Lane::rare) + 1> due_;
  size_t due_count_ = 0;
  std::vector<Chunk> chunks_;
  std::vector<uint32_t> slots_;
  std::array<uint64_t, wheel_size / 64> occupied_{};
  std::priority_queue<Far> far_;
  uint32_t free_ = 0, chunks_in_use_ = 0;
};

}  // namespace plait::sim
