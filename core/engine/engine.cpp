#include "engine/engine.hpp"

#include <bit>
#include <stdexcept>
#include <utility>

namespace plait::engine {
namespace {

// Feedback is best effort, and a peer must not be able to make us queue it without bound.
constexpr uint32_t max_queued_control = 8192;

}  // namespace

Engine::Engine(Port ports, uint64_t seed) : random_(seed), ports_(ports) {
  if (ports == 0 || ports > max_ports) throw std::invalid_argument("unsupported number of ports");
  ports_up_ = first_ports(ports);
}

Connection& Engine::add(std::unique_ptr<Connection> connection) {
  const auto [place, added] = connections_.try_emplace(connection->qp(), std::move(connection));
  if (!added) throw std::invalid_argument("queue pair number in use");
  return *place->second;
}

Connection* Engine::find_slowly(uint32_t qp) {
  const auto found = connections_.find(qp);
  if (found == connections_.end()) return nullptr;
  recent_qps_[qp % recent_count] = qp;
  return recent_[qp % recent_count] = found->second.get();
}

void Engine::deliver(Time now, const Packet& packet) {
  Connection* connection = find(packet.header.bth.qp);
  if (!connection) {
    ++drops_.stale;
  } else if (connection->node() != packet.envelope.node) {
    ++drops_.foreign;
  } else {
    connection->receive(now, packet);
  }
}

void Engine::disconnect(uint32_t qp) {
  Connection* connection = find(qp);
  if (!connection) return;
  connection->fail(Status::closed);
  take_timer(*connection);
  for (PortSet left = connection->queued_on_; left; left &= left - 1) {
    Ring<Connection*>& senders = ports_[std::countr_zero(left)].senders;
    for (uint32_t turns = senders.size(); turns > 0; --turns) {
      Connection* sender = senders.front();
      senders.pop_front();
      if (sender != connection) senders.push_back(sender);
    }
  }
  recent_[qp % recent_count] = next_sender_ = nullptr;
  connections_.erase(qp);
}

void Engine::disconnect_all() {
  while (!connections_.empty()) disconnect(connections_.begin()->first);
}

void Engine::set_port(Time now, Port port, bool up) {
  if (port >= port_count()) throw std::out_of_range("no such port");
  if (up == bool(ports_up_ & port_bit(port))) return;
  ports_up_ ^= port_bit(port);
  for_each_connection([&](Connection& connection) { connection.port_changed(now, port, up); });
  announce_ports();
}

void Engine::send_control(const Packet& packet, Time timed_from) {
  const Port port = packet.envelope.port;
  Ring<Control>& queue = ports_[port].control;
  if (!(ports_up_ & port_bit(port)) || queue.size() >= max_queued_control) return;
  queue.push_back({packet, timed_from});
  control_ports_ |= port_bit(port);
}

size_t Engine::pull_control(Time now, Port port, std::span<Packet> out) {
  Ring<Control>& queue = ports_[port].control;
  size_t count = 0;
  for (; count < out.size() && !queue.empty(); ++count, queue.pop_front()) {
    const Control& control = queue.front();
    out[count] = control.packet;
    if (control.timed_from != never) add_service_time(out[count], now - control.timed_from);
  }
  if (queue.empty()) control_ports_ &= ~port_bit(port);
  return count;
}

void Engine::schedule(Connection& connection, PortSet ports) {
  ports &= ~connection.queued_on_;
  connection.queued_on_ |= ports;
  data_ports_ |= ports;
  for (; ports; ports &= ports - 1) ports_[std::countr_zero(ports)].senders.push_back(&connection);
}

size_t Engine::pull_data(Time now, Port port, std::span<Packet> out, uint8_t paused) {
  Ring<Connection*>& senders = ports_[port].senders;
  for (uint32_t turns = senders.size(); turns > 0; --turns) {
    Connection* sender = senders.front();
    const bool held = paused >> sender->priority() & 1;
    const size_t count = held ? 0 : sender->transmit(now, port, out);
    senders.pop_front();
    if (count > 0 || held) {
      senders.push_back(sender);
      if (held) continue;
      next_sender_ = senders.front();
      return count;
    } else {
      sender->queued_on_ &= ~port_bit(port);
    }
  }
  if (senders.empty()) data_ports_ &= ~port_bit(port);
  return 0;
}

Engine::Timers::node_type Engine::take_timer(Connection& connection) {
  if (std::exchange(connection.timer_, never) == never) return std::move(spare_timer_);
  Timers::node_type timer = timers_.extract(connection.timer_entry_);
  deadline_ = timers_.empty() ? never : timers_.begin()->first;
  return timer;
}

void Engine::move_timer(Connection& connection, Time time) {
  if (Timers::node_type timer = take_timer(connection)) {
    timer.key() = time;
    timer.mapped() = &connection;
    connection.timer_entry_ = timers_.insert(std::move(timer));
  } else {
    connection.timer_entry_ = timers_.emplace(time, &connection);
  }
  connection.timer_ = time;
  deadline_ = std::min(deadline_, time);
}

void Engine::expire(Time now) {
  while (deadline() <= now) {
    Connection& connection = *timers_.begin()->second;
    spare_timer_ = take_timer(connection);
    connection.expire(now);
  }
}

}  // namespace plait::engine
