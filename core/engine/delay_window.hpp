// The window law of profile `host`, for one plane of one connection. It knows no protocol.
//
// Once per round trip the window becomes what the plane holds at its delivery rate, plus a small
// allowance for queueing. Loss matters only as far as it exceeds the loss that persists when we
// slow down: the excess is ours, and it sets a ceiling on the window.
#pragma once

#include "engine/types.hpp"

namespace plait::engine {

class DelayWindow {
 public:
  DelayWindow() = default;
  // `peer_buffer` bounds the queueing allowance; 0 leaves it unbounded.
  DelayWindow(uint32_t packet_size, uint32_t peer_buffer);

  uint32_t window() const { return static_cast<uint32_t>(window_); }
  uint32_t in_flight() const { return sent_ - departed_; }
  uint32_t packet_size() const { return packet_size_; }
  Time paced_until() const { return paced_until_; }

  // Returns the plane's running byte count, which marks this packet in later calls.
  uint32_t send(Time now, uint32_t bytes);
  uint32_t mark() const { return sent_; }

  // The marked packet has left the network, and so has everything sent before it: those that
  // were lost must not hold the window shut while their loss is being confirmed.
  void depart(uint32_t mark);
  void count_delivered(Time sent) { delivered_ += sent > last_cut_; }
  void count_lost(Time sent) { lost_ += sent > last_cut_; }
  // Feedback for a data packet of this plane; call it after `depart`.
  void sample(Time now, Time rtt, bool congested);
  // The receiver asks for a window smaller by `bytes`.
  void shrink(float bytes);
  // Nothing is known about the plane any more.
  void restart();

 private:
  void end_round(Time now, Time rtt);
  void follow_rate(float rate, Time rtt);
  void judge_loss(Time now);
  void refresh_base_rtt(Time now);
  void cap(float bytes);
  float smallest() const;

  uint32_t packet_size_ = 0, peer_buffer_ = 0;
  uint32_t sent_ = 0, departed_ = 0;
  float window_ = 0, ceiling_ = 0;
  Time paced_until_ = long_ago;

  Time round_start_ = 0;
  uint32_t round_mark_ = 0, round_departed_ = 0;
  float rates_[2] = {};  // the best delivery rate of the last few rounds, and of the few before
  float base_rtt_ = 0;   // 0 until measured
  float window_before_drain_ = 0;
  Time base_rtt_seen_ = 0;

  Time last_cut_ = long_ago;
  uint32_t delivered_ = 0, lost_ = 0;
  float ambient_loss_ = 0;

  uint8_t rounds_ = 0, clean_rounds_ = 0, futile_cuts_ = 0, drain_rounds_ = 0;
  bool starting_ = true, congested_ = false;
};

}  // namespace plait::engine
