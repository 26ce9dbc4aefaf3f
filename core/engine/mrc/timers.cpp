// What the requester does when feedback fails to come: probe, time out, give up.
#include <array>
#include <bit>
#include <utility>

#include "engine/mrc/requester.hpp"
#include "engine/mrc/retry.hpp"

namespace plait::engine::mrc {

// The connection has one timer, which is never put back. When it fires, one pass over the
// scoreboard finds what is due and when to look again: about once per round trip.
void Requester::expire(Time now) {
  if (queue_.empty()) return rest(now);
  const Time give_up_after = qp_.settings.give_up_after;
  if (now - last_progress_ >= give_up_after) return qp_.fail(Status::peer_silent);
  Time next = give_up_after == never ? never : last_progress_ + give_up_after;

  std::array<Time, max_ports> waiting;
  waiting.fill(never);
  next = std::min(next, time_out_packets(now, waiting));
  if (!qp_.failed()) next = std::min(next, time_out_ack(now, waiting));
  if (qp_.failed()) return;

  const Paths::Verdict verdict = paths_.watch(now, waiting);
  for (PortSet died = verdict.died; died; died &= died - 1) {
    abandon_plane(now, static_cast<Port>(std::countr_zero(died)));
  }
  qp_.set_timer(std::min(next, verdict.next));
  schedule();
}

Time Requester::timeout(Port plane, uint8_t retries) const {
  const Time wait = retry_wait(qp_.settings, retries);
  return qp_.settings.timeout_follows_rtt ? std::max(wait, 4 * paths_.patience(plane)) : wait;
}

// Returns the next timeout, and notes since when each plane has owed feedback.
Time Requester::time_out_packets(Time now, std::span<Time> waiting) {
  Time next = never;
  for (Sequence psn = board_.oldest(); psn < board_.next(); ++psn) {
    Record& record = board_[psn];
    if (record.state != State::in_flight) continue;
    const Transmission& sent = record.latest;
    const Time due = sent.time + timeout(sent.plane, record.nacked ? 0 : record.retries);
    if (due > now) {
      next = std::min(next, due);
      waiting[sent.plane] = std::min(waiting[sent.plane], sent.time);
    } else if (take_retry(qp_.settings, record.retries)) {
      ++timeouts_;
      mark_lost(now, psn, Loss::timeout);
    } else {
      qp_.fail(Status::retries_exceeded);
      break;
    }
  }
  // Needless duplicates are on no record, and must not hold an empty plane's window shut.
  for (Port plane = 0; plane < paths_.count(); ++plane) {
    if (waiting[plane] == never) congestion_->on_departed(plane, congestion_->mark(plane));
  }
  return next;
}

// A message has arrived whole, but its outcome has not been reported.
Time Requester::time_out_ack(Time now, std::span<Time> waiting) {
  if (!awaits_ack() || paths_.up() == 0) return never;
  const auto plane = static_cast<Port>(std::countr_zero(paths_.up()));
  if (now >= ack_awaited_since_ + timeout(plane, ack_retries_)) {
    if (!take_retry(qp_.settings, ack_retries_)) qp_.fail(Status::retries_exceeded);
    ++timeouts_;
    ask_for_ack_ = true;
    ack_awaited_since_ = now;
  }
  waiting[plane] = std::min(waiting[plane], ack_awaited_since_);
  return ack_awaited_since_ + timeout(plane, ack_retries_);
}

void Requester::abandon_plane(Time now, Port plane) {
  paths_.set_down(plane);
  for (Sequence psn = board_.oldest(); psn < board_.next(); ++psn) {
    const Record& record = board_[psn];
    if (record.state == State::in_flight && record.latest.plane == plane) {
      mark_lost(now, psn, Loss::plane_down);
    }
  }
  congestion_->on_plane_down(plane);
  qp_.set_timer(now + paths_.patience(plane));
}

void Requester::port_changed(Time now, Port plane, bool up) {
  if (plane >= paths_.count() || up == bool(paths_.up() & port_bit(plane))) return;
  if (up) {  // only an answered probe proves it
    paths_.probe_soon(plane);
    recently_active_ = true;
    qp_.set_timer(now);
  } else {
    abandon_plane(now, plane);
    schedule();
  }
}

// Nothing is posted. A connection in light use still looks after its paths; an idle one sends
// nothing, sets no timer, and gives its memory back.
void Requester::rest(Time now) {
  if (std::exchange(recently_active_, false)) {
    std::array<Time, max_ports> waiting;
    waiting.fill(never);
    const bool reviving = paths_.watch(now, waiting).next != never;
    qp_.set_timer(now + (reviving ? qp_.settings.max_probe_interval : paths_.patience(0)));
    return;
  }
  queue_.release_if_empty();
  board_.release();
  presumed_lost_.release();
  paths_.release_idle_memory();
}

}  // namespace plait::engine::mrc
