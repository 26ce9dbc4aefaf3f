// The receiving half of a connection: places packets, reports arrivals, completes in order.
#pragma once

#include <array>

#include "engine/mrc/queue_pair.hpp"
#include "engine/receive_window.hpp"

namespace plait::engine::mrc {

// In a probe's vendor_info: report the whole window, not only the next 64 PSNs.
constexpr uint8_t probe_whole_window = 1;

class Responder {
 public:
  Responder(QueuePair& qp, const ConnectionSetup& setup);

  void post_receives(uint32_t count) { receives_ += count; }
  void set_flow_control(bool enabled) { flow_control_ = enabled; }

  void on_request(Time now, const Packet& packet);
  void on_probe(Time now, const Packet& packet, const hdr::Probe& probe);
  // Tells a requester that keeps trying why the connection is in error.
  void repeat_failure(const Packet& packet);
  // Frees memory that a spell of reordering needed.
  void expire(Time now);
  void prefetch() const { window_.prefetch(); }
  void add_stats(ConnectionStats& stats) const;

 private:
  struct HeldImmediate {
    Sequence psn;
    uint32_t value, key;
  };

  bool admit(const Packet& packet, Sequence psn);
  void accept(const Packet& packet, Sequence psn);
  Status place(const Packet& packet, Sequence psn);
  bool has_valid_length(const Packet& packet, const hdr::Write& write) const;
  void complete_message(Sequence last_psn);
  void refuse(Sequence psn, Status why);
  bool wants_sack(const Packet& packet, Sequence psn);
  uint8_t advertised_mpr() const;

  void send_sack(Time now, const Packet& trigger, int16_t ack_psn_offset);
  void send_nack(const Packet& trigger, hdr::NackReason reason);
  void send_ack(const Packet& trigger);

  QueuePair& qp_;
  ReceiveWindow window_;
  Sequence lowest_unsacked_;
  Sequence refused_psn_ = never;  // the first request that must draw a NAK
  Time release_at_ = never;
  uint64_t received_bytes_ = 0, packets_ = 0, duplicates_ = 0;
  std::vector<HeldImmediate> immediates_;       // by rising PSN
  std::array<uint16_t, max_ports> latest_psn_;  // low bits, for each port
  uint32_t pmtu_;
  uint32_t unsacked_bytes_ = 0;
  uint32_t completed_ = 0;  // messages
  uint32_t receives_ = 0;
  uint16_t next_rqmsn_ = 1;
  std::optional<Port> only_ack_on_;  // the latest transport ACK has gone on this plane alone
  Status refusal_ = Status::ok;
  bool owes_sack_ = false;
  bool flow_control_ = true, backlogged_ = false, penalised_ = false;
};

}  // namespace plait::engine::mrc
