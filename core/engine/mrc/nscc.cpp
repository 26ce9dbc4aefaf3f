// Network-signal congestion control: MRC §8 and UET 1.0.1 §3.6.13. One window for all planes.
#include <algorithm>
#include <cmath>

#include "engine/mrc/congestion.hpp"

namespace plait::engine::mrc {
namespace {

class Nscc final : public Congestion {
 public:
  Nscc(const Settings& settings, uint32_t mtu)
      : nscc_(*settings.nscc),
        mtu_(mtu),
        sack_threshold_(settings.sack_threshold),
        ports_(settings.ports),
        base_rtt_(nscc_.base_rtt),
        window_(max_window()) {}

  Grant grant(Time, Port, uint32_t wanted, bool idle) const override {
    // A transport ACK frees no bytes, so after a lost SACK the count alone could stop us for good.
    const bool full =
        nscc_.needs_whole_packet ? in_flight_ + mtu_ > window_ : in_flight_ >= window_;
    if (full) return {.packets = idle};
    if (wanted == 1) return {.packets = 1};
    const double room = std::ceil((window_ - in_flight_) / mtu_);
    const double share = std::ceil(window_ / mtu_ / (2 * ports_));  // leave some for each plane
    return {.packets = static_cast<uint32_t>(std::min<double>({room, share, 1.0 * wanted}))};
  }

  uint32_t send(Time, Port, uint32_t size) override {
    in_flight_ += size;
    return 0;
  }

  bool wants_ack(Port, uint32_t) override {
    return window_ - in_flight_ < mtu_ || window_ < sack_threshold_;
  }

  void on_feedback(Time now, const Feedback& feedback) override {
    const double bytes = feedback.received_bytes;
    in_flight_ -= bytes;
    achieved_ += bytes;
    ignored_ += bytes;
    adjust_bytes_ += bytes;
    const bool penalised = apply_penalty(feedback);
    if (feedback.rtt == 0) return;

    base_rtt_ = std::min(base_rtt_, feedback.rtt);
    const Time delay = feedback.rtt - base_rtt_;
    const bool late = delay >= nscc_.target_delay;
    // A long delay without a mark is probably one odd path, and must not sway the mean.
    add_delay(delay > nscc_.target_delay && !feedback.congested ? base_rtt_ / 4 : delay);
    if (quick_adapt(now, feedback.congested, delay)) return;

    if (feedback.congested) {
      if (late) decrease(now);
    } else if (!penalised) {
      increase(bytes, delay);
    }
    if (!penalised) pay_credit(now);
    clamp();
  }

  void on_loss(Time now, const Transmission& lost, Loss kind) override {
    in_flight_ -= lost.size;
    if (kind == Loss::refused || kind == Loss::plane_down) return;
    if (kind == Loss::trimmed) {
      add_delay(nscc_.base_rtt);
      ignored_ += lost.size;
      saw_trim_ = true;
      if (quick_adapt(now, true, 0)) return;
    }
    window_ -= lost.size;
    clamp();
  }

  // rcvd_bytes will free this packet's bytes, and `on_loss` has done so already.
  void on_found(const Transmission& packet) override { in_flight_ += packet.size; }

  uint64_t window(Port) const override { return static_cast<uint64_t>(window_); }

 private:
  double max_window() const {
    return std::max(mtu_, nscc_.max_window_bdps * nscc_.link_rate * base_rtt_);
  }
  void clamp() { window_ = std::clamp(window_, mtu_, max_window()); }
  void add_delay(Time delay) { mean_delay_ += nscc_.delay_weight * (delay - mean_delay_); }

  bool apply_penalty(const Feedback& feedback) {
    if (feedback.penalty > 0) {
      if (saved_window_ == 0) saved_window_ = window_;
      const double cut = feedback.penalty / 128.0 * feedback.received_bytes;
      window_ = std::max(mtu_, std::min(window_, in_flight_) - cut);
      return true;
    }
    if (feedback.restore_window && saved_window_ > 0) {
      window_ = saved_window_;
      saved_window_ = 0;
    }
    return false;
  }

  void increase(double bytes, Time delay) {
    if (delay >= nscc_.target_delay) {
      credit_ += nscc_.fair_increase * mtu_ * bytes;
      calm_bytes_ = 0;
      fast_increase_ = false;
      return;
    }
    const bool calm = delay < nscc_.near_zero_delay;
    calm_bytes_ = calm ? calm_bytes_ + bytes : 0;
    fast_increase_ = calm && (fast_increase_ || calm_bytes_ > window_);
    if (fast_increase_) {
      window_ += nscc_.fast_increase * bytes;
    } else {
      credit_ += nscc_.alpha * mtu_ * bytes * (nscc_.target_delay - delay);
    }
  }

  void decrease(Time now) {
    fast_increase_ = false;
    calm_bytes_ = 0;
    if (mean_delay_ <= nscc_.target_delay || now - last_decrease_ <= base_rtt_) return;
    const double excess = (mean_delay_ - nscc_.target_delay) / mean_delay_;
    window_ *= std::max(1 - nscc_.gamma * excess, nscc_.max_decrease);
    last_decrease_ = now;
  }

  void pay_credit(Time now) {
    if (last_adjust_ == long_ago) last_adjust_ = now;
    const bool period_over = now - last_adjust_ >= nscc_.base_rtt;
    if (!period_over && adjust_bytes_ <= nscc_.adjust_packets * mtu_) return;
    window_ += credit_ / window_;
    if (period_over) {
      window_ += nscc_.eta * mtu_;
      last_adjust_ = now;
    }
    credit_ = adjust_bytes_ = 0;
  }

  // Under heavy congestion, drops the window straight to what the last epoch delivered. Returns
  // true if it claims this signal, which then has no other effect.
  bool quick_adapt(Time now, bool congested, Time delay) {
    bool claimed = congested && ignored_ < to_ignore_;
    if (!claimed && now > epoch_end_) {
      const bool severe = saw_trim_ || delay > nscc_.quick_adapt_delay;
      if (epoch_end_ != long_ago && severe &&
          achieved_ < max_window() / (1 << nscc_.quick_adapt_gate)) {
        window_ = std::max(achieved_, mtu_);
        to_ignore_ = in_flight_;
        ignored_ = 0;
        claimed = true;
      }
      achieved_ = 0;
      saw_trim_ = false;
      epoch_end_ = now + base_rtt_ + nscc_.target_delay;
    }
    if (claimed) credit_ = adjust_bytes_ = 0;
    return claimed;
  }

  const NsccSettings& nscc_;
  const double mtu_;
  const uint32_t sack_threshold_;
  const Port ports_;
  bool fast_increase_ = false, saw_trim_ = false;
  Time base_rtt_;
  double window_;
  double in_flight_ = 0;  // rcvd_bytes rounds up, so this can dip below zero
  double saved_window_ = 0;
  double credit_ = 0, adjust_bytes_ = 0, calm_bytes_ = 0;
  double mean_delay_ = 0;
  double achieved_ = 0, to_ignore_ = 0, ignored_ = 0;
  Time last_adjust_ = long_ago, last_decrease_ = long_ago, epoch_end_ = long_ago;
};

}  // namespace

std::unique_ptr<Congestion> make_nscc(const Settings& settings, uint32_t mtu) {
  return std::make_unique<Nscc>(settings, mtu);
}

}  // namespace plait::engine::mrc
