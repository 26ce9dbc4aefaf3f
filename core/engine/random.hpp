#pragma once

#include <cstdint>

namespace plait::engine {

// SplitMix64. It picks paths and faults; secrets come from the caller.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t z = state_ += 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
  }

  uint32_t below(uint32_t bound) { return static_cast<uint32_t>((next() >> 32) * bound >> 32); }
  bool chance(double probability) { return (next() >> 11) * 0x1p-53 < probability; }

 private:
  uint64_t state_;
};

}  // namespace plait::engine
