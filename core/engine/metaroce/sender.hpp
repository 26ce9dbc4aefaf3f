// The sending end of a connection's flows. sender.cpp binds packets to FSNs and sends them,
// feedback.cpp reads ACKs and NAKs, and timers.cpp acts on silence.
#pragma once

#include "engine/metaroce/congestion.hpp"

namespace plait::engine::metaroce {

class Sender {
 public:
  Sender(QueuePair& qp, Outbox& outbox, const ConnectionSetup& setup);

  // The outbox has been given something.
  void wake(Time now);
  size_t transmit(Time now, Port port, std::span<Packet> out);

  void on_ack(Time now, const Packet& packet);
  // With nothing to acknowledge, a peer that owes a response shows progress by sending.
  void on_data(Time now) {
    if (!busy_) last_progress_ = now;
  }
  void on_cancel(const hdr::RnrCancel& cancel);
  void on_echo_reply(Time now, const Packet& packet);

  void expire(Time now);
  // A local link or a setting has changed.
  void review_planes(Time now);
  void set_windows(std::span<const uint16_t> windows);
  void abandon();

  bool prefetch(Errand errand, unsigned depth) const;
  Signals signals(Time now);
  void add_stats(ConnectionStats& stats) const;

 private:
  // Sending.
  void schedule();
  size_t resend(Time now, Port port, std::span<Packet> out);
  size_t send_new(Time now, Port port, std::span<Packet> out);
  bool send(Time now, FlowId id, Sequence fsn, uint32_t rate, Packet& packet);
  void end_burst(Time now, FlowId id, std::span<const Packet> burst);

  // What becomes of a packet.
  void settle(FlowId id, Sequence fsn, Fate fate, std::optional<bool> arrived);
  bool mark_arrived(FlowId id, Sequence fsn, Time echoed);
  void mark_lost(FlowId id, Sequence fsn, Cause cause, bool allow_resend = true);
  void retire(FlowId id, Sequence fsn);
  void retire_moot(FlowId id);
  void advance(FlowId id);

  // Calls `visit(flow, fsn, record)` for each packet in this state.
  template <class Visit>
  void for_each_record(Fate state, Visit visit) {
    for (FlowId id = 0; id < paths_.count(); ++id) {
      Scoreboard<Record>& board = paths_[id].board;
      for (Sequence fsn = board.oldest(); fsn < board.next(); ++fsn) {
        if (board[fsn].state == state) visit(id, fsn, board[fsn]);
      }
    }
  }

  // Feedback.
  bool is_credible(Time now, const Flow& flow, const hdr::Saeth& ack, Sequence cumulative,
                   Sequence max);
  uint32_t read_vectors(Time now, const Packet& packet, Sequence cumulative, Sequence max,
                        Time echoed);
  void detect_loss(FlowId id, const hdr::Saeth& ack, Sequence cumulative, Sequence max,
                   Time echoed);
  void measure(Flow& flow, Time rtt);
  void on_nak(Time now, FlowId id, const hdr::Saeth& nak, Sequence fsn);
  void pause(Time now, Time backoff);
  void resume();
  void close_flow(FlowId id);

  // Timers.
  Time rto(const Flow& flow) const;
  void time_out(Time now, FlowId id);
  bool follow_planes(Time now, Port answered, uint16_t peer_ports);
  void reroute(Time now);
  void rest(Time now);

  QueuePair& qp_;
  Outbox& outbox_;
  Paths paths_;
  std::unique_ptr<Congestion> congestion_;
  FlowSet busy_ = 0;       // flows with FSNs outstanding
  FlowSet resending_ = 0;  // flows that may have a packet to resend
  Time last_progress_ = 0, paced_until_ = long_ago;
  Time reordering_ = 0;  // by how much a packet must be overtaken to be lost, in mode `timed`
  Time next_signal_ = 0;
  Time paused_until_ = never, not_ready_since_ = never;
  uint64_t timeouts_ = 0, naks_ = 0;
  uint16_t rate_hint_ = 0;
  uint16_t retries_ = 0;  // timeouts in a row of the flow that has had most, since any ACK
  bool recently_active_ = false;
};

}  // namespace plait::engine::metaroce
