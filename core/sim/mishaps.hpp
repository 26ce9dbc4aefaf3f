// What befalls datagrams as they reach one host, in full mode. It is for fault campaigns.
#pragma once

#include <vector>

#include "engine/random.hpp"
#include "sim/frames.hpp"

namespace plait::sim {

// Strikes a `share` of what comes from `source` on `planes`, from `start` until `end`.
struct Mishap {
  enum class Kind : uint8_t { lose, delay, duplicate, corrupt };

  bool strikes(Time now, const Envelope& envelope) {
    const bool exposed = now >= start && now < end && planes & port_bit(envelope.port) &&
                         (source == none || source == envelope.node);
    if (!exposed || !random.chance(share)) return false;
    ++struck;
    return true;
  }

  Time pick_delay() { return 1 + static_cast<Time>(random.next() % longest_delay); }

  // Flips one bit, as often in the headers as elsewhere, or now and then cuts the datagram short.
  void corrupt(std::vector<uint8_t>& bytes) {
    if (bytes.empty()) return;
    auto size = static_cast<uint32_t>(bytes.size());
    if (random.below(8) == 0) return bytes.resize(random.below(size));
    if (random.below(2) == 0) size = std::min<uint32_t>(size, wire::max_header_size);
    const uint32_t bit = random.below(8 * size);
    bytes[bit / 8] ^= 1 << bit % 8;
  }

  Kind kind;
  Time start, end;
  Node source;  // `none` for any
  PortSet planes;
  double share;
  Time longest_delay;  // of the datagram, or of its copy
  Random random;
  uint64_t struck = 0;
};

}  // namespace plait::sim
