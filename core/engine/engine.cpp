#include "engine/engine.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <utility>

namespace plait::engine {
namespace {

// Feedback is best effort, and a peer must not be able to make us queue it without bound.
constexpr uint32_t max_queued_control = 8192;

}  // namespace

Engine::Engine(Format format, Port ports, uint64_t seed)
    : random_(seed), ports_(ports), format_(format) {
  if (ports == 0 || ports > max_ports) throw std::invalid_argument("unsupported number of ports");
  ports_up_ = first_ports(ports);
}

Connection& Engine::add(std::unique_ptr<Connection> connection) {
  if (find(connection->qp())) throw std::invalid_argument("queue pair number in use");
  return connections_.add(std::move(connection));
}

bool Engine::deliver(Time now, const Packet& packet) {
  Connection* connection = find(packet.qp());
  if (!connection) {
    ++drops_.stale;
  } else if (connection->node() != packet.envelope.node) {
    ++drops_.foreign;
  } else {
    connection->receive(now, packet);
  }
  return connection;
}

void Engine::report_probe_answer(Time now, Node node, uint16_t id) {
  if (unanswered_probes_ == 0) {  // or a peer could queue events without bound
    ++drops_.stale;
    return;
  }
  --unanswered_probes_;
  report({.kind = EventKind::path_answered,
          .qp = node,
          .value = id,
          .id = static_cast<uint64_t>(now)});
}

void Engine::post(Time now, uint32_t qp, const WorkRequest& request) {
  if (Connection* connection = find(qp)) return connection->post(now, request);
  report({.kind = EventKind::completed, .status = Status::closed, .qp = qp, .id = request.id});
}

void Engine::disconnect(uint32_t qp) {
  Connection* connection = find(qp);
  if (!connection) return;
  connection->fail(Status::closed);
  for (PortSet left = connection->queued_on_; left; left &= left - 1) {
    ports_[std::countr_zero(left)].senders.remove(connection);
  }
  next_sender_ = nullptr;
  connections_.remove(qp);
  drop_stale_timers();
}

void Engine::disconnect_all() {
  while (staff_ && !staff_->by_id.empty()) dismiss(staff_->by_id.begin()->first);
  std::vector<uint32_t> qps;
  for_each_connection([&](Connection& connection) { qps.push_back(connection.qp()); });
  for (const uint32_t qp : qps) disconnect(qp);
}

void Engine::set_port(Time now, Port port, bool up) {
  if (port >= port_count()) throw std::out_of_range("no such port");
  if (up == bool(ports_up_ & port_bit(port))) return;
  ports_up_ ^= port_bit(port);
  for_each_connection([&](Connection& connection) { connection.port_changed(now, port, up); });
  announce_ports();
}

bool Engine::send_control(const Packet& packet, Time queued_at) {
  const Port port = packet.envelope.port;
  Ring<Control>& queue = ports_[port].control;
  if (!(ports_up_ & port_bit(port)) || queue.size() >= max_queued_control) return false;
  queue.push_back({packet, queued_at});
  control_ports_ |= port_bit(port);
  return true;
}

size_t Engine::pull_control(Time now, Port port, std::span<Packet> out) {
  Ring<Control>& queue = ports_[port].control;
  size_t count = 0;
  for (; count < out.size() && !queue.empty(); queue.pop_front()) {
    const Control& control = queue.front();
    out[count] = control.packet;
    count += control.queued_at == never || finish_control(out[count], now - control.queued_at);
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

// A timer that is brought forward leaves its old entry in the heap, to be passed over.
bool Engine::is_stale(const Timer& timer) const {
  const Connection* connection = find(timer.qp);
  return !connection || connection->timer_ != timer.time;
}

void Engine::move_timer(Connection& connection, Time time) {
  connection.timer_ = time;
  if (timers_.size() > 2 * connections_.size() + 4) {
    timers_.clear();
    for_each_connection([&](const Connection& other) {
      if (other.timer_ != never) timers_.push_back({other.timer_, other.qp()});
    });
    std::make_heap(timers_.begin(), timers_.end());
  } else {
    timers_.push_back({time, connection.qp()});
    std::push_heap(timers_.begin(), timers_.end());
  }
  deadline_ = timers_.front().time;
}

void Engine::expire(Time now) {
  if (work_deadline_ <= now) work_deadline_ = long_ago;
  while (deadline_ <= now) {
    Connection& connection = *find(timers_.front().qp);  // the first entry is never stale
    pop_timer();
    connection.timer_ = never;
    drop_stale_timers();
    connection.expire(now);
  }
}

void Engine::pop_timer() {
  std::pop_heap(timers_.begin(), timers_.end());
  timers_.pop_back();
  deadline_ = timers_.empty() ? never : timers_.front().time;
}

// So that an idle engine has no deadline.
void Engine::drop_stale_timers() {
  while (!timers_.empty() && is_stale(timers_.front())) pop_timer();
}

// Workers.

void Engine::hire(uint64_t id, std::unique_ptr<Worker> worker) {
  if (!staff_) staff_ = std::make_unique<Staff>();
  Employee& employee = staff_->by_id[id] = {std::move(worker), never};
  for (const uint32_t qp : employee.worker->qps()) staff_->by_qp[qp] = &employee;
}

Worker* Engine::rouse(uint64_t id) {
  if (!staff_ || !staff_->by_id.contains(id)) return nullptr;
  Employee& employee = staff_->by_id[id];
  work_deadline_ = employee.due = long_ago;
  return employee.worker.get();
}

void Engine::dismiss(uint64_t id) {
  Worker* worker = rouse(id);
  if (!worker) return;
  worker->stop();
  std::erase_if(staff_->by_qp,
                [&](const auto& entry) { return entry.second->worker.get() == worker; });
  staff_->by_id.erase(id);
}

bool Engine::divert(const Event& event) {
  const auto found = staff_->by_qp.find(event.qp);
  if (found == staff_->by_qp.end()) return false;
  work_deadline_ = found->second->due = long_ago;
  return found->second->worker->take(event);
}

// Not inlined: the simulator's flattened loop would take in the whole executor.
[[gnu::noinline]] void Engine::work(Time now) {
  Time next = never;
  for (auto& [id, employee] : staff_->by_id) {
    if (employee.due <= now) employee.due = employee.worker->work(now);
    next = std::min(next, employee.due);
  }
  work_deadline_ = next <= now ? long_ago : next;
}

}  // namespace plait::engine
