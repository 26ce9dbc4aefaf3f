// What the sender does when ACKs fail to come: resend, change path, give up.
#include <bit>

#include "engine/metaroce/sender.hpp"

namespace plait::engine::metaroce {
namespace {

constexpr int max_doublings = 20;

}  // namespace

Time Sender::rto(const Flow& flow) const {  // §4.5.2
  const Settings& settings = qp_.settings();
  // A guess counts as a first sample would.
  const Time spread = flow.latest_rtt ? 4 * flow.rtt.deviation() : 2 * flow.rtt.smoothed();
  const Time measured = std::max(flow.rtt.smoothed() + spread + settings.rho, flow.latest_rtt);
  Time wait = std::max(settings.min_rto, within_patience(measured, settings.give_up_after));
  if (flow.retries > settings.linear_retries) {
    const int doublings = std::min(flow.retries - settings.linear_retries, max_doublings);
    wait = std::max(wait, std::min(wait << doublings, settings.max_probe_interval));
  }
  return std::min(wait, settings.max_rto);
}

// The connection has one timer, which is never put back. When it fires, each part finds what is
// due and sets it again.
void Sender::expire(Time now) {
  const Settings& settings = qp_.settings();
  outbox_.expire(now);
  if (!busy_ && outbox_.empty()) return rest(now);
  recently_active_ = true;

  if (now >= after(not_ready_since_, settings.hrnr_timeout))
    return qp_.fail(Status::peer_not_ready);
  if (now >= paused_until_) resume();
  const bool owed_nothing = !busy_ && paths_.usable() && !outbox_.awaits_response();
  if (outbox_.paused() || owed_nothing) last_progress_ = now;
  const Time give_up = after(last_progress_, settings.give_up_after);
  if (now >= give_up) return qp_.fail(Status::peer_silent);

  for (FlowSet left = busy_; left; left &= left - 1) {
    const auto id = static_cast<FlowId>(std::countr_zero(left));
    if (now >= paths_[id].expires) time_out(now, id);
    qp_.set_timer(paths_[id].expires);
  }
  if (settings.retry_count && retries_ > settings.retry_count) {
    return qp_.fail(Status::retries_exceeded);
  }
  outbox_.complete(now);
  qp_.set_timer(std::min(
      {give_up, paused_until_, paths_.try_to_revive(now), now + settings.max_probe_interval}));
  schedule();
}

void Sender::time_out(Time now, FlowId id) {  // §4.5.3, §4.6
  const Settings& settings = qp_.settings();
  Flow& flow = paths_[id];
  Scoreboard<Record>& board = flow.board;
  retire_moot(id);
  if (board.empty()) return;
  // With nothing in flight it is waiting for its turn or for the end of a pause, not for an ACK.
  if (board.in_flight() > 0 || (board.lost() > 0 && flow.resends_allowed == 0)) {
    ++timeouts_;
    const bool moved = paths_.on_timeout(now, flow);
    flow.retries += flow.retries < UINT8_MAX;
    retries_ = std::max<uint16_t>(retries_, flow.retries);
    const uint32_t count = settings.resend_count ? settings.resend_count : UINT32_MAX;
    uint32_t marked = 0;
    flow.resends_allowed = settings.sack_mode == SackMode::timed ? flow.resends_allowed : 0;
    for (Sequence fsn = board.oldest(); fsn < board.next(); ++fsn) {
      if (board[fsn].state != Fate::in_flight && board[fsn].state != Fate::lost) continue;
      // The answer to the first few will show what else is lost.
      if (marked == count && settings.sack_mode == SackMode::timed) break;
      mark_lost(id, fsn, Cause::timeout, marked++ < count);
    }
    if (moved) reroute(now);
  }
  flow.expires = now + rto(flow);
}

void Sender::review_planes(Time now) {
  for (Port port = 0; port < paths_.plane_count(); ++port) paths_.probe_soon(port);
  paths_.refresh();
  reroute(now);
  schedule();
}

// Flows leave the planes that cannot be used, and return to those that can. What a dead plane
// was carrying goes again at once; what a drained one is carrying may arrive in peace.
void Sender::reroute(Time now) {
  PortSet died = 0;
  for_each_record(Fate::in_flight, [&](FlowId id, Sequence fsn, const Record& record) {
    if (paths_.works(record.port) || paths_.usable() & port_bit(record.port)) return;
    died |= port_bit(record.port);
    mark_lost(id, fsn, Cause::failover);
  });
  for (FlowId id = 0; id < paths_.count(); ++id) {
    const Port port = paths_[id].port;
    paths_.reroute(id);
    if (paths_[id].port != port && !paths_.works(port)) died |= port_bit(port);
  }
  for (; died; died &= died - 1)
    congestion_->on_plane_down(static_cast<Port>(std::countr_zero(died)));
  qp_.set_timer(now + qp_.settings().min_rto);
}

// Nothing is posted. A connection in light use still looks after its planes; an idle one sends
// nothing, sets no timer, and gives its memory back.
void Sender::rest(Time now) {
  not_ready_since_ = never;
  resume();
  if (std::exchange(recently_active_, false)) {
    paths_.try_to_revive(now);
    return qp_.set_timer(now + qp_.settings().min_rto);
  }
  outbox_.release_idle_memory();
  for (FlowId id = 0; id < paths_.count(); ++id) paths_[id].board.release();
}

}  // namespace plait::engine::metaroce
