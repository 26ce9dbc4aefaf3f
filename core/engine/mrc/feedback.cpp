// What the requester makes of SACKs, NACKs and transport ACKs.
//
// Fast loss detection (§7.4.5) asks for evidence. A packet is lost only if a SACK shows it missing
// at a moment when a packet sent well after it, on the same plane, had arrived. So neither a slow
// plane nor a lost SACK causes a retransmission, and "well after" grows with the reordering seen.
#include <bit>
#include <utility>

#include "engine/failure.hpp"
#include "engine/mrc/requester.hpp"
#include "engine/mrc/retry.hpp"

namespace plait::engine::mrc {
namespace {

constexpr uint32_t presumptions_remembered = 32;
constexpr Time timestamp_period = Time{hdr::timestamp_tick_ns} << 16;

}  // namespace

void Requester::on_sack(Time now, const hdr::Bth& bth, const hdr::Sack& sack) {
  const Sequence cack = unwrap<24>(sack.cack_psn, board_.oldest());
  const std::optional<Path> path = paths_.find(sack.entropy);
  if (cack >= board_.next() || !path) {
    ++qp_.engine.drops().stale;
    return;
  }
  paths_.heard(now, path->plane);
  Feedback feedback{.plane = path->plane,
                    .congested = sack.mark == hdr::PathMark::skip_once,
                    .penalty = sack.penalty,
                    .restore_window = sack.restore_window};

  Transmission trigger{.time = long_ago, .plane = path->plane};
  if (sack.probe_reply) {
    const auto id = static_cast<uint16_t>(sack.ack_psn_offset);
    trigger.time = paths_.on_probe_reply(now, *path, id).value_or(long_ago);
  } else {
    trigger.time = on_trigger(now, cack + sack.ack_psn_offset, *path, bth.retransmission);
    feedback.rtt = measure_rtt(now, trigger, sack.timestamp);
  }
  Entropies& entropies = paths_[path->plane].entropies;
  if (sack.mark == hdr::PathMark::none) {
    entropies.prove(path->index, qp_.settings.reuse_clear_paths);
  }
  if (sack.mark == hdr::PathMark::skip_once) entropies.skip(path->index);
  if (sack.mark == hdr::PathMark::always_skip) entropies.retire(path->index);

  if (qp_.dynamic_mpr && sack.mpr > 0 && cack >= board_.oldest()) mpr_ = sack.mpr;  // §7.5.4
  for (uint64_t bits = sack.bitmap; bits; bits &= bits - 1) {
    mark_arrived(now, cack + sack.sack_offset + std::countr_zero(bits));
  }
  mark_arrived_through(now, cack);

  const Sequence units = unwrap<24>(sack.rcvd_bytes, received_units_);
  const bool fresh = units >= received_units_ && cack + 1 == board_.oldest();
  if (units > received_units_) {
    feedback.received_bytes = static_cast<uint32_t>(units - received_units_) * hdr::rcvd_bytes_unit;
    received_units_ = units;
  }
  detect_loss(now, sack, cack, fresh, trigger);
  congestion_->on_feedback(now, feedback);
  schedule();
}

// Returns when the packet that drew a SACK was sent, or `long_ago` if that is unknown.
Time Requester::on_trigger(Time now, Sequence psn, Path path, bool retransmission) {
  for (uint32_t i = 0; !retransmission && i < presumed_lost_.size(); ++i) {
    if (presumed_lost_[i].psn == psn) learn_reordering(path.plane, presumed_lost_[i].sent);
  }
  if (Paths::Plane& plane = paths_[path.plane]; psn >= plane.timed_psn) {
    if (psn == std::exchange(plane.timed_psn, never) && !retransmission) {
      plane.rtt.add(now - plane.timed_since);
      return plane.timed_since;
    }
  }
  if (!board_.holds(psn)) return long_ago;
  Record& record = board_[psn];
  record.asked = false;
  // The rtx bit tells two copies apart, but not three (§8).
  const bool latest_copy =
      record.resent == retransmission && !record.resent_again && record.path() == path;
  const bool news = record.state != State::arrived;
  mark_arrived(now, psn, latest_copy);
  if (!latest_copy) return long_ago;
  if (news) learn_reordering(path.plane, record.latest.time);
  paths_[path.plane].rtt.add(now - record.latest.time);
  return record.latest.time;
}

// The round trip without the responder's service time, or 0 if the SACK gives none (§8).
Time Requester::measure_rtt(Time now, const Transmission& trigger, uint16_t echoed) const {
  constexpr Time tick = hdr::timestamp_tick_ns;
  const bool stamped = qp_.settings.timestamps;
  const Time by_echo = uint16_t(now / tick - echoed) * tick;
  if (trigger.time == long_ago) {
    return stamped && paths_.patience(trigger.plane) < timestamp_period ? by_echo : 0;
  }
  const Time stored = std::max<Time>(1, now - trigger.time);
  Time rtt = stored;
  if (stamped && stored < timestamp_period) rtt = std::min(by_echo, stored);
  if (!stamped && peer_service_time_) rtt -= echoed * tick;
  return rtt > 0 ? rtt : stored;
}

void Requester::mark_arrived(Time now, Sequence psn, bool latest_copy) {
  if (!board_.holds(psn)) return;
  const Record& record = board_[psn];
  if (record.state == State::arrived) return;
  if (record.state == State::lost) congestion_->on_found(record.latest);
  board_.set_state(psn, State::arrived);
  last_progress_ = now;

  if (record.resent && !latest_copy) return;  // we cannot tell which copy, so we learn no more
  Paths::Plane& plane = paths_[record.latest.plane];
  plane.arrived_through = std::max(plane.arrived_through, record.latest.time);
  plane.entropies.count_delivery(record.entropy_index);
  congestion_->on_delivered(record.latest);
}

void Requester::mark_arrived_through(Time now, Sequence cack) {
  for (; board_.oldest() <= cack; board_.pop_oldest()) {
    const Record& record = board_[board_.oldest()];
    Paths::Plane& plane = paths_[record.latest.plane];
    if (record.asked && !record.resent && plane.timed_psn == never) {
      plane.timed_psn = board_.oldest();
      plane.timed_since = record.latest.time;
    }
    mark_arrived(now, board_.oldest());
  }
  if (board_.in_flight() == 0) {  // whichever copies arrived, none holds a window shut
    for (Port plane = 0; plane < paths_.count(); ++plane) {
      congestion_->on_departed(plane, congestion_->mark(plane));
    }
  }
  if (ack_awaited_since_ == never && awaits_ack()) {
    ack_awaited_since_ = now;
    qp_.set_timer(now + paths_.patience(0));
  }
}

void Requester::learn_reordering(Port port, Time sent) {
  const Paths::Plane& plane = paths_[port];
  const Time overtaken_by = plane.arrived_through - sent;
  const Time limit = plane.rtt.smoothed() * 2 + qp_.settings.plane_dead_after;
  reordering_ = std::max(reordering_, std::min(overtaken_by + overtaken_by / 2, limit));
}

void Requester::detect_loss(Time now, const hdr::Sack& sack, Sequence cack, bool fresh,
                            Transmission trigger) {
  // Unless it was resent, no packet is older than the oldest, and that may be too young to judge.
  if (board_.in_flight() == 0) return;
  Time latest = trigger.time;
  for (Port plane = 0; plane < paths_.count(); ++plane) {
    latest = std::max(latest, paths_[plane].arrived_through);
  }
  if (const Record& oldest = board_[board_.oldest()];
      !oldest.resent && latest - oldest.latest.time <= qp_.settings.reorder_margin) {
    return;
  }
  // A SACK that was overtaken by another says nothing about what the other reported.
  const auto missing = [&](Sequence psn) {
    if (!board_.holds(psn) || board_[psn].state != State::in_flight) return;
    const Port plane = board_[psn].latest.plane;
    if (fresh) return judge(now, psn, paths_[plane].arrived_through);
    if (plane == trigger.plane) judge(now, psn, trigger.time);
  };

  if (sack.probe_reply && fresh && sack.ooo_count == board_.arrived_out_of_order()) {
    // We know of as many packets as the responder holds, so all the others are missing.
    for (Sequence psn = board_.oldest(); psn < board_.next(); ++psn) missing(psn);
    return;
  }
  missing(cack + 1);
  if (sack.ooo_count == 0) return;
  const Sequence base = cack + sack.sack_offset;
  for (uint64_t holes = ~sack.bitmap; holes; holes &= holes - 1) {
    const Sequence psn = base + std::countr_zero(holes);
    if (psn >= board_.next()) break;
    missing(psn);
  }
}

void Requester::judge(Time now, Sequence psn, Time arrived_through) {
  Record& record = board_[psn];
  if (arrived_through - record.latest.time <= qp_.settings.reorder_margin) return;
  const Time margin = std::max(reordering_, paths_[record.latest.plane].rtt.smoothed() / 4);
  if (arrived_through - record.latest.time <= margin) return;
  if (record.fast_resent && qp_.settings.fast_resend_once) return;
  record.fast_resent = true;
  if (!record.resent) {
    if (presumed_lost_.size() == presumptions_remembered) presumed_lost_.pop_front();
    presumed_lost_.push_back({psn, record.latest.time});
  }
  reordering_ -= reordering_ / 256;  // unless it is confirmed again
  mark_lost(now, psn, Loss::inferred);
}

void Requester::mark_lost(Time now, Sequence psn, Loss kind) {
  Record& record = board_[psn];
  record.nacked = kind == Loss::trimmed || kind == Loss::refused;
  board_.set_state(psn, State::lost);
  congestion_->on_loss(now, record.latest, kind);
  if (kind == Loss::inferred || kind == Loss::timeout) {
    paths_[record.latest.plane].entropies.count_loss(record.entropy_index,
                                                     qp_.settings.losses_to_retire);
    qp_.set_timer(now + paths_.patience(record.latest.plane));  // to probe the EV
  }
}

void Requester::on_nack(Time now, const hdr::Bth& bth, const hdr::Nack& nack) {  // Table 7-3
  using enum hdr::NackReason;
  ++nacks_;
  if (nack.reason == unexpected_event) return qp_.fail(Status::remote_operation);
  const bool trim = nack.reason == trimmed || nack.reason == trimmed_last_hop;
  const bool refusal = nack.reason == no_bitmap || nack.reason == no_packet_buffer ||
                       nack.reason == no_resource || nack.reason == psn_out_of_window;
  const std::optional<Path> path = paths_.find(nack.entropy);
  const Sequence psn = unwrap<24>(nack.psn, board_.oldest());
  if (!(trim || refusal) || !path || !board_.holds(psn)) {
    ++qp_.engine.drops().stale;
    return;
  }
  paths_.heard(now, path->plane);
  if (nack.reason == trimmed) paths_[path->plane].entropies.skip(path->index);

  Record& record = board_[psn];
  const bool latest_copy = record.resent == bth.retransmission && record.path() == *path;
  if (record.state != State::in_flight || !latest_copy) return;
  if (!take_retry(qp_.settings, record.retries)) return qp_.fail(Status::retries_exceeded);
  mark_lost(now, psn, trim ? Loss::trimmed : Loss::refused);
  schedule();
}

void Requester::on_ack(Time now, const hdr::Bth& bth, const hdr::Ack& ack) {
  const Sequence cack = unwrap<24>(bth.psn, board_.oldest());
  const auto kind = static_cast<uint8_t>(ack.syndrome);
  const bool positive = kind <= static_cast<uint8_t>(hdr::Syndrome::ack);
  const bool negative = ack.syndrome >= hdr::Syndrome::invalid_request &&
                        ack.syndrome <= hdr::Syndrome::remote_operation;
  if (cack >= board_.next() || !(positive || negative)) {
    ++qp_.engine.drops().stale;
    return;
  }
  mark_arrived_through(now, cack);

  const Sequence oldest = queue_.oldest_number();
  for (Sequence left = unwrap<24>(ack.msn, oldest) - oldest + 1; left > 0 && awaits_ack(); --left) {
    qp_.complete_oldest(queue_);
    last_progress_ = now;
    ack_awaited_since_ = awaits_ack() ? now : never;
    ack_retries_ = 0;
    ask_for_ack_ = false;
  }
  if (negative) return qp_.fail(status_for(ack.syndrome));
  schedule();
}

}  // namespace plait::engine::mrc
