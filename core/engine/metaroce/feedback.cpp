// What the sender makes of ACKs, NAKs and RNR-Cancels.
#include <bit>

#include "engine/metaroce/sender.hpp"

namespace plait::engine::metaroce {
namespace {

using hdr::Syndrome;

template <class Visit>
void for_each_bit(const hdr::Vector& vector, Sequence first, Visit visit) {
  for (size_t word = 0; word < vector.size(); ++word) {
    for (uint64_t bits = vector[word]; bits; bits &= bits - 1) {
      visit(first + 64 * Sequence(word) + std::countr_zero(bits));
    }
  }
}

// 0 if the ACK echoes no timestamp.
Time rtt_of(Time now, const hdr::Saeth& ack) {
  return ack.timestamp ? std::max<Time>(1, static_cast<uint32_t>(now) - ack.timestamp) : 0;
}

Status status_of(Syndrome nak) {
  if (nak == Syndrome::invalid_request) return Status::invalid_request;
  return nak == Syndrome::bad_address ? Status::remote_access : Status::remote_operation;
}

}  // namespace

void Sender::on_ack(Time now, const Packet& packet) {
  const hdr::Saeth& ack = packet.metaroce.saeth;
  if (packet.metaroce.base.flow >= paths_.count()) {
    ++qp_.counters().acks_for_unsent_fsn;
    return;
  }
  const auto id = static_cast<FlowId>(packet.metaroce.base.flow);
  const Sequence oldest = paths_[id].board.oldest();
  const Sequence cumulative = unwrap<16>(ack.cumulative, oldest);
  const Sequence max = unwrap<16>(ack.max_fsn, oldest);
  if (!is_credible(now, paths_[id], ack, cumulative, max)) return;

  const Port port = packet.envelope.port;
  const Time rtt = rtt_of(now, ack), echoed = rtt ? now - rtt : long_ago;
  paths_[id].retries = paths_[id].timeouts = paths_[id].misses = retries_ = 0;
  last_progress_ = now;
  if (ack.status <= Syndrome::holes || hdr::is_rnr(ack.status, Syndrome::brnr)) {
    const uint32_t outstanding = paths_[id].outstanding();
    const uint32_t delivered = read_vectors(now, packet, cumulative, max, echoed);
    detect_loss(id, ack, cumulative, max, echoed);
    outbox_.on_delivered_through(ack.tag, ack.cdmsn);
    if (ack.rate) rate_hint_ = ack.rate;
    if (port < paths_.plane_count()) {
      congestion_->on_ack(now, {id, port, outstanding, delivered, ack.ce_count, rtt, ack.rate,
                                outbox_.waiting() > 0});
    }
  } else {
    on_nak(now, id, ack, cumulative);
    if (qp_.failed()) return;
  }

  Flow& flow = paths_[id];
  if (rtt) measure(flow, rtt);
  advance(id);
  if (flow.expires != never) {
    qp_.set_timer(flow.expires = std::min(flow.expires, flow.last_sent + rto(flow)));
  }
  outbox_.complete(now);
  follow_planes(now, port, ack.ports);
  if (const Time interval = qp_.settings().signal_interval;
      interval != never && now >= next_signal_) {
    next_signal_ = now + interval;
    qp_.engine.report({.kind = EventKind::congestion, .qp = qp_.qp()});
  }
  schedule();
}

// The six reasons to discard an ACK (§4.2.3).
bool Sender::is_credible(Time now, const Flow& flow, const hdr::Saeth& ack, Sequence cumulative,
                         Sequence max) {
  const Settings& settings = qp_.settings();
  Counters& counters = qp_.counters();
  if (cumulative >= flow.board.next() || max >= flow.board.next()) {
    ++counters.acks_for_unsent_fsn;
    return false;
  }
  if (max < flow.board.oldest() || max < cumulative) return false;
  const bool has_cdmsn = ack.status <= Syndrome::holes || hdr::is_rnr(ack.status, Syndrome::brnr);
  if (has_cdmsn && !outbox_.has_sent(ack.tag, ack.cdmsn)) {
    ++counters.acks_for_unsent_msn;
    return false;
  }
  // The limit backs off with the timer, or a path that has grown slow could never be measured.
  const Time usual = flow.rtt.smoothed() + flow.rtt.deviation();
  const int doublings = std::clamp(flow.retries - settings.linear_retries, 0, 20);
  const Time limit =
      settings.max_ack_age ? settings.max_ack_age * usual << doublings : now - flow.laps[1];
  if (rtt_of(now, ack) > std::min(2 * settings.max_rto, limit)) {
    ++counters.acks_too_old;
    return false;
  }
  return true;
}

// Returns how many packets it newly shows to have been delivered.
uint32_t Sender::read_vectors(Time now, const Packet& packet, Sequence cumulative, Sequence max,
                              Time echoed) {
  const hdr::Saeth& ack = packet.metaroce.saeth;
  const auto id = static_cast<FlowId>(packet.metaroce.base.flow);
  Flow& flow = paths_[id];
  uint32_t delivered = 0;
  const auto arrive = [&](Sequence fsn) { delivered += mark_arrived(id, fsn, echoed); };
  for (Sequence fsn = flow.board.oldest(); fsn <= cumulative; ++fsn) arrive(fsn);
  if (ack.status != Syndrome::in_order) for_each_bit(packet.metaroce.sack, cumulative + 1, arrive);
  if (ack.status == Syndrome::holes) arrive(max);

  if (packet.payload.data) {  // the RNR vector
    const hdr::Vector refused = hdr::get_vector({packet.payload.data, packet.payload.size});
    for_each_bit(refused, cumulative + 1, [&](Sequence fsn) {
      if (!flow.board.holds(fsn) || flow.board[fsn].state == Fate::arrived) return;
      ++qp_.counters().brnr_bits_received;
      outbox_.on_refused(now, flow.board[fsn].piece, hdr::backoff_ns(ack.status));
      settle(id, fsn, Fate::arrived, std::nullopt);
    });
  }
  if (delivered > 0) not_ready_since_ = never;
  flow.delivered += delivered;
  flow.marked += ack.ce_count;
  if (flow.board.lost() > 0) {  // each lets a timeout's resends go on by one (§4.6)
    flow.resends_allowed =
        static_cast<uint16_t>(std::min(flow.resends_allowed + delivered, flow.board.lost()));
    resending_ |= flow_bit(id);
  }
  return delivered;
}

void Sender::detect_loss(FlowId id, const hdr::Saeth& ack, Sequence cumulative, Sequence max,
                         Time echoed) {  // §4.6
  const Settings& settings = qp_.settings();
  Flow& flow = paths_[id];
  Scoreboard<Record>& board = flow.board;
  const bool in_order = ack.status == Syndrome::in_order;
  if (settings.sack_mode == SackMode::off || (in_order && board.oldest() >= flow.repaired)) return;

  // A vector that stops short of Max FSN says nothing about the rest.
  const Sequence described = cumulative + 8 * ack.sack_size;
  const Sequence known = std::min(max > described ? described + 1 : never, board.next());
  Sequence passed = std::min(known, max);
  if (settings.sack_mode == SackMode::delayed) {
    const uint32_t window = settings.baseline ? flow.window : congestion_->window(flow.port);
    passed = std::min(passed, max - static_cast<Sequence>(settings.reorder_tolerance * window));
  }
  for (flow.cursor = std::max(flow.cursor, board.oldest()); flow.cursor < passed; ++flow.cursor) {
    const Record& record = board[flow.cursor];
    if (record.state != Fate::in_flight || record.cause != Cause::none) continue;
    if (reordering_ && echoed != long_ago && record.sent + reordering_ >= echoed) break;
    reordering_ -= (reordering_ + 63) / 64;  // unless it is confirmed again
    mark_lost(id, flow.cursor, Cause::sack);
  }
  if (settings.sack_mode != SackMode::timed) return;
  for (Sequence fsn = board.oldest(); fsn < std::min(known, flow.repaired); ++fsn) {
    const Record& record = board[fsn];
    if (record.state == Fate::in_flight && record.sent + reordering_ < echoed) {
      mark_lost(id, fsn, Cause::sack);
    }
  }
}

void Sender::measure(Flow& flow, Time rtt) {  // §4.5.1
  const Settings& settings = qp_.settings();
  flow.latest_rtt ? flow.rtt.add(rtt, settings.flow_rtt_shift) : flow.rtt.restart(rtt);
  paths_.rtt = paths_.rtt_with(rtt);
  flow.latest_rtt = rtt;
  paths_.min_rtt = paths_.min_rtt ? std::min(paths_.min_rtt, rtt) : rtt;
  ++qp_.counters().rtt_histogram[std::bit_width(static_cast<uint32_t>(rtt)) - 1];
}

void Sender::on_nak(Time now, FlowId id, const hdr::Saeth& nak, Sequence fsn) {
  Counters& counters = qp_.counters();
  Scoreboard<Record>& board = paths_[id].board;
  ++naks_;
  if (hdr::is_rnr(nak.status, Syndrome::hrnr)) {
    ++counters.hrnrs_received;
    pause(now, hdr::backoff_ns(nak.status));
    if (!board.holds(fsn) || board[fsn].state != Fate::in_flight) return;
    if (!outbox_.is_response(board[fsn].piece)) return mark_lost(id, fsn, Cause::not_ready);
    // Only a queue pair that does not exist refuses a response, so all that is in flight is lost.
    // Responses are left to the timer, but must not fill a window that other connections share.
    for_each_record(Fate::in_flight, [&](FlowId flow, Sequence number, const Record&) {
      mark_lost(flow, number, Cause::not_ready, false);
    });
    return;
  }
  const unsigned code = uint8_t(nak.status) - uint8_t(Syndrome::flow_too_large);
  if (code >= counters.naks_received.size()) return qp_.fail(Status::remote_operation);
  ++counters.naks_received[code];
  if (nak.status == Syndrome::flow_too_large) {
    if (id == 0) return;
    paths_.lower_limit(std::clamp<uint16_t>(nak.rate ? nak.rate : id, 1, id));
    return close_flow(id);
  }
  // A refused response belongs to none of our tags.
  if (!board.holds(fsn) || !outbox_.is_response(board[fsn].piece)) {
    outbox_.on_failed(nak.tag, nak.cdmsn, status_of(nak.status));
  }
  retire_moot(id);
  // If no request has taken the blame, the packet would be resent and refused for ever.
  if (board.holds(fsn) && board[fsn].state != Fate::arrived) qp_.fail(status_of(nak.status));
}

// The peer has none of the flow's packets, so they go again on flows that it has (§8.5.6).
void Sender::close_flow(FlowId id) {
  Scoreboard<Record>& board = paths_[id].board;
  while (!board.empty()) {
    const Record& record = board[board.oldest()];
    if (record.state != Fate::arrived) outbox_.give_back(record.piece);
    retire(id, board.oldest());
  }
  for (auto other = static_cast<FlowId>(paths_.limit()); other < paths_.count(); ++other) {
    congestion_->on_flow_closed(other);
  }
}

void Sender::pause(Time now, Time backoff) {
  not_ready_since_ = std::min(not_ready_since_, now);
  qp_.set_timer(paused_until_ = now + backoff);
  if (outbox_.paused()) return;
  outbox_.pause(true);
  for_each_record(Fate::lost, [&](FlowId id, Sequence fsn, const Record& record) {
    if (!outbox_.is_response(record.piece)) mark_lost(id, fsn, Cause::not_ready);
  });
}

void Sender::resume() {
  paused_until_ = never;
  outbox_.pause(false);
  for_each_record(Fate::held, [&](FlowId id, Sequence fsn, const Record&) {
    mark_lost(id, fsn, Cause::not_ready);
  });
}

void Sender::on_cancel(const hdr::RnrCancel& cancel) {  // §4.10.1
  if (outbox_.paused() && cancel.tag == 0) {
    resume();
    outbox_.release_holds();
  } else {
    outbox_.on_cancel(cancel.tag, cancel.posted_csn);
  }
  schedule();
}

void Sender::on_echo_reply(Time now, const Packet& packet) {
  if (follow_planes(now, packet.envelope.port, packet.metaroce.control.ports)) schedule();
}

// Returns whether any plane has come or gone.
bool Sender::follow_planes(Time now, Port answered, uint16_t peer_ports) {
  const bool revived = paths_.heard(now, answered), told = paths_.on_port_set(now, peer_ports);
  if (revived || told) reroute(now);
  return revived || told;
}

}  // namespace plait::engine::metaroce
