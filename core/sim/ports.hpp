// Every port of the fabric: its link, its queues, and what a switch does when they fill.
#pragma once

#include <bit>
#include <span>

#include "engine/prefetch.hpp"
#include "engine/random.hpp"
#include "sim/agenda.hpp"
#include "sim/frames.hpp"

namespace plait::sim {

struct QueueClass {
  uint8_t priority = 0;  // a higher one is served first
  uint32_t weight = 1;   // among equals
  bool lossless = false;
};

struct SwitchSettings {
  std::vector<QueueClass> classes;  // the data queues
  uint64_t shared_buffer = 0;       // of each switch; 0 if each queue has its own limit
  double alpha = 1;                 // the share of the free buffer that one queue may hold
  double ecn_probability = 1;       // at the upper threshold
  uint32_t pause_above = 0;         // 0 for the dynamic threshold
  uint32_t resume_margin = 0;
  uint16_t trimmed_size = 0;
  uint16_t pause_size = 64;
  bool trim_either = false;  // a coin decides between the arrival and the last in the queue
};

// One entry for each port.
struct PortArrays {
  std::span<const int32_t> owner, peer;
  std::span<const int64_t> delay;  // until the far end can act on the last bit
  std::span<const double> picos_per_byte;
  std::span<const uint32_t> queue_limit, control_limit, ecn_min, ecn_max, headroom;
};

struct alignas(64) Link {
  Picos busy_until = 0, delay = 0;
  double picos_per_byte = 0;
  uint64_t packets = 0, bytes = 0;
  Node owner = 0, far_node = 0;
  PortId peer = 0;
  uint8_t backlog = 0, paused = 0;  // a bit for each queue
  bool is_nic = false;              // it has no queues: the engine is asked when it is free
  bool has_carrier = true;
  bool wake_up_set = false;
  Action arrival = Action::reach_switch;

  Picos time_for(uint32_t size) const { return static_cast<Picos>(size * picos_per_byte + 0.5); }
};

struct PortCounters {
  uint64_t drops = 0, trims = 0, ecn_marks = 0, pauses = 0;
};

class Ports {
 public:
  Ports(const PortArrays& arrays, SwitchSettings settings, Node hosts, Node nodes, Agenda& agenda,
        Frames& frames, uint64_t seed);

  size_t size() const { return links_.size(); }
  Link& operator[](PortId port) { return links_[port]; }
  const PortCounters& counters(PortId port) const { return counters_[port]; }
  bool is_lossless(uint8_t index) const { return lossless_ >> index & 1; }
  uint64_t queued_bytes(PortId port) const;
  uint32_t deepest_queue(PortId port) const;
  // The bytes ahead of a packet that arrived now, the one being sent included.
  uint64_t load(PortId port) const;
  // (a, b) for each paused port b that holds packets which port a sent and is paused for.
  std::vector<std::pair<PortId, PortId>> blocked_by();

  void prefetch(PortId port) const {
    engine::prefetch(&links_[port]);
    engine::prefetch(&queues_[port * queue_count_], 2 * sizeof(Queue));
  }
  // The frame that the port will send next.
  void prefetch_head(PortId port) {
    const uint8_t backlog = links_[port].backlog;
    if (backlog) engine::prefetch(&frames_[queue(port, std::countr_zero(backlog)).head]);
  }

  // Sends, queues, trims or drops a frame that a switch has routed to this port.
  void offer(PortId port, FrameId id, Frame& frame);
  // Starts the frame on the wire, behind any that is there.
  void transmit(PortId port, FrameId id, Frame& frame) {
    Link& link = links_[port];
    // Data takes at least a nanosecond, or two packets of one link could tie and change places.
    const Picos least = frame.queue == control_queue ? 0 : picos_per_nano;
    const Picos sent =
        std::max(link.busy_until, agenda_.now()) + std::max(least, link.time_for(frame.size));
    link.busy_until = sent;
    ++link.packets;
    link.bytes += frame.size;
    frame.from = port;
    frame.node = link.far_node;
    agenda_.add(sent + link.delay, link.arrival, id);
  }
  void drop(PortId port, FrameId id);
  // Asks for a task when the wire is next free.
  void wake_when_free(PortId port) {
    Link& link = links_[port];
    if (std::exchange(link.wake_up_set, true)) return;
    agenda_.add(std::max(link.busy_until, agenda_.now()),
                link.is_nic ? Action::nic_free : Action::port_free, port);
  }
  void send_next(PortId port);
  void set_paused(PortId port, uint8_t queue, bool paused);

 private:
  struct alignas(32) Queue {
    FrameId head = none, tail = none;
    uint32_t bytes = 0, deepest = 0;
    uint32_t limit = 0, ecn_min = 0, ecn_max = 0;
    int32_t deficit = 0;
  };

  // PFC's account of one lossless class on one link, kept under the port that sends.
  struct Ingress {
    uint32_t bytes = 0;    // queued at the far end
    uint32_t spilled = 0;  // that arrived since the pause was sent
    bool pausing = false;
    int8_t pauses_in_force = 0;  // a count, since a pause and a resume may tie
  };

  Queue& queue(PortId port, uint8_t index) { return queues_[port * queue_count_ + index]; }
  Ingress& ingress(PortId sender, uint8_t index) { return ingress_[sender * queue_count_ + index]; }
  double free_share(Node node) const;
  bool fits(PortId port, const Frame& frame);
  bool trim(PortId port, FrameId id);
  bool admit_lossless(const Frame& frame);
  void release_lossless(const Frame& frame);
  void signal(PortId sender, uint8_t index, Action action);
  void enqueue(PortId port, FrameId id, Frame& frame);
  uint8_t choose_queue(PortId port, uint8_t ready);
  void mark(PortId port, const Queue& queue, Frame& frame);

  const SwitchSettings settings_;
  const size_t queue_count_;
  const Node hosts_;
  Agenda& agenda_;
  Frames& frames_;
  Random random_;
  uint8_t lossless_ = 0;
  std::vector<Link> links_;
  std::vector<Queue> queues_;
  std::vector<PortCounters> counters_;
  std::vector<uint64_t> buffered_;  // by node, with a shared buffer
  std::vector<Ingress> ingress_;    // with a lossless class
  std::vector<uint32_t> headroom_;
};

}  // namespace plait::sim
