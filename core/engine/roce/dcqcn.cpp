// DCQCN's reaction point (Zhu et al., SIGCOMM 2015).
#include <algorithm>
#include <cmath>

#include "engine/roce/rate_control.hpp"

namespace plait::engine::roce {
namespace {

// Halving a gap never closes it, so this share of the link counts as all of it.
constexpr double recovered = 0.9999;

class Dcqcn final : public RateControl {
 public:
  Dcqcn(const DcqcnSettings& settings, double link_rate)
      : settings_(settings), link_rate_(link_rate), rate_(link_rate), target_(link_rate) {}

  void on_cnp(Time now) override {
    catch_up(now);
    if (now - last_cut_ >= settings_.cut_interval) {
      cut(now);
    } else {
      cut_due_ = last_cut_ + settings_.cut_interval;
    }
    alpha_ = (1 - settings_.gain) * alpha_at(now) + settings_.gain;
    last_cnp_ = now;
  }

  double send(Time now, uint32_t bytes) override {
    catch_up(now);
    const double rate = rate_;
    if (settings_.increase_bytes == 0) return rate;
    for (bytes_ += bytes; rate_ < link_rate_ && bytes_ >= settings_.increase_bytes;) {
      bytes_ -= settings_.increase_bytes;
      increase(byte_stage_);
    }
    return rate;
  }

 private:
  // Alpha stays at 1 until the first CNP.
  double alpha_at(Time time) const {
    const Time quiet_periods = last_cnp_ < time ? (time - last_cnp_) / settings_.alpha_interval : 0;
    return alpha_ * std::pow(1 - settings_.gain, static_cast<double>(quiet_periods));
  }

  void catch_up(Time now) {
    while (std::min(cut_due_, increase_due_) <= now) {
      if (cut_due_ <= increase_due_) {
        cut(cut_due_);
      } else {
        increase_due_ += settings_.increase_interval;
        increase(timer_stage_);
      }
    }
  }

  void cut(Time time) {
    if (settings_.clamp_target || timer_stage_ > 0 || byte_stage_ > 0) target_ = rate_;
    rate_ = std::max(rate_ * (1 - alpha_at(time) / 2), std::min(settings_.min_rate, link_rate_));
    timer_stage_ = byte_stage_ = 0;
    bytes_ = 0;
    last_cut_ = time;
    cut_due_ = never;
    increase_due_ = time + settings_.increase_interval;
  }

  void increase(uint32_t& stage) {
    ++stage;
    const uint32_t steps = settings_.fast_recovery_steps;
    if (std::max(timer_stage_, byte_stage_) > steps) {
      // With no byte counter to wait for, one additive step comes before the hyper steps.
      const uint32_t slower =
          settings_.increase_bytes ? std::min(timer_stage_, byte_stage_) : timer_stage_ - 1;
      target_ += slower > steps ? settings_.hyper_step : settings_.additive_step;
      target_ = std::min(target_, link_rate_);
    }
    rate_ = (rate_ + target_) / 2;
    if (rate_ >= recovered * link_rate_) {
      rate_ = link_rate_;
      increase_due_ = never;
    }
  }

  const DcqcnSettings& settings_;
  const double link_rate_;
  double rate_, target_;
  double alpha_ = 1;  // as of the last CNP
  Time last_cnp_ = never, last_cut_ = long_ago;
  Time cut_due_ = never, increase_due_ = never;
  uint64_t bytes_ = 0;
  uint32_t timer_stage_ = 0, byte_stage_ = 0;
};

}  // namespace

std::unique_ptr<RateControl> make_dcqcn(const DcqcnSettings& settings, double link_rate) {
  return std::make_unique<Dcqcn>(settings, link_rate);
}

}  // namespace plait::engine::roce
