// Seeded fault injection. It acts on arriving packets, one by one, after any batch has been split:
// the fate of a plane's n-th packet depends on the seed and on n alone.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "engine/random.hpp"
#include "udp/system.hpp"

namespace plait::udp {

struct FaultSettings {
  double loss = 0, reordering = 0, duplication = 0, corruption = 0;  // shares of packets
  Time reordering_delay = 0;
  PortSet cut = 0;  // nothing passes, either way
  uint64_t seed = 0;
};

// A UDP payload, with what the socket said about it.
struct Arrival {
  std::span<uint8_t> bytes;
  wire::UdpFlow flow;
  Port port = 0;
  uint8_t traffic_class = 0;  // DSCP and ECN
  uint16_t likely_ip_id = 0;
};

class Faults {
 public:
  void configure(const FaultSettings& settings) {
    settings_ = settings;
    active_ = settings.cut ||
              settings.loss + settings.reordering + settings.duplication + settings.corruption > 0;
    Random seeds(settings.seed);
    streams_.clear();
    for (Port port = 0; port < max_ports; ++port) streams_.emplace_back(seeds.next());
  }

  bool active() const { return active_; }
  bool is_cut(Port port) const { return settings_.cut & port_bit(port); }
  Time deadline() const { return held_.empty() ? never : held_.front().until; }

  // Passes the packet to `deliver` once, twice, later or never. False if it is dropped.
  template <class Deliver>
  bool apply(Time now, const Arrival& arrival, Deliver deliver) {
    Random dice(streams_[arrival.port].next());
    if (dice.chance(settings_.loss) || is_cut(arrival.port)) return false;
    if (dice.chance(settings_.corruption) && !arrival.bytes.empty()) {
      const uint32_t bit = dice.below(static_cast<uint32_t>(8 * arrival.bytes.size()));
      arrival.bytes[bit / 8] ^= 1 << bit % 8;
    }
    if (dice.chance(settings_.duplication)) deliver(arrival);
    if (dice.chance(settings_.reordering)) {
      held_.push_back({now + settings_.reordering_delay,
                       arrival,
                       {arrival.bytes.begin(), arrival.bytes.end()}});
    } else {
      deliver(arrival);
    }
    return true;
  }

  template <class Deliver>
  void release(Time now, Deliver deliver) {
    for (; deadline() <= now; held_.pop_front()) {
      Held& held = held_.front();
      held.arrival.bytes = held.bytes;
      deliver(held.arrival);
    }
  }

 private:
  struct Held {
    Time until;
    Arrival arrival;
    std::vector<uint8_t> bytes;
  };

  FaultSettings settings_;
  bool active_ = false;
  std::vector<Random> streams_;
  std::deque<Held> held_;
};

}  // namespace plait::udp
