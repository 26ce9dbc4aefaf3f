#include "udp/pump.hpp"

#include <algorithm>
#include <bit>

namespace plait::udp {
namespace {

// Feedback is read at least this often, in packets sent.
constexpr size_t packets_per_turn = 60;
constexpr unsigned max_timers_put_off = 32;

}  // namespace

Pump::Pump(Engine& engine, EngineClock& clock, Network network, Descriptor link_monitor,
           unsigned burst)
    : engine_(engine),
      clock_(clock),
      network_(std::move(network)),
      link_monitor_(std::move(link_monitor)),
      receiver_(engine, clock, network_, faults_),
      transmitter_(network_),
      burst_(std::clamp<unsigned>(burst, 1, Transmitter::max_packets)) {
  for (const Plane& plane : network_.planes) inputs_.push_back({plane.receiver.get(), POLLIN, 0});
  for (const Plane& plane : network_.planes) {
    if (plane.tunnel.get() >= 0) inputs_.push_back({plane.tunnel.get(), POLLIN, 0});
  }
  inputs_.push_back({link_monitor_.get(), POLLIN, 0});
}

bool Pump::receive() {
  const size_t planes = network_.planes.size(), sockets = inputs_.size() - 1;
  // With one socket, reading is as cheap as asking.
  const bool ask_first = sockets > 1;
  bool arrived = false, more = false;
  if (!ask_first || poll(inputs_.data(), inputs_.size(), 0) > 0) {
    for (size_t index = 0; index < sockets; ++index) {
      if (ask_first && !inputs_[index].revents) continue;
      const Receiver::Result result =
          receiver_.read(static_cast<Port>(index % planes), index >= planes);
      arrived |= result != Receiver::Result::nothing;
      more |= result == Receiver::Result::more;
    }
    if (ask_first && inputs_.back().revents) read_link_monitor();
  }

  // After a pause, the feedback that would cancel a timer may be waiting in the socket.
  if (more && ++timers_put_off_ < max_timers_put_off) return true;
  timers_put_off_ = 0;
  const Time now = clock_.now();
  receiver_.release_delayed(now);
  engine_.expire(now);
  return arrived;
}

void Pump::read_link_monitor() {
  while (recv(link_monitor_.get(), nullptr, 0, MSG_DONTWAIT | MSG_TRUNC) > 0) continue;
  engine_.report({.kind = EventKind::links_changed});
}

bool Pump::work() {
  if (!engine_.has_work()) return false;
  if (engine_.take_hurry()) send_control();
  engine_.work(clock_.now());
  return true;
}

bool Pump::send_control() {
  const PortSet ports = engine_.control_ports();
  for (PortSet left = ports; left; left &= left - 1) {
    const auto port = static_cast<Port>(std::countr_zero(left));
    send(port, engine_.pull_control(clock_.now(), port, packets_));
  }
  return ports != 0;
}

bool Pump::send_data() {
  size_t sent = 0;
  for (PortSet ports; (ports = data_ports()) && sent < packets_per_turn;) {
    // Take the ports in turn, starting after the last one that had something.
    const PortSet later = ports & ~first_ports(next_port_);
    const auto port = static_cast<Port>(std::countr_zero(later ? later : ports));
    const size_t count = engine_.pull_data(clock_.now(), port, std::span(packets_).first(burst_));
    if (count == 0) continue;
    send(port, count);
    sent += count;
    next_port_ = port + 1;
  }
  return sent > 0;
}

void Pump::send(Port port, size_t count) {
  if (pacer_.is_on()) pacer_.count(clock_now(), port, std::span(packets_).first(count));
  if (faults_.is_cut(port)) {
    network_.planes[port].counters.injected_drops += count;
  } else {
    transmitter_.send(std::span(packets_).first(count));
  }
}

}  // namespace plait::udp
