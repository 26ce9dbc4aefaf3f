// Does a group's work inside the engine, so that once a call is made it needs no Python.
//
// The first failure stops the group on every rank. A rank that waits sends a pulse now and then to
// those it waits for: the transport then finds out if one is dead, while one that is slow answers.
#pragma once

#include "engine/executor/messenger.hpp"
#include "engine/executor/runner.hpp"

namespace plait::engine::executor {

class Executor final : public Worker {
 public:
  // `id` is reported when the group stops, for whatever reason.
  Executor(Engine& engine, uint64_t id, Rank rank, Geometry geometry, Verify verify,
           std::span<const LinkSetup> links, Time pulse, Device* device = nullptr);

  void start(Call call) { runner_.start(std::move(call)); }
  void send(const Transfer& transfer) { messenger_.send(transfer); }
  void receive(const Transfer& transfer) { messenger_.receive(transfer); }
  void abort() { team_.fail(Failure::Cause::aborted, team_.rank); }
  // Gives up what is unfinished. Reports `id` when the peers have all that we sent them.
  void leave(Time now, uint64_t id);
  const std::optional<Failure>& failure() const { return team_.failure; }
  std::vector<Rank> awaited();
  const LinkCounts& counts(Rank peer) const { return team_.mesh.counts(peer); }
  // For tests. One serves this rank's own reductions, and the other its audits.
  Adder& adder(bool for_audits) { return for_audits ? auditor_.adder : runner_.adder; }

  std::vector<uint32_t> qps() const override { return team_.mesh.qps(); }
  bool take(const Event& event) override;
  Time work(Time now) override;
  void stop() override;

 private:
  void handle(Time now, const Mesh::News& news);
  void on_arrival(Time now, Rank peer, uint32_t lane);
  void wake(uint32_t lane);
  void check_departures();
  void on_notice(Rank peer, Notice kind);
  void halt(Time now);
  void tell_if_lost(Time now, Rank peer);
  void flush();

  Team team_;
  Auditor auditor_;
  Runner runner_;
  Messenger messenger_;
  std::vector<Event> events_, batch_;
  const uint64_t id_;
  const Time pulse_;
  Time next_pulse_ = never;
  std::optional<uint64_t> leave_id_;
  bool halted_ = false, told_lost_rank_ = false;
};

}  // namespace plait::engine::executor
