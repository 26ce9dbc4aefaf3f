#include "engine/delay_window.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace plait::engine {
namespace {

constexpr float first_packets = 10, fewest_packets = 2, fewest_queued_packets = 4;
constexpr float largest_window = 1 << 28;

// The allowance is sqrt(rate x this), in bytes and nanoseconds: 16 KB at 10 Mb/s, 110 KB at
// 500 Mb/s and 1 MB at 40 Gb/s. It grows more slowly than the rate, so senders that share a queue
// move towards equal shares, and fast planes still ride out a late thread.
constexpr float allowance_scale = 4096.0f * 50 * millisecond;
constexpr float jitter_gain = 1.125f;  // long paths vary by more than the allowance
constexpr float pacing_gain = 1.25f;
constexpr uint8_t rounds_per_rate = 4;

constexpr Time base_rtt_lifetime = 5 * second;
constexpr uint8_t rounds_to_drain = 2;

constexpr uint32_t loss_sample_packets = 256;
constexpr float negligible_loss = 0.005f;
constexpr float cut_factor = 0.8f;
constexpr uint8_t cuts_to_acquit = 3;

}  // namespace

DelayWindow::DelayWindow(uint32_t packet_size, uint32_t peer_buffer)
    : packet_size_(packet_size),
      peer_buffer_(peer_buffer),
      window_(first_packets * packet_size),
      ceiling_(largest_window) {}

void DelayWindow::restart() {
  const uint32_t sent = sent_;
  *this = DelayWindow(packet_size_, peer_buffer_);
  sent_ = departed_ = sent;
}

float DelayWindow::smallest() const { return fewest_packets * packet_size_; }

uint32_t DelayWindow::send(Time now, uint32_t bytes) {
  if (in_flight() == 0) {  // idle time is no part of a round
    round_start_ = now;
    round_mark_ = round_departed_ = sent_;
  }
  // Spread the window over the base RTT. Only long paths notice: on short ones this is far
  // above the link's rate.
  const Time slack = std::min(millisecond, static_cast<Time>(base_rtt_ / 16));
  paced_until_ = std::max(paced_until_, now - slack) +
                 static_cast<Time>(bytes * base_rtt_ / (pacing_gain * window_));
  return sent_ += bytes;
}

void DelayWindow::depart(uint32_t mark) {
  if (mark - departed_ <= in_flight()) departed_ = mark;
}

void DelayWindow::sample(Time now, Time rtt, bool congested) {
  congested_ |= congested;
  if (base_rtt_ == 0 || rtt <= base_rtt_) {
    base_rtt_ = static_cast<float>(std::max<Time>(rtt, 1));
    base_rtt_seen_ = now;
  }
  if (static_cast<int32_t>(departed_ - round_mark_) > 0 && now > round_start_) end_round(now, rtt);
}

void DelayWindow::end_round(Time now, Time rtt) {
  const float bytes = static_cast<float>(departed_ - round_departed_);
  const float rate = bytes / static_cast<float>(now - round_start_);
  // After a pause in sending, a round ends at the first reply; what is in flight counts as use.
  const bool window_used = bytes + in_flight() >= window_ / 2;
  round_start_ = now;
  round_mark_ = sent_;
  round_departed_ = departed_;

  if (drain_rounds_ > 0) {
    if (--drain_rounds_ > 0) return;
    base_rtt_ = static_cast<float>(std::max<Time>(rtt, 1));
    base_rtt_seen_ = now;
    window_ = std::min(window_before_drain_, ceiling_);
    return;
  }
  judge_loss(now);
  if (!window_used) return;  // the rate says nothing about the plane
  follow_rate(rate, rtt);
  refresh_base_rtt(now);
}

void DelayWindow::follow_rate(float latest, Time rtt) {
  // The best of several rounds, so that a paused thread does not look like a slow plane.
  if (++rounds_ % rounds_per_rate == 0) rates_[1] = std::exchange(rates_[0], 0.0f);
  rates_[0] = std::max(rates_[0], latest);
  const float rate = std::max(rates_[0], rates_[1]);

  float allowance = std::sqrt(rate * allowance_scale);
  if (peer_buffer_) allowance = std::min(allowance, static_cast<float>(peer_buffer_));
  allowance = std::max(allowance, fewest_queued_packets * packet_size_);
  float target = jitter_gain * rate * base_rtt_ + allowance;

  const float queued = rate * (static_cast<float>(rtt) - base_rtt_);
  const float queue_wanted = target - rate * base_rtt_;
  if (queued < queue_wanted / 4) {
    target = std::max(target, window_ * (starting_ ? 2 : 1.25f));
  } else {
    starting_ = false;
  }

  // Near the last overflow the ceiling creeps, and it speeds up the longer nothing is lost.
  if (target > ceiling_) {
    clean_rounds_ = std::min(clean_rounds_ + 1, 32);
    ceiling_ += std::max(packet_size_ / 4.0f, ceiling_ * clean_rounds_ * clean_rounds_ / 4096);
  }
  window_ = std::max(smallest(), std::min({target, 2 * window_, ceiling_, largest_window}));
}

void DelayWindow::judge_loss(Time now) {
  if (std::exchange(congested_, false)) cap(window_ * 0.875f);

  const float packets = static_cast<float>(delivered_ + lost_);
  const float expected = packets * (ambient_loss_ + negligible_loss);
  if (lost_ > expected + 2.5f * std::sqrt(expected) + 2) {
    // This cut is deep enough to end an overflow. Loss that outlives several is not ours.
    const float share = lost_ / packets;
    if (++futile_cuts_ < cuts_to_acquit) {
      cap(window_ * cut_factor * std::max(0.5f, 1 - share + ambient_loss_));
      last_cut_ = now;
    } else {
      ambient_loss_ = (ambient_loss_ + share) / 2;
      futile_cuts_ = cuts_to_acquit - 2;
    }
    delivered_ = lost_ = 0;
  } else if (packets >= std::max<float>(loss_sample_packets, 2 * window_ / packet_size_)) {
    ambient_loss_ += (lost_ / packets - ambient_loss_) / 8;
    futile_cuts_ = 0;
    delivered_ = lost_ = 0;
  }
}

// A route may have grown longer. The only way to tell is to empty our share of the queue.
void DelayWindow::refresh_base_rtt(Time now) {
  if (now - base_rtt_seen_ < base_rtt_lifetime) return;
  drain_rounds_ = rounds_to_drain;
  window_before_drain_ = window_;
  window_ = std::max(smallest(), std::max(rates_[0], rates_[1]) * base_rtt_ / 2);
}

void DelayWindow::shrink(float bytes) { cap(window_ - bytes); }

void DelayWindow::cap(float bytes) {
  window_ = ceiling_ = std::max(smallest(), bytes);
  clean_rounds_ = 0;
  starting_ = false;
}

}  // namespace plait::engine
