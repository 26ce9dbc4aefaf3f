#pragma once

#include <cstdlib>

#include "engine/types.hpp"

namespace plait::engine {

// Smoothed round-trip time and its mean deviation, with the gains of RFC 6298.
class RttEstimator {
 public:
  explicit RttEstimator(Time guess = 0) : smoothed_(guess) {}

  void add(Time sample) {
    deviation_ += (std::abs(sample - smoothed_) - deviation_) / 4;
    smoothed_ += (sample - smoothed_) / 8;
  }

  Time smoothed() const { return smoothed_; }
  Time deviation() const { return deviation_; }

 private:
  Time smoothed_;
  Time deviation_ = 0;
};

}  // namespace plait::engine
