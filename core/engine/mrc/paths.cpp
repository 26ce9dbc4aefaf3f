#include "engine/mrc/paths.hpp"

#include <algorithm>
#include <utility>

#include "engine/mrc/responder.hpp"

namespace plait::engine::mrc {
namespace {

constexpr uint8_t misses_to_condemn = 4;
constexpr uint32_t probes_remembered = 256;
constexpr unsigned revival_probes = 8;  // at a time, for each plane
constexpr uint8_t max_doublings = 20;

void count_up(uint8_t& count, uint8_t limit) { count = std::min<uint8_t>(count + 1, limit); }

}  // namespace

Paths::Paths(QueuePair& qp, Congestion& congestion, const ConnectionSetup& setup)
    : qp_(qp), congestion_(congestion) {
  const Time slowest = std::ranges::max(setup.plane_rtts);
  planes_.reserve(setup.plane_rtts.size());
  for (const Time rtt : setup.plane_rtts) {
    if (rtt > 0) up_ |= port_bit(count());
    planes_.push_back({Entropies(qp.settings.entropies), RttEstimator(rtt > 0 ? rtt : slowest)});
  }
  up_ &= qp.engine.ports_up();
}

std::optional<Path> Paths::find(uint32_t entropy) const {
  const auto path = path_of(qp_.settings, entropy);
  return path && path->plane < count() ? path : std::nullopt;
}

Time Paths::patience(Port plane) const {
  const RttEstimator& rtt = planes_[plane].rtt;
  const Time margin = qp_.settings.probe_margin;
  const Time wait = rtt.smoothed() + std::max(4 * rtt.deviation(), margin);
  return std::max(margin, within_patience(wait, qp_.settings.give_up_after));
}

Time Paths::probe_interval(const Plane& plane, unsigned doublings) const {
  const Time first = qp_.settings.probe_margin +
                     within_patience(plane.rtt.smoothed() / 2, qp_.settings.give_up_after);
  return std::max(first, std::min(first << doublings, qp_.settings.max_probe_interval));
}

void Paths::heard(Time now, Port port) {
  Plane& plane = planes_[port];
  plane.probing = false;
  plane.misses = 0;
  last_heard_ = now;
}

std::optional<Time> Paths::on_probe_reply(Time now, Path path, uint16_t id) {
  const uint16_t age = static_cast<uint16_t>(probes_sent_ - id);
  if (age >= probes_.size()) return std::nullopt;
  SentProbe& probe = probes_[probes_.size() - 1 - age];
  if (std::exchange(probe.answered, true)) return probe.time;

  Plane& plane = planes_[path.plane];
  const bool returns =
      !(up_ & port_bit(path.plane)) && (qp_.engine.ports_up() & port_bit(path.plane));
  if (returns) {
    up_ |= port_bit(path.plane);
    plane.rtt = RttEstimator(now - probe.time);
  } else {
    plane.rtt.add(now - probe.time);
  }
  if (plane.entropies.revive(path.index) || returns) plane.idle_probes = 0;
  plane.arrived_through = std::max(plane.arrived_through, probe.time);
  congestion_.on_departed(path.plane, probe.mark);
  return probe.time;
}

void Paths::set_down(Port port) {
  up_ &= ~port_bit(port);
  probe_soon(port);
}

void Paths::probe_soon(Port port) { planes_[port].idle_probes = 0; }

Paths::Verdict Paths::watch(Time now, std::span<const Time> waiting) {
  Verdict verdict;
  for (Port port = 0; port < count(); ++port) {
    if (waiting[port] != never && (up_ & port_bit(port))) chase(now, port, waiting[port], verdict);
    verdict.next = std::min(verdict.next, try_to_revive(now, port));
  }
  return verdict;
}

// The tail probe (§7.4.6). Its reply shows what is lost. If none comes, the other planes tell a
// dead plane from a peer that has only paused.
void Paths::chase(Time now, Port port, Time waiting_since, Verdict& verdict) {
  Plane& plane = planes_[port];
  const auto due = [&] {
    const unsigned rounds = last_heard_ > plane.last_probe ? 0 : plane.silent_probes;
    return std::max(waiting_since + patience(port),
                    plane.last_probe + probe_interval(plane, rounds > 2 ? rounds - 2 : 0));
  };
  if (now >= due()) {
    if (plane.probing && last_heard_ > plane.last_probe) {
      if (plane.misses == 0) plane.suspected_since = now;
      count_up(plane.misses, misses_to_condemn);
      const Time grace = qp_.settings.plane_dead_after + 2 * plane.rtt.smoothed();
      if (plane.misses == misses_to_condemn && now - plane.suspected_since >= grace) {
        verdict.died |= port_bit(port);
        return;
      }
    }
    const PortSet asked = plane.probing ? up_ : port_bit(port);
    for (Port other = 0; other < count(); ++other) {
      Plane& witness = planes_[other];
      const bool just_asked = witness.last_probe + probe_interval(witness, 0) > now;
      if (!(asked & port_bit(other)) || just_asked) continue;
      probe(now, other, witness.entropies.pick(qp_.engine.random()), true);
      if (last_heard_ > witness.last_probe) witness.silent_probes = 0;
      count_up(witness.silent_probes, max_doublings);
      witness.probing = true;
      witness.last_probe = now;
    }
  }
  verdict.next = std::min(verdict.next, due());
}

// Probes a plane that is down, or the EVs that are assumed bad. Returns when to do so again.
Time Paths::try_to_revive(Time now, Port port) {
  Plane& plane = planes_[port];
  const bool down = !(up_ & port_bit(port));
  if (!(qp_.engine.ports_up() & port_bit(port))) return never;
  if (!down && plane.entropies.bad_count() == 0) return never;

  if (now >= plane.last_revival + probe_interval(plane, plane.idle_probes)) {
    if (down) probe(now, port, plane.entropies.next_allowed(), false);
    for (unsigned left = std::min<unsigned>(revival_probes, plane.entropies.bad_count()); left;
         --left) {
      probe(now, port, plane.entropies.next_bad(), false);
    }
    plane.last_revival = now;
    count_up(plane.idle_probes, max_doublings);
  }
  return plane.last_revival + probe_interval(plane, plane.idle_probes);
}

void Paths::probe(Time now, Port plane, std::optional<uint16_t> index, bool whole_window) {
  if (!index) return;
  if (probes_.size() == probes_remembered) probes_.pop_front();
  probes_.push_back({now, congestion_.mark(plane), false});
  const hdr::Probe probe{.vendor_info = whole_window ? probe_whole_window : uint8_t{0},
                         .id = static_cast<uint16_t>(++probes_sent_),
                         .requester_qp = static_cast<uint16_t>(qp_.qp()),
                         .responder_qp = static_cast<uint16_t>(qp_.peer_qp)};
  // In the data class, so that it waits behind the packets it asks about.
  qp_.engine.send_control(
      {qp_.data_envelope({plane, *index}, false), {qp_.bth(hdr::Opcode::probe, 0), probe}, {}});
}

void Paths::release_idle_memory() {
  probes_.release();
  for (Plane& plane : planes_) plane.entropies.release_if_healthy();
}

void Paths::add_stats(ConnectionStats& stats) const {
  stats.probes = probes_sent_;
  for (Port port = 0; port < count(); ++port) {
    const Plane& plane = planes_[port];
    stats.planes.push_back({.up = bool(up_ & port_bit(port)),
                            .packets = plane.packets,
                            .retransmits = plane.retransmits,
                            .bytes = plane.bytes,
                            .rtt = plane.rtt.smoothed(),
                            .window = congestion_.window(port)});
    plane.entropies.add_stats(stats.planes.back());
  }
}

}  // namespace plait::engine::mrc
