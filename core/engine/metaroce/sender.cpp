#include "engine/metaroce/sender.hpp"

#include <bit>

namespace plait::engine::metaroce {
namespace {

constexpr Sequence quarter_of_fsn_space = 1 << 14;

}  // namespace

Sender::Sender(QueuePair& qp, Outbox& outbox, const ConnectionSetup& setup)
    : qp_(qp),
      outbox_(outbox),
      paths_(qp, setup),
      congestion_(qp.settings().baseline ? make_baseline(qp, paths_)
                                         : make_route_windows(qp, paths_, setup)) {}

void Sender::wake(Time now) {
  if (!std::exchange(recently_active_, true)) {
    if (!busy_) last_progress_ = now;
    qp_.set_timer(now + qp_.settings().min_rto);  // even if no plane can send, the deadline runs
  }
  schedule();
}

void Sender::schedule() {
  congestion_->share_room();
  if (resending_) {
    qp_.engine.schedule(qp_, paths_.usable());
  } else if (outbox_.waiting() > 0) {
    qp_.engine.schedule(qp_, congestion_->ports() & paths_.usable());
  }
}

size_t Sender::transmit(Time now, Port port, std::span<Packet> out) {
  size_t count = 0;
  if (now < paced_until_) {
    qp_.set_timer(paced_until_);
  } else if (paths_.usable() & port_bit(port)) {
    if (resending_) count = resend(now, port, out);
    if (count == 0 && !qp_.failed()) count = send_new(now, port, out);
  }
  congestion_->end_turn(port);
  return qp_.failed() ? 0 : count;
}

size_t Sender::resend(Time now, Port port, std::span<Packet> out) {
  // A flow that waits for room must not hold up one that timed out, which may be what fills it.
  for (FlowSet flows = resending_ & paths_.plane(port).flows; flows; flows &= flows - 1) {
    const auto id = static_cast<FlowId>(std::countr_zero(flows));
    const auto next = [&] {
      Flow& flow = paths_[id];
      Sequence fsn;
      while ((fsn = flow.board.first_lost()) != never && outbox_.is_moot(flow.board[fsn].piece)) {
        retire(id, fsn);
      }
      return flow.resends_allowed > 0 ? fsn : never;
    };
    Sequence fsn = next();
    if (fsn == never) {
      resending_ &= ~flow_bit(id);
      continue;
    }
    Flow& flow = paths_[id];
    auto limit =
        std::min<uint32_t>({uint32_t(out.size()), flow.resends_allowed, flow.board.lost()});
    flow.repaired = flow.board.next();
    // The window does not stop what a timeout resends (§4.5.3).
    if (flow.board[fsn].cause != Cause::timeout)
      limit = congestion_->grant_resends(now, port, limit);

    size_t count = 0;
    const uint32_t rate =
        outbox_.waiting() < congestion_->window() ? 0 : congestion_->desired_rate();
    for (; count < limit && fsn != never; fsn = next()) {
      --paths_[id].resends_allowed;
      paths_[id].board.set_state(fsn, Fate::in_flight);
      if (!send(now, id, fsn, rate, out[count++])) return 0;
    }
    if (count == 0) continue;
    end_burst(now, id, out.first(count));
    return count;
  }
  return 0;
}

size_t Sender::send_new(Time now, Port port, std::span<Packet> out) {
  const Sequence waiting = outbox_.waiting();
  if (waiting == 0) return 0;
  const PortSet asked = congestion_->ports();
  const auto wanted = static_cast<uint32_t>(std::min<Sequence>(out.size(), waiting));
  const Congestion::Grant grant = congestion_->grant(now, port, wanted);
  if (congestion_->ports() & ~asked) schedule();  // fast start has ended
  if (grant.packets == 0) return 0;

  const FlowId id = grant.flow;
  if (!busy_) last_progress_ = now;
  busy_ |= flow_bit(id);
  const uint32_t rate = congestion_->desired_rate();
  uint32_t count = 0;
  for (std::optional<Piece> piece; count < grant.packets && (piece = outbox_.take());) {
    Flow& flow = paths_[id];
    const Sequence fsn = flow.board.next();
    if (fsn % quarter_of_fsn_space == 0) flow.laps[1] = std::exchange(flow.laps[0], now);
    flow.board.append().piece = *piece;
    const bool ending = waiting - count <= congestion_->window();  // §8.2.1
    if (!send(now, id, fsn, ending ? 0 : rate, out[count++])) return 0;
  }
  outbox_.pass_turn();

  // §4.2.1. Near the end every port asks, as it may get no further packet. And on a port that many
  // share, the next turn may come too late to draw an ACK for this one.
  Flow& flow = paths_[id];
  Paths::Plane& plane = paths_.plane(port);
  const bool rare_turn = now - std::exchange(plane.last_turn, now) > paths_.rtt.smoothed() / 2;
  const bool near_end = waiting - count < Sequence{grant.batch} * (paths_.plane_count() - 1);
  hdr::Meth& last = out[count - 1].metaroce.meth;
  if (flow.unasked + 2 * count > grant.batch || rare_turn || near_end ||
      (last.ends_message ? outbox_.waiting() == 0 : waiting == count)) {
    last.ack_request = true;
  }
  flow.unasked = last.ack_request ? 0 : static_cast<uint8_t>(flow.unasked + count);
  plane.turn = id;
  end_burst(now, id, out.first(count));
  if (congestion_->ports() & ~asked) schedule();
  return count;
}

bool Sender::send(Time now, FlowId id, Sequence fsn, uint32_t rate, Packet& packet) {
  Flow& flow = paths_[id];
  Record& record = flow.board[fsn];
  const bool again = record.cause != Cause::none;
  hdr::Header header;
  header.base = qp_.base({}, id);
  header.meth = {.fsn = static_cast<uint16_t>(fsn),
                 .una = static_cast<uint16_t>(flow.board.oldest()),
                 .retransmission = again,
                 .by_timeout = record.cause == Cause::timeout,
                 .rate = rate,
                 .timestamp = timestamp_of(now)};
  packet = {{.node = qp_.node(),
             .entropy = entropy_of(qp_.settings(), {flow.port, flow.entropy}),
             .port = flow.port,
             .priority = qp_.priority()},
            header,
            {}};
  const bool built = outbox_.build(record.piece, packet);
  packet.metaroce.meth.ack_request = again || packet.payload.size < qp_.pmtu;
  record.sent = now;
  record.port = flow.port;

  Paths::Plane& plane = paths_.plane(flow.port);
  ++plane.packets;
  plane.bytes += packet.payload.size;
  if (again) {
    Counters& counters = qp_.counters();
    ++plane.retransmits, ++flow.retransmits, ++counters.retransmits;
    counters.retransmits_by_sack += record.cause == Cause::sack;
    counters.retransmits_by_timeout += record.cause == Cause::timeout;
    flow.timeout_retransmits += record.cause == Cause::timeout;
  }
  record.mark = congestion_->on_sent(now, id, record, packet.payload.size);  // may move `flow`
  // Only now, as failing takes the packet out of a window that other connections may share.
  if (!built) qp_.fail(Status::peer_access);
  return built;
}

void Sender::end_burst(Time now, FlowId id, std::span<const Packet> burst) {
  Flow& flow = paths_[id];
  flow.last_sent = now;
  qp_.set_timer(flow.expires = now + rto(flow));
  if (const float limit = qp_.settings().rate_limit_gbps; limit > 0) {
    size_t bytes = 0;
    for (const Packet& packet : burst) bytes += packet.datagram_size();
    paced_until_ = now + static_cast<Time>(8 * bytes / limit);
  }
}

// What becomes of a packet.

void Sender::settle(FlowId id, Sequence fsn, Fate fate, std::optional<bool> arrived) {
  Flow& flow = paths_[id];
  if (flow.board[fsn].state == Fate::in_flight) congestion_->on_settled(flow.board[fsn], arrived);
  flow.board.set_state(fsn, fate);
  paths_.maybe_open |= flow_bit(id);
}

// Returns whether that is news.
bool Sender::mark_arrived(FlowId id, Sequence fsn, Time echoed) {
  Scoreboard<Record>& board = paths_[id].board;
  if (!board.holds(fsn) || board[fsn].state == Fate::arrived) return false;
  const Record& record = board[fsn];
  outbox_.on_arrived(record.piece);
  const bool latest_copy = record.cause == Cause::none || record.sent <= echoed;
  if (!latest_copy && record.cause == Cause::sack && qp_.settings().sack_mode == SackMode::timed) {
    const Time rtt = paths_[id].rtt.smoothed();  // it was only late, so wait longer, as RACK does
    reordering_ = std::min(reordering_ + rtt / 4, 2 * rtt);
  }
  settle(id, fsn, Fate::arrived, latest_copy ? std::optional(true) : std::nullopt);
  return true;
}

void Sender::mark_lost(FlowId id, Sequence fsn, Cause cause, bool allow_resend) {
  Flow& flow = paths_[id];
  Record& record = flow.board[fsn];
  const bool held = outbox_.paused() && !outbox_.is_response(record.piece);
  settle(id, fsn, held ? Fate::held : Fate::lost,
         cause == Cause::sack ? std::optional(false) : std::nullopt);
  record.cause = cause;
  if (held) return;
  flow.resends_allowed = static_cast<uint16_t>(
      std::min<uint32_t>(flow.resends_allowed + allow_resend, flow.board.lost()));
  resending_ |= flow_bit(id);
}

// Gives up an FSN that has not been acknowledged. UNA tells the receiver to pass over it (§4.9).
void Sender::retire(FlowId id, Sequence fsn) {
  settle(id, fsn, Fate::arrived, std::nullopt);
  advance(id);
}

void Sender::retire_moot(FlowId id) {
  Scoreboard<Record>& board = paths_[id].board;
  for (Sequence fsn = board.oldest(); fsn < board.next(); ++fsn) {
    if (board[fsn].state != Fate::arrived && outbox_.is_moot(board[fsn].piece)) {
      settle(id, fsn, Fate::arrived, std::nullopt);
    }
  }
  advance(id);
}

void Sender::advance(FlowId id) {
  Flow& flow = paths_[id];
  Scoreboard<Record>& board = flow.board;
  while (!board.empty() && board[board.oldest()].state == Fate::arrived) board.pop_oldest();
  if (!board.empty()) return;
  busy_ &= ~flow_bit(id);
  flow.expires = never;
  flow.retries = flow.timeouts = flow.misses = 0;
}

void Sender::set_windows(std::span<const uint16_t> windows) {
  congestion_->set_windows(windows);
  schedule();
}

void Sender::abandon() {
  for (FlowId id = 0; id < paths_.count(); ++id) {
    Scoreboard<Record>& board = paths_[id].board;
    while (!board.empty()) retire(id, board.oldest());
    board.release();
  }
  resending_ = 0;
  congestion_->share_room();
}

bool Sender::prefetch(Errand errand, unsigned depth) const {
  if (errand.port >= paths_.plane_count()) return false;
  if (depth < 2) outbox_.prefetch(depth);
  const Paths::Plane& plane = paths_.plane(errand.port);
  if (depth == 0) {
    engine::prefetch(congestion_.get(), 2 * cache_line);
    prefetch_object(&plane);
  }
  if (errand.duty == Duty::take_feedback) {
    if (errand.flow >= paths_.count()) return false;
    const Flow& flow = paths_[static_cast<FlowId>(errand.flow)];
    depth == 0 ? prefetch_object(&flow) : flow.board.prefetch_oldest(4);
    return depth == 0;
  }
  // The flow that sent last may go on, and otherwise the next takes its turn.
  const FlowSet open = depth > 0 ? plane.flows & paths_.maybe_open : 0;
  for (unsigned skip = 0; open && skip < 2; ++skip) {
    const Flow& flow = paths_[first_from(open, plane.turn + skip)];
    depth == 1 ? prefetch_object(&flow) : flow.board.prefetch_next();
  }
  return depth == 0 || (depth == 1 && open);
}

Signals Sender::signals(Time now) {
  Signals signals{.now = now,
                  .srtt = paths_.rtt.smoothed(),
                  .mdev = paths_.rtt.deviation(),
                  .min_rtt = paths_.min_rtt,
                  .qwnd = congestion_->window(),
                  .qwnd_max = congestion_->window_limit(),
                  .rate_hint = rate_hint_,
                  .waiting = static_cast<uint64_t>(outbox_.waiting()),
                  .flows = {}};
  for (FlowId id = 0; id < paths_.count(); ++id) {
    const Flow& flow = paths_[id];
    signals.flows.push_back({flow.port, flow.window, flow.outstanding(), flow.rtt.smoothed(),
                             flow.delivered, flow.marked, flow.retransmits,
                             flow.timeout_retransmits});
  }
  return signals;
}

void Sender::add_stats(ConnectionStats& stats) const {
  paths_.add_stats(stats);
  for (Port port = 0; port < paths_.plane_count(); ++port) {
    stats.planes[port].window = uint64_t{congestion_->window(port)} * qp_.pmtu;
  }
  stats.timeouts = timeouts_;
  stats.nacks = naks_;
}

}  // namespace plait::engine::metaroce
