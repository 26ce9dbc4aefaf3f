// The sending end of a lane. It mirrors the receiver's ring, so that a message can be sent again:
// a copied one until its room is given back, and a lent one until it has passed its check.
#pragma once

#include "engine/executor/messages.hpp"
#include "engine/ring.hpp"

namespace plait::engine::executor {

// Names whoever has lent the source of a message.
struct Lender {
  uint32_t lane;
  uint64_t item;
};

class Outbox {
 public:
  struct Sent {
    Payload payload;
    uint64_t position = 0;  // bytes that were sent before it
    Lender lender{};
    uint8_t writes = 0;  // of a lent payload, that the engine has yet to finish
    uint8_t repeats = 0;
    bool on_loan = false, unchecked = false;
  };

  // With no extent it keeps no bytes.
  Outbox(uint32_t capacity, uint32_t extent) : capacity_(capacity), extent_(extent) {}

  bool has_room(uint32_t size) const {
    return sent_ - given_back_ + Geometry::footprint(size) <= capacity_;
  }
  uint32_t next_number() const { return oldest_ + messages_.size(); }
  Sent& add(Payload payload, const Footer& footer);
  Sent* find(uint32_t number) {
    return number - oldest_ < messages_.size() ? &messages_[number - oldest_] : nullptr;
  }
  uint32_t oldest() const { return oldest_; }
  uint32_t offset_of(const Sent& sent) const {
    return static_cast<uint32_t>(sent.position % capacity_);
  }
  uint8_t* footer_of(const Sent& sent) {
    return mirror_ ? &mirror_[offset_of(sent) + sent.payload.size] : nullptr;
  }

  // The oldest loan that awaits its receipt.
  Sent* next_unchecked();
  // False if that is more than was sent.
  bool take_back(uint64_t room);

 private:
  uint32_t capacity_, extent_;
  uint64_t sent_ = 0, given_back_ = 0;
  uint32_t oldest_ = 0, checked_ = 0;  // numbers. Before the second, no loan awaits its receipt
  std::unique_ptr<uint8_t[]> mirror_;  // made on first use
  Ring<Sent> messages_;
};

}  // namespace plait::engine::executor
