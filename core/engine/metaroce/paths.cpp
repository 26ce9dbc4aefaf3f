#include "engine/metaroce/paths.hpp"

#include <bit>

namespace plait::engine::metaroce {
namespace {

constexpr uint8_t max_doublings = 20;
// With no other plane to vouch for the peer, silence may be a pause, so it must last longer.
constexpr unsigned unwitnessed_patience = 8;

}  // namespace

Paths::Paths(QueuePair& qp, const ConnectionSetup& setup)
    : rtt(std::ranges::max(setup.plane_rtts)),
      qp_(qp),
      planes_(setup.plane_rtts.size()),
      peer_flows_(setup.peer_flows) {
  for (Port port = 0; port < plane_count(); ++port) {
    planes_[port].rtt = setup.plane_rtts[port];
    if (planes_[port].rtt == 0) silent_ |= port_bit(port);
  }
  refresh();
}

Flow& Paths::open(FlowId id) {
  // Drawn at first use, so that connections that only receive do not upset the spread.
  if (flows_.empty()) base_ = qp_.device().next_base() % plane_count();
  while (count() <= id) {
    const FlowId next = count();
    Flow& flow = flows_.emplace_back();
    flow.port = home_of(next);
    planes_[flow.port].flows |= flow_bit(next);
    flow.entropy = qp_.device().next_entropy(flow.port);
    reroute(next);
    flow.rtt = RttEstimator(std::max(rtt.smoothed(), planes_[flow.port].rtt));
  }
  return flows_[id];
}

void Paths::change_entropy(Flow& flow) {
  const uint16_t old = std::exchange(flow.entropy, qp_.device().next_entropy(flow.port));
  if (flow.entropy == old) flow.entropy = qp_.device().next_entropy(flow.port);
  ++qp_.counters().entropy_changes;
}

void Paths::reroute(FlowId id) {
  Flow& flow = flows_[id];
  Port port = usable_ & port_bit(home_of(id)) ? home_of(id) : flow.port;
  // Any other with equal chance (§7.5.4). Counting down from the base would send every flow 0 of
  // the failed plane to the same one.
  if (usable_ && !(usable_ & port_bit(port))) {
    PortSet left = usable_;
    for (auto skip = qp_.engine.random().below(std::popcount(usable_)); skip > 0; --skip) {
      left &= left - 1;
    }
    port = static_cast<Port>(std::countr_zero(left));
    qp_.counters().failovers += flow.board.next() > 0;
  }
  if (port == flow.port) return;
  planes_[flow.port].flows &= ~flow_bit(id);
  planes_[port].flows |= flow_bit(id);
  flow.port = port;
  flow.entropy = qp_.device().next_entropy(port);
  flow.latest_rtt = 0;
  flow.timeouts = flow.misses = 0;
}

// If no plane is known to work, all that might are tried.
bool Paths::refresh() {
  const PortSet allowed =
      first_ports(plane_count()) & qp_.engine.ports_up() & ~qp_.settings().drained;
  const PortSet usable = allowed & working() ? allowed & working() : allowed;
  return std::exchange(usable_, usable) != usable;
}

bool Paths::heard(Time now, Port port) {
  if (port >= plane_count()) return false;
  planes_[port].heard = now;
  if (!(silent_ & port_bit(port))) return false;
  silent_ &= ~port_bit(port);
  return refresh();
}

bool Paths::on_port_set(Time now, uint16_t ports) {  // §7.5.7
  const PortSet down = ports ? first_ports(plane_count()) & ~ports : 0;
  if (!ports || down == reported_down_) return false;
  for (Port port = 0; port < plane_count(); ++port) {
    Time& since = planes_[port].reported_down;
    if (down & ~reported_down_ & port_bit(port)) {
      reported_down_ |= port_bit(port);
      since = now;
    } else if (!(down & port_bit(port)) && now - since >= qp_.settings().debounce) {
      reported_down_ &= ~port_bit(port);
    }
  }
  return refresh();
}

// A new source port comes first (§4.8). If that does not help, the other planes tell a dead plane
// from a peer that has only paused.
bool Paths::on_timeout(Time now, Flow& flow) {
  const Settings& settings = qp_.settings();
  if (flow.timeouts == 0) flow.silent_since = flow.last_timeout = flow.last_sent;
  flow.timeouts += flow.timeouts < UINT8_MAX;
  if (flow.timeouts > settings.retries_per_entropy) change_entropy(flow);
  const Time since = std::exchange(flow.last_timeout, now);
  const PortSet others = usable_ & ~port_bit(flow.port);
  if (!others) {
    // The last plane has fallen silent too. Those that did so earlier deserve another try.
    if (flow.timeouts <= 2 * settings.migration_limit) return false;
    if (now - flow.silent_since < unwitnessed_patience * settings.plane_dead_after) return false;
    silent_ = port_bit(flow.port);
    reported_down_ = 0;
    return refresh();
  }

  const Time heard = planes_[flow.port].heard;
  bool witnessed = false;
  for (PortSet left = others; left; left &= left - 1) {
    witnessed |= planes_[std::countr_zero(left)].heard > since;
  }
  flow.misses = heard > since ? 0 : flow.misses + (witnessed && flow.misses < UINT8_MAX);
  const Time silence = now - std::max(heard, flow.silent_since);
  if ((flow.misses >= settings.migration_limit && silence >= settings.plane_dead_after) ||
      (heard <= since && flow.timeouts > 2 * settings.migration_limit &&
       silence >= unwitnessed_patience * settings.plane_dead_after)) {
    silent_ |= port_bit(flow.port);
    probe_soon(flow.port);
    return refresh();
  }
  if (heard > since || (flow.timeouts == 1 && !witnessed)) return false;
  for (PortSet left = others; left; left &= left - 1) {
    const auto port = static_cast<Port>(std::countr_zero(left));
    if (std::max(planes_[port].last_echo, planes_[port].heard) <= since || witnessed)
      echo(now, port);
  }
  return false;
}

Time Paths::try_to_revive(Time now) {
  Time next = never;
  const Settings& settings = qp_.settings();
  const Time first =
      std::max(within_patience(rtt.smoothed(), settings.give_up_after), settings.min_rto);
  const PortSet silent = silent_ & qp_.engine.ports_up() & ~settings.drained;
  for (PortSet left = silent; left; left &= left - 1) {
    const auto port = static_cast<Port>(std::countr_zero(left));
    Plane& plane = planes_[port];
    const auto due = [&] {
      return plane.last_echo +
             std::max(first, std::min(first << plane.echoes, settings.max_probe_interval));
    };
    if (now >= due()) {
      echo(now, port);
      plane.echoes += plane.echoes < max_doublings;
    }
    next = std::min(next, due());
  }
  return next;
}

void Paths::echo(Time now, Port port) {
  planes_[port].last_echo = now;
  qp_.device().send_echo(now, qp_.node(), port, qp_.base(hdr::Opcode::control, 0),
                         static_cast<uint16_t>(++echoes_sent_));
}

void Paths::add_stats(ConnectionStats& stats) const {
  stats.probes = echoes_sent_;
  for (Port port = 0; port < plane_count(); ++port) {
    const Plane& plane = planes_[port];
    const bool up = usable_ & working() & port_bit(port);
    stats.planes.push_back({.up = up,
                            .packets = plane.packets,
                            .retransmits = plane.retransmits,
                            .bytes = plane.bytes,
                            .rtt = plane.flows ? flows_[plane.turn].rtt.smoothed() : plane.rtt,
                            .good = static_cast<uint16_t>(up ? std::popcount(plane.flows) : 0)});
  }
}

}  // namespace plait::engine::metaroce
