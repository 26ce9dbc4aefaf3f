// Packets on their way through the fabric.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "engine/types.hpp"

namespace plait::sim {

using namespace engine;

using FrameId = uint32_t;
using PortId = uint32_t;
constexpr uint32_t none = UINT32_MAX;
constexpr uint8_t control_queue = 0;  // data of priority p uses queue p + 1

// Switches touch only the first 32 bytes.
struct alignas(64) Frame {
  FrameId next;  // in a queue or the free list; on arrival at a switch, the port it was routed to
  PortId from;   // the port that sent it last
  Node node;     // where it is, or is going next
  PortId exit;   // the last switch's port on this leg
  int32_t edge;  // that switch's number as an edge
  uint32_t selector;  // the header's hash, or what is left of a source route
  Node destination;
  uint16_t size;  // on the wire
  uint8_t queue;
  bool trimmable : 1;
  bool ecn_capable : 1;
  bool congested : 1;
  bool trimmed : 1;
  bool trimmed_last_hop : 1;
  Packet packet;  // its envelope names the source
};

// Frames never move, and the most recently freed is reused first, while it is still in the cache.
class Frames {
 public:
  Frame& operator[](FrameId id) { return blocks_[id >> block_bits][id % block_size]; }

  FrameId allocate() {
    if (free_ != none) return std::exchange(free_, (*this)[free_].next);
    if (count_ % block_size == 0) blocks_.push_back(std::make_unique<Frame[]>(block_size));
    return count_++;
  }

  void release(FrameId id) { (*this)[id].next = std::exchange(free_, id); }

  size_t count_in_use() {
    size_t count = count_;
    for (FrameId id = free_; id != none; id = (*this)[id].next) --count;
    return count;
  }

  // The frame's UDP payload, in full mode.
  std::vector<uint8_t>& bytes(FrameId id) {
    if (bytes_.size() < count_) bytes_.resize(count_);
    return bytes_[id];
  }

  // Each frame takes the other's contents, and keeps its own place in any queue.
  void swap_contents(FrameId a, FrameId b) {
    std::swap((*this)[a], (*this)[b]);
    std::swap((*this)[a].next, (*this)[b].next);
    if (!bytes_.empty()) bytes(a).swap(bytes(b));
  }

 private:
  static constexpr unsigned block_bits = 10, block_size = 1 << block_bits;

  std::vector<std::unique_ptr<Frame[]>> blocks_;
  std::vector<std::vector<uint8_t>> bytes_;
  FrameId free_ = none, count_ = 0;
};

}  // namespace plait::sim
