// Congestion control, as a policy that sets the requester's pace. It has no timer of its own:
// each call first catches up with the time that it is given.
#pragma once

#include <memory>

#include "engine/roce/settings.hpp"

namespace plait::engine::roce {

class RateControl {
 public:
  virtual ~RateControl() = default;

  virtual void on_cnp(Time now) = 0;
  // Counts a packet, and returns the rate to pace it at, in bytes per nanosecond.
  virtual double send(Time now, uint32_t bytes) = 0;
};

// `settings` must outlive it.
std::unique_ptr<RateControl> make_dcqcn(const DcqcnSettings& settings, double link_rate);

}  // namespace plait::engine::roce
