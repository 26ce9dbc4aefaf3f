#pragma once

#include <array>
#include <memory>
#include <utility>

#include "engine/connection.hpp"

namespace plait::engine {

// Owns connections and finds them by queue pair number, in one cache miss or none: it is an open
// hash table whose first few slots are part of the object.
class ConnectionTable {
 public:
  ConnectionTable() = default;
  ConnectionTable(const ConnectionTable&) = delete;

  size_t size() const { return size_; }
  Connection* find(uint32_t qp) const { return slots_[place_of(qp)].connection.get(); }

  // The number must not be in use.
  Connection& add(std::unique_ptr<Connection> connection) {
    if (2 * ++size_ > mask_ + 1) grow();
    Slot& slot = slots_[place_of(connection->qp())];
    slot = {connection->qp(), std::move(connection)};
    return *slot.connection;
  }

  void remove(uint32_t qp) {
    slots_[place_of(qp)] = {};
    --size_;
    // Whatever had probed past the gap must be findable still.
    for (uint32_t at = (place_of(qp) + 1) & mask_; slots_[at].connection; at = (at + 1) & mask_) {
      Slot moved = std::exchange(slots_[at], {});
      slots_[place_of(moved.qp)] = std::move(moved);
    }
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (uint32_t at = 0; at <= mask_; ++at) {
      if (slots_[at].connection) visit(*slots_[at].connection);
    }
  }

 private:
  struct Slot {
    uint32_t qp = 0;
    std::unique_ptr<Connection> connection;
  };

  uint32_t home_of(uint32_t qp) const { return (qp * uint64_t{0x9E3779B97F4A7C15} >> 32) & mask_; }

  // The number's slot, or the free one where it would go.
  uint32_t place_of(uint32_t qp) const {
    uint32_t at = home_of(qp);
    while (slots_[at].qp != qp && slots_[at].connection) at = (at + 1) & mask_;
    return at;
  }

  void grow() {
    const std::span old(slots_, mask_ + 1);
    const auto kept = std::exchange(large_, std::make_unique<Slot[]>(2 * old.size()));
    slots_ = large_.get();
    mask_ = 2 * mask_ + 1;
    for (Slot& slot : old) {
      if (slot.connection) slots_[place_of(slot.qp)] = std::move(slot);
    }
  }

  std::array<Slot, 4> small_;
  Slot* slots_ = small_.data();
  uint32_t mask_ = 3, size_ = 0;
  std::unique_ptr<Slot[]> large_;
};

}  // namespace plait::engine
