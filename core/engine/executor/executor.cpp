#include "engine/executor/executor.hpp"

namespace plait::engine::executor {

using Cause = Failure::Cause;
using News = Mesh::News;

Executor::Executor(Engine& engine, uint64_t id, Rank rank, Geometry geometry, Verify verify,
                   std::span<const LinkSetup> links, Time pulse, Device* device)
    : team_(engine, rank, geometry, verify, links, device),
      auditor_(team_),
      runner_(team_, auditor_),
      messenger_(team_),
      id_(id),
      pulse_(pulse) {}

void Executor::leave(Time now, uint64_t id) {
  if (team_.failure) halt(now);
  if (!std::exchange(halted_, true)) {
    team_.mesh.send_receipts(now);
    team_.mesh.halt();
    for (Rank peer = 0; peer < team_.mesh.ranks(); ++peer) {
      if (!team_.departed.contains(peer))
        team_.mesh.notify(now, peer, Notice::leave, runner_.finished());
    }
    team_.report(id_, Status::closed);
  }
  leave_id_ = id;
}

bool Executor::take(const Event& event) {
  const bool own = team_.mesh.owns(event);
  if (own || event.kind == EventKind::failed) events_.push_back(event);
  return own;
}

Time Executor::work(Time now) {
  batch_.swap(events_);
  for (const Event& event : batch_) handle(now, team_.mesh.read(now, event));
  batch_.clear();

  bool more = false;
  if (!halted_ && !team_.failure) {
    messenger_.work(now);
    auditor_.work(now);
    more = runner_.work(now);
    if (!more) team_.mesh.send_receipts(now);  // or they may yet go along with room
    check_departures();
  }
  if (team_.failure) halt(now);
  if (halted_) {
    if (!team_.mesh.is_borrowing()) flush();
    if (leave_id_ && team_.mesh.is_quiet()) team_.report(*std::exchange(leave_id_, {}), Status::ok);
    return events_.empty() ? never : now;
  }

  if (now >= next_pulse_) {
    next_pulse_ = never;
    for (const Rank peer : awaited()) {
      if (team_.mesh.is_quiet(peer) && !team_.departed.contains(peer)) {
        team_.mesh.notify(now, peer, Notice::pulse, runner_.state());
      }
    }
  }
  if (next_pulse_ == never && !(runner_.is_idle() && messenger_.is_idle()))
    next_pulse_ = after(now, pulse_);
  return more || team_.failure || !events_.empty() ? now : std::min(next_pulse_, runner_.due());
}

void Executor::handle(Time now, const News& news) {
  if (news.kind == News::Kind::too_late) return tell_if_lost(now, news.peer);
  if (halted_ || team_.failure) return;
  switch (news.kind) {
    case News::Kind::arrival:
      on_arrival(now, news.peer, news.about);
      [[fallthrough]];
    case News::Kind::room:
      wake(news.about);
      break;
    case News::Kind::notice:
      return on_notice(news.peer, static_cast<Notice>(news.about));
    case News::Kind::lost:
      // A rank that has left had all that it needed of ours.
      if (!team_.departed.contains(news.peer)) return team_.fail(Cause::lost, news.peer);
      break;
    case News::Kind::nothing:
    case News::Kind::too_late:
      break;
  }
  while (const std::optional<Lender> lender = team_.mesh.take_returned()) {
    lender->lane < team_.mesh.geometry().lanes ? runner_.on_returned(*lender)
                                               : messenger_.on_returned(*lender);
  }
}

void Executor::on_arrival(Time now, Rank peer, uint32_t lane) {
  Mesh& mesh = team_.mesh;
  while (const Message* message = team_.failure ? nullptr : mesh.admit(now, peer, lane)) {
    if (lane < mesh.geometry().lanes) {
      runner_.check(peer, message->footer.trailer);
      continue;
    }
    lane == mesh.geometry().send_lane() ? messenger_.on_message(peer, *message)
                                        : auditor_.on_message(peer, *message);
    mesh.release_oldest(now, peer, lane);
  }
}

void Executor::wake(uint32_t lane) {
  if (lane < team_.mesh.geometry().lanes) runner_.wake(lane);
  if (lane == team_.mesh.geometry().audit_lane()) runner_.wake_all();
}

void Executor::check_departures() {
  for (const auto& [peer, finished] : team_.departed) {
    if (team_.mesh.misses_message(peer)) team_.blame(Cause::irreplaceable, peer, team_.rank);
    if (team_.mesh.misses_receipt(peer)) team_.fail(Cause::left, peer);
  }
}

void Executor::on_notice(Rank peer, Notice kind) {
  const Mesh& mesh = team_.mesh;
  if (kind == Notice::pulse) {
    runner_.check(peer, mesh.notice<Trailer>(peer, kind));
  } else if (kind == Notice::leave) {
    team_.departed[peer] = mesh.notice<uint64_t>(peer, kind);
    runner_.check_departures();
  } else if (const auto told = mesh.notice<Failure>(peer, kind);
             told.cause <= Cause::garbled && std::min({told.rank, told.other, told.witness}) >= 0 &&
             std::max({told.rank, told.other, told.witness}) < mesh.ranks()) {
    team_.failure = told;
  } else {
    team_.fail(Cause::garbled, peer);
  }
}

// Everyone passes a failure on, in case its witness cannot.
void Executor::halt(Time now) {
  if (std::exchange(halted_, true)) return;
  team_.mesh.halt();
  const Failure& failure = *team_.failure;
  for (Rank peer = 0; peer < team_.mesh.ranks(); ++peer) {
    const bool gone =
        team_.departed.contains(peer) || (failure.cause == Cause::lost && peer == failure.rank);
    if (!gone && peer != failure.witness) team_.mesh.notify(now, peer, Notice::failure, failure);
  }
  team_.report(id_, Status::flushed);
}

// A rank that was given up may come back. Its pulses are acknowledged, so it would wait for ever.
void Executor::tell_if_lost(Time now, Rank peer) {
  const std::optional<Failure>& failure = team_.failure;
  const bool lost = failure && failure->cause == Cause::lost && failure->rank == peer;
  if (lost && !std::exchange(told_lost_rank_, true)) {
    team_.mesh.notify(now, peer, Notice::failure, *failure);
  }
}

std::vector<Rank> Executor::awaited() {
  std::vector<Rank> peers;
  if (halted_) return peers;
  runner_.add_awaited(peers);
  messenger_.add_awaited(peers);
  auditor_.add_awaited(peers);
  for (Rank peer = 0; peer < team_.mesh.ranks(); ++peer) {
    if (team_.mesh.misses_message(peer)) peers.push_back(peer);
  }
  std::ranges::sort(peers);
  peers.erase(std::unique(peers.begin(), peers.end()), peers.end());
  return peers;
}

void Executor::flush() {
  runner_.flush(Status::flushed);
  messenger_.flush(Status::flushed);
}

void Executor::stop() {
  team_.mesh.close();  // so that the engine lets go of every buffer
  if (!std::exchange(halted_, true)) team_.report(id_, Status::closed);
  flush();
  if (leave_id_) team_.report(*leave_id_, Status::closed);
}

}  // namespace plait::engine::executor
