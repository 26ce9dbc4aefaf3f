#include "sim/agenda.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "engine/prefetch.hpp"

namespace plait::sim {

void Agenda::add_to_heap(Time nanos, Task task) { heap_.push({nanos, task}); }

// Returns the place of the chunk's first task.
uint32_t Agenda::new_chunk(uint64_t nanos, uint32_t previous_end) {
  occupied_[nanos % wheel_size / 64] |= uint64_t{1} << nanos % 64;
  ++chunks_in_use_;
  if (free_chunk_ == 0) {
    free_chunk_ = static_cast<uint32_t>(store_.size());
    store_.resize(store_.size() + chunk_size);
  }
  const uint32_t start = free_chunk_;
  free_chunk_ = std::exchange(store_[start].subject, previous_end);
  return start + 1;
}

bool Agenda::advance(Time limit) {
  const Time next = std::min(next_on_wheel(), heap_.empty() ? never : heap_.top().nanos);
  if (next > limit || next == never) return false;
  nanos_ = next;
  nano_began_ = next * picos_per_nano;

  for (Lane& lane : due_) lane.size = 0;
  const size_t slot = static_cast<uint64_t>(next) % wheel_size;
  occupied_[slot / 64] &= ~(uint64_t{1} << slot % 64);
  for (size_t lane = 0; lane < wheel_lanes; ++lane) {
    take_chain(std::exchange(slots_[slot][lane], 0), due_[lane]);
    const uint32_t next_end = std::max(slots_[(slot + 1) % wheel_size][lane], 1u);
    prefetch(&store_[(next_end - 1) & ~(chunk_size - 1)], 2 * cache_line);
  }
  for (; !heap_.empty() && heap_.top().nanos == next; heap_.pop()) {
    const Task task = heap_.top().task;
    Lane& lane = due_[std::min(static_cast<size_t>(task.action), wheel_lanes)];
    *lane.room_for(1) = task;
    ++lane.size;
  }
  // Ports that become free do not compete with each other.
  for (auto lane = static_cast<size_t>(Action::reach_switch); lane < due_.size(); ++lane) {
    shuffle(due_[lane]);
  }
  return true;
}

void Agenda::wait_until(Time nanos) {
  nanos_ = std::max(nanos_, nanos);
  now_ = std::max(now_, nanos_ * picos_per_nano);
}

inline Task* Agenda::Lane::room_for(size_t count) {
  if (size + count > storage.size()) storage.resize(2 * (size + count));
  return &storage[size];
}

inline void Agenda::take_chain(uint32_t end, Lane& lane) {
  for (; end != 0; --chunks_in_use_) {
    const uint32_t start = (end - 1) & ~(chunk_size - 1);
    // A copy of fixed size has no branches.
    std::memcpy(lane.room_for(chunk_size), &store_[start + 1], (chunk_size - 1) * sizeof(Task));
    lane.size += end - start - 1;
    end = std::exchange(store_[start].subject, free_chunk_);
    free_chunk_ = start;
  }
}

inline void Agenda::shuffle(Lane& lane) {
  Task* tasks = lane.storage.data();
  uint64_t dice = dice_;
  for (uint64_t left = lane.size; left > 1; --left) {
    dice = dice * 6364136223846793005 + 1442695040888963407;  // Knuth's 64-bit generator
    const auto last = std::bit_cast<uint64_t>(tasks[left - 1]);
    Task& other = tasks[(dice >> 32) * left >> 32];
    std::memmove(&tasks[left - 1], &other, sizeof other);
    std::memcpy(&other, &last, sizeof last);
  }
  dice_ = dice;
}

inline Time Agenda::next_on_wheel() const {
  if (chunks_in_use_ == 0) return never;
  for (auto nanos = static_cast<uint64_t>(nanos_);; nanos = (nanos | 63) + 1) {
    const uint64_t ahead = occupied_[nanos % wheel_size / 64] >> nanos % 64;
    if (ahead) return static_cast<Time>(nanos + std::countr_zero(ahead));
  }
}

}  // namespace plait::sim
