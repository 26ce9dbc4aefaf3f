// The retry schedule (§7.4.1, §7.4.2).
#pragma once

#include <algorithm>

#include "engine/mrc/settings.hpp"

namespace plait::engine::mrc {

constexpr uint8_t retry_for_ever = 25;  // as the exponential count

// How long to wait after a packet's latest transmission, `retries` of which were retries.
inline Time retry_wait(const Settings& settings, uint8_t retries) {
  constexpr int longest_exponent = 24;
  const int doublings = std::max(0, retries - settings.linear_retries);
  return Time{1024} << std::min(settings.timeout_exponent + doublings, longest_exponent);
}

// Counts one more retry. False if the schedule has none left.
inline bool take_retry(const Settings& settings, uint8_t& retries) {
  if (settings.exponential_retries < retry_for_ever &&
      retries >= settings.linear_retries + settings.exponential_retries) {
    return false;
  }
  retries += retries < UINT8_MAX;
  return true;
}

}  // namespace plait::engine::mrc
