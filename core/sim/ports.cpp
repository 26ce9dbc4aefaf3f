#include "sim/ports.hpp"

#include <algorithm>
#include <stdexcept>

namespace plait::sim {
namespace {

constexpr int32_t quantum = 1024;  // bytes for each unit of weight, in one round

}  // namespace

Ports::Ports(const PortArrays& arrays, SwitchSettings settings, Node hosts, Node nodes,
             Agenda& agenda, Frames& frames, uint64_t seed)
    : settings_(std::move(settings)),
      queue_count_(settings_.classes.size() + 1),
      hosts_(hosts),
      agenda_(agenda),
      frames_(frames),
      random_(seed),
      links_(arrays.peer.size()),
      queues_(links_.size() * queue_count_),
      counters_(links_.size()),
      buffered_(settings_.shared_buffer ? nodes : 0) {
  if (queue_count_ < 2 || queue_count_ > 8) throw std::invalid_argument("1 to 7 classes, please");
  for (size_t index = 1; index < queue_count_; ++index) {
    lossless_ |= settings_.classes[index - 1].lossless << index;
  }
  if (lossless_) {
    ingress_.resize(queues_.size());
    headroom_.assign(arrays.headroom.begin(), arrays.headroom.end());
  }
  for (PortId port = 0; port < links_.size(); ++port) {
    Link& link = links_[port];
    link.delay = arrays.delay[port];
    link.picos_per_byte = arrays.picos_per_byte[port];
    link.owner = arrays.owner[port];
    link.peer = arrays.peer[port];
    link.far_node = arrays.owner[link.peer];
    if (link.far_node < hosts) link.arrival = Action::reach_host;
    queue(port, control_queue).limit = arrays.control_limit[port];
    for (uint8_t index = 1; index < queue_count_; ++index) {
      queue(port, index) = {.limit = arrays.queue_limit[port],
                            .ecn_min = arrays.ecn_min[port],
                            .ecn_max = arrays.ecn_max[port]};
    }
  }
}

void Ports::offer(PortId port, FrameId id, Frame& frame) {
  const Link& link = links_[port];
  if (!(link.backlog & ~link.paused) && link.busy_until <= agenda_.now() &&
      !(link.paused >> frame.queue & 1)) {
    return transmit(port, id, frame);
  }
  const bool admitted =
      is_lossless(frame.queue) ? admit_lossless(frame) : fits(port, frame) || trim(port, id);
  admitted ? enqueue(port, id, frame) : drop(port, id);
}

double Ports::free_share(Node node) const {
  return settings_.alpha *
         (settings_.shared_buffer - std::min(settings_.shared_buffer, buffered_[node]));
}

bool Ports::fits(PortId port, const Frame& frame) {
  const Queue& target = queue(port, frame.queue);
  const uint64_t bytes = uint64_t{target.bytes} + frame.size;
  if (!settings_.shared_buffer || frame.queue == control_queue) return bytes <= target.limit;
  // Dynamic thresholds (Choudhury and Hahne).
  return target.bytes < free_share(frame.node) &&
         buffered_[frame.node] + frame.size <= settings_.shared_buffer;
}

// True if what is left of the frame fits.
bool Ports::trim(PortId port, FrameId id) {
  Frame& frame = frames_[id];
  if (!frame.trimmable) return false;
  Queue& full = queue(port, frame.queue);
  if (settings_.trim_either && full.head != none && frames_[full.tail].trimmable &&
      frames_[full.tail].size >= frame.size && random_.next() & 1) {
    const uint32_t saved = frames_[full.tail].size - frame.size;
    frames_.swap_contents(id, full.tail);
    full.bytes -= saved;
    if (settings_.shared_buffer) buffered_[frame.node] -= saved;
  }
  ++counters_[port].trims;
  frame.size = std::min(frame.size, settings_.trimmed_size);
  frame.queue = control_queue;
  frame.trimmable = frame.ecn_capable = false;
  frame.trimmed = true;
  frame.trimmed_last_hop = links_[port].far_node < hosts_;
  return fits(port, frame);
}

// Returns false only if the headroom was too small for the link.
bool Ports::admit_lossless(const Frame& frame) {
  Ingress& account = ingress(frame.from, frame.queue);
  if (account.pausing) {
    if (account.spilled + frame.size > headroom_[frame.from]) return false;
    account.spilled += frame.size;
  }
  account.bytes += frame.size;
  const double threshold = settings_.pause_above ? settings_.pause_above : free_share(frame.node);
  if (!account.pausing && account.bytes > threshold) {
    account.pausing = true;
    account.spilled = 0;
    signal(frame.from, frame.queue, Action::pause);
  }
  return true;
}

void Ports::release_lossless(const Frame& frame) {
  Ingress& account = ingress(frame.from, frame.queue);
  account.bytes -= frame.size;
  if (!account.pausing) return;
  const double threshold = settings_.pause_above ? settings_.pause_above : free_share(frame.node);
  if (account.bytes == 0 || account.bytes + settings_.resume_margin <= threshold) {
    account.pausing = false;
    signal(frame.from, frame.queue, Action::resume);
  }
}

// A PFC frame waits for the packet that is being sent, and passes every queue.
void Ports::signal(PortId sender, uint8_t index, Action action) {
  const Link& back = links_[links_[sender].peer];
  const Picos start = std::max(agenda_.now(), back.busy_until);
  agenda_.add(start + back.time_for(settings_.pause_size) + back.delay, action, sender, index);
}

void Ports::set_paused(PortId port, uint8_t index, bool paused) {
  Link& link = links_[port];
  counters_[port].pauses += paused;
  const bool in_force = (ingress(port, index).pauses_in_force += paused ? 1 : -1) > 0;
  link.paused = (link.paused & ~(1 << index)) | in_force << index;
  if (!in_force) wake_when_free(port);
}

inline void Ports::enqueue(PortId port, FrameId id, Frame& frame) {
  Queue& target = queue(port, frame.queue);
  frame.next = none;
  (target.head == none ? target.head : frames_[target.tail].next) = id;
  target.tail = id;
  target.bytes += frame.size;
  target.deepest = std::max(target.deepest, target.bytes);
  if (settings_.shared_buffer) buffered_[frame.node] += frame.size;
  Link& link = links_[port];
  link.backlog |= 1 << frame.queue;
  if (link.backlog & ~link.paused) wake_when_free(port);
}

void Ports::send_next(PortId port) {
  Link& link = links_[port];
  const uint8_t ready = link.backlog & ~link.paused;
  if (!ready) return;
  if (link.busy_until > agenda_.now()) return wake_when_free(port);  // a tie took the wire
  const uint8_t index = choose_queue(port, ready);
  Queue& source = queue(port, index);
  const FrameId id = source.head;
  Frame& frame = frames_[id];
  source.head = frame.next;
  source.bytes -= frame.size;
  if (source.head == none) {
    link.backlog &= ~(1 << index);
    source.deficit = std::min(source.deficit, 0);
  }
  if (settings_.shared_buffer) buffered_[frame.node] -= frame.size;
  if (is_lossless(index)) release_lossless(frame);
  if (frame.ecn_capable && source.bytes > source.ecn_min) mark(port, source, frame);
  transmit(port, id, frame);
  if (link.backlog & ~link.paused) wake_when_free(port);
}

// Strict priority, and deficit round robin among equals.
uint8_t Ports::choose_queue(PortId port, uint8_t ready) {
  const unsigned rivals = ready & 1 << control_queue ? 0 : ready & (ready - 1);
  if (!rivals) return std::countr_zero(ready);
  const auto class_of = [&](int index) -> const QueueClass& {
    return settings_.classes[index - 1];
  };
  const auto rank = [&](uint8_t index) {
    return std::pair(class_of(index).priority, queue(port, index).deficit);
  };
  while (true) {
    uint8_t best = std::countr_zero(ready);
    for (uint8_t index = best + 1; index < queue_count_; ++index) {
      if (ready >> index & 1 && rank(index) > rank(best)) best = index;
    }
    if (Queue& chosen = queue(port, best); chosen.deficit > 0) {
      chosen.deficit -= frames_[chosen.head].size;
      return best;
    }
    for (uint8_t index = 1; index < queue_count_; ++index) {
      if (ready >> index & 1 && class_of(index).priority == class_of(best).priority) {
        queue(port, index).deficit += quantum * class_of(index).weight;
      }
    }
  }
}

// At dequeue, by what is left behind the packet.
void Ports::mark(PortId port, const Queue& source, Frame& frame) {
  if (source.bytes <= source.ecn_max) {
    const double fill = double(source.bytes - source.ecn_min) / (source.ecn_max - source.ecn_min);
    if (!random_.chance(fill * settings_.ecn_probability)) return;
  }
  counters_[port].ecn_marks += !frame.congested;
  frame.congested = true;
}

void Ports::drop(PortId port, FrameId id) {
  ++counters_[port].drops;
  frames_.release(id);
}

uint64_t Ports::queued_bytes(PortId port) const {
  uint64_t bytes = 0;
  for (size_t i = 0; i < queue_count_; ++i) bytes += queues_[port * queue_count_ + i].bytes;
  return bytes;
}

uint32_t Ports::deepest_queue(PortId port) const {
  const auto own = std::span(queues_).subspan(port * queue_count_, queue_count_);
  return std::ranges::max(own, {}, &Queue::deepest).deepest;
}

uint64_t Ports::load(PortId port) const {
  const Link& link = links_[port];
  const Picos busy_for = std::max<Picos>(0, link.busy_until - agenda_.now());
  return (link.backlog ? queued_bytes(port) : 0) +
         static_cast<uint64_t>(busy_for / link.picos_per_byte);
}

std::vector<std::pair<PortId, PortId>> Ports::blocked_by() {
  std::vector<std::pair<PortId, PortId>> edges;
  for (PortId port = 0; port < links_.size(); ++port) {
    for (uint8_t left = links_[port].paused; left; left &= left - 1) {
      const uint8_t index = std::countr_zero(left);
      for (FrameId id = queue(port, index).head; id != none; id = frames_[id].next) {
        const PortId sender = frames_[id].from;
        if (links_[sender].paused >> index & 1) edges.emplace_back(sender, port);
      }
    }
  }
  std::ranges::sort(edges);
  edges.erase(std::ranges::unique(edges).begin(), edges.end());
  return edges;
}

}  // namespace plait::sim
