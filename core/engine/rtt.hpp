#pragma once

#include <algorithm>
#include <cstdlib>

#include "engine/types.hpp"

namespace plait::engine {

// Smoothed round-trip time and its mean deviation, by default with the gains of RFC 6298.
class RttEstimator {
 public:
  explicit RttEstimator(Time guess = 0) : smoothed_(guess) {}

  void add(Time sample, unsigned gain_shift = 3) {
    deviation_ += (std::abs(sample - smoothed_) - deviation_) / 4;
    smoothed_ += (sample - smoothed_) / (Time{1} << gain_shift);
  }

  void restart(Time first_sample) {
    smoothed_ = first_sample;
    deviation_ = first_sample / 2;
  }

  Time smoothed() const { return smoothed_; }
  Time deviation() const { return deviation_; }

 private:
  Time smoothed_;
  Time deviation_ = 0;
};

// A peer's pause is measured as a round trip, so a wait that follows from those may be very long.
// It must leave time for several more tries before the peer is given up.
constexpr Time within_patience(Time wait, Time give_up_after) {
  return std::min(wait, give_up_after / 10);
}

}  // namespace plait::engine
