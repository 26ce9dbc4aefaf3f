// The part of Nics that only full mode uses: hosts that a program drives, as it would real ones.
#include <stdexcept>

#include "sim/nics.hpp"

namespace plait::sim {

void Nics::claim(Node host) {
  if (!is_full() || host >= size()) throw std::invalid_argument("no such host in full mode");
  if (!guests_.try_emplace(host).second) throw std::invalid_argument("the host has a driver");
  engine(host);
}

void Nics::release(Node host) {
  reset(host);
  guests_.erase(host);
}

void Nics::crash(Node host) {
  engine(host).disconnect_all();
  std::vector<Event> reports = std::move(engine(host).events());
  reset(host);
  engine(host).events() = std::move(reports);
  serve(host);
}

void Nics::reset(Node host) {
  for (const FrameId id : std::exchange(guests_.at(host).held, {})) frames_.release(id);
  Nic& nic = nics_[host];
  nic.engine.reset();
  nic.timer = never;
  nic.paused = false;
}

std::pair<uint64_t, uint64_t> Nics::packets(Node host, Port plane) const {
  if (plane >= settings_.planes) throw std::out_of_range("no such port");
  return {ports_[nics_[host].first_port + plane].packets, guests_.at(host).received[plane]};
}

// Returns whether it has taken the frame.
bool Nics::intercept(FrameId id) {
  if (recording_.recorder) record(id);
  const Frame& frame = frames_[id];
  const auto found = guests_.find(frame.node);
  if (found == guests_.end()) return false;
  Guest& guest = found->second;
  ++guest.received[frame.packet.envelope.port];
  if (guest.tap) {
    const Tap tap = guest.tap;  // it may replace itself
    tap(frame.packet.envelope, datagram(id));
    frames_.release(id);
    return true;
  }
  for (Mishap& mishap : guest.mishaps) {
    if (mishap.strikes(now(), frame.packet.envelope) && suffer(mishap, id)) return true;
  }
  return hold(id);
}

// Returns whether it has taken the frame.
bool Nics::suffer(Mishap& mishap, FrameId id) {
  switch (mishap.kind) {
    case Mishap::Kind::lose:
      frames_.release(id);
      return true;
    case Mishap::Kind::delay:
      deliver_later(id, mishap.pick_delay());
      return true;
    case Mishap::Kind::duplicate: {
      const FrameId copy = frames_.allocate();
      frames_[copy] = frames_[id];
      std::vector<uint8_t>& bytes = frames_.bytes(copy);  // first, as it may move the others
      bytes = frames_.bytes(id);
      deliver_later(copy, mishap.pick_delay());
      break;
    }
    case Mishap::Kind::corrupt:
      mishap.corrupt(frames_.bytes(id));
  }
  return false;
}

bool Nics::hold(FrameId id) {
  const Node host = frames_[id].node;
  if (nics_[host].paused) guests_.at(host).held.push_back(id);
  return nics_[host].paused;
}

void Nics::inject(Node host, Time delay, const Envelope& envelope, wire::Bytes bytes) {
  if (delay < 0 || envelope.port >= settings_.planes) {
    throw std::invalid_argument("a negative delay, or no such port");
  }
  const FrameId id = frames_.allocate();
  Frame& frame = frames_[id];
  frame.node = frame.destination = host;
  frame.trimmed = false;  // its bytes are cut already
  frame.packet.envelope = envelope;
  frame.packet.envelope.format = engine(host).format();
  frames_.bytes(id).assign(bytes.begin(), bytes.end());
  deliver_later(id, delay);
}

void Nics::deliver_later(FrameId id, Time delay) {
  agenda_.add(agenda_.now() + delay * picos_per_nano, Action::injected, id);
}

void Nics::on_injected(FrameId id) {
  if (!hold(id)) deliver(id);
}

void Nics::pause(Node host, Time duration) {
  Nic& nic = nics_[host];
  nic.paused = true;
  nic.timer = now() + std::max<Time>(duration, 1);
  agenda_.add(nic.timer * picos_per_nano, Action::timer, host);
}

// A host that wakes reads all that is waiting before it looks at its timers or sends.
void Nics::resume(Node host) {
  for (const FrameId id : std::exchange(guests_.at(host).held, {})) deliver(id);
  nics_[host].paused = false;
}

// What the socket driver does: several packets on one path, back to back.
void Nics::fill_burst(Node host, Nic& nic, Port plane) {
  const PortId port = nic.first_port + plane;
  Engine& engine = *nic.engine;
  burst_.resize(settings_.burst);
  size_t count = engine.pull_control(now(), plane, burst_);
  const bool urgent = count > 0;
  if (!urgent) count = engine.pull_data(now(), plane, burst_, ports_[port].paused >> 1);
  if (count == 0) return;
  if (!urgent) nic.next_plane = plane + 1;
  for (const Packet& packet : std::span(burst_).first(count)) {
    const FrameId id = frames_.allocate();
    frames_[id].packet = packet;
    launch(host, port, id, urgent);
  }
  if ((engine.control_ports() | engine.data_ports()) & port_bit(plane)) ports_.wake_when_free(port);
}

}  // namespace plait::sim
