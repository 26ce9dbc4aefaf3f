// The vocabulary that the engine shares with its drivers.
#pragma once

#include <cstdint>
#include <limits>

#include "wire/mrc.hpp"

namespace plait::engine {

using Time = int64_t;  // nanoseconds, from any start that is not in the future
constexpr Time never = std::numeric_limits<Time>::max();
constexpr Time long_ago = -(Time{1} << 60);
constexpr Time microsecond = 1000, millisecond = 1000 * microsecond, second = 1000 * millisecond;

using Node = uint32_t;  // a peer endpoint; only the driver knows its addresses
using Port = uint8_t;   // port p of every node is on plane p
using PortSet = uint32_t;
constexpr Port max_ports = 16;
constexpr PortSet port_bit(unsigned port) { return PortSet{1} << port; }
constexpr PortSet first_ports(unsigned count) { return port_bit(count) - 1; }

// Sequence numbers never wrap inside the engine; only the wire has few bits for them.
using Sequence = int64_t;

// The number nearest to `near` whose low `Bits` bits are `low`.
template <int Bits>
constexpr Sequence unwrap(uint32_t low, Sequence near) {
  const uint32_t ahead = (low - static_cast<uint32_t>(near)) << (32 - Bits);
  return near + (static_cast<int32_t>(ahead) >> (32 - Bits));
}

enum class TrafficClass : uint8_t {  // MRC §7.5.5.1
  no_trim,
  trimmable,
  trimmable_retransmission,
  trimmed,
  trimmed_last_hop,
  control,
};
constexpr size_t traffic_classes = 6;

// What the network layer says about a packet, or is told.
struct Envelope {
  Node node = 0;         // the far end
  uint32_t entropy = 0;  // UDP source port << 16 | low half of the flow label
  Port port = 0;
  TrafficClass traffic_class = TrafficClass::no_trim;
  uint8_t priority = 0;           // which of the fabric's data classes
  bool congested = false;         // ECN congestion experienced
  uint16_t untrimmed_length = 0;  // the UDP length that a trimmed packet, and its NACK, state

  uint16_t source_port() const { return static_cast<uint16_t>(entropy >> 16); }
  bool trimmed() const {
    return traffic_class == TrafficClass::trimmed ||
           traffic_class == TrafficClass::trimmed_last_hop;
  }
};

// A driver that only models time may leave `data` null.
struct Payload {
  const uint8_t* data = nullptr;
  uint32_t size = 0;
};

struct Packet {
  Envelope envelope;
  wire::mrc::Header header;
  Payload payload;
};

struct WriteRequest {
  uint64_t id = 0;  // the caller's; comes back in the completion
  Payload source;
  uint64_t address = 0;
  uint32_t key = 0;
  uint32_t immediate = 0;
  bool has_immediate = false;
};

enum class Status : uint8_t {
  ok,
  flushed,           // an earlier failure ended the connection
  closed,            // by the local user
  peer_silent,       // no progress before the deadline
  retries_exceeded,  // the retry schedule ran out
  invalid_request,   // the peer refused our request, in one of three ways
  remote_access,
  remote_operation,
  peer_invalid_request,  // we refused the peer's request, in the same three
  peer_access,
  peer_overrun,
};

enum class EventKind : uint8_t {
  written,        // `id`, `status`
  immediate,      // `value`, and the `key` that the write named
  failed,         // `status`; the connection's writes have been reported before this
  path_answered,  // `qp` is the node, `value` the probe's id, `id` the time of arrival
  links_changed,  // from the driver: some interface went up or down
  wake,           // from the driver: nothing happened, but waiters should look again
};

struct Event {
  EventKind kind;
  Status status = Status::ok;
  uint32_t qp = 0;
  uint32_t value = 0;
  uint32_t key = 0;
  uint64_t id = 0;
};

// Datagrams that were dropped on arrival, by cause.
struct Drops {
  uint64_t malformed = 0;  // too short, or of another version
  uint64_t corrupt = 0;    // wrong CRC
  uint64_t stale = 0;      // for no live connection, or far outside its window
  uint64_t foreign = 0;    // not from the connection's peer
};

}  // namespace plait::engine
