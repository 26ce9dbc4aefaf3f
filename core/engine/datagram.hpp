// Packets to UDP payloads and back, for drivers that carry real bytes.
#pragma once

#include "engine/types.hpp"

namespace plait::engine {

constexpr size_t max_trailer_size = 3 + wire::icrc_size;

// The bytes that go before and after a packet's payload.
struct Framing {
  size_t header, trailer;
};

// Writes the headers to `header` and the pad and CRC to `trailer`, leaving the payload in place.
inline Framing seal(const Packet& packet, const wire::UdpFlow& flow, uint16_t ip_id,
                    uint8_t* header, uint8_t* trailer) {
  const Payload& payload = packet.payload;
  const size_t header_size = wire::mrc::encode(packet.header, payload.size, header);
  const size_t pad = wire::mrc::pad_size(payload.size);
  wire::store_le32(
      wire::Writer(trailer).fill(pad).position(),
      wire::icrc(flow, ip_id, {header, header_size}, {payload.data, payload.size}, pad));
  return {header_size, pad + wire::icrc_size};
}

// Completes a packet whose envelope is filled in. If that fails, counts why and returns false.
inline bool unseal(wire::Bytes datagram, const wire::UdpFlow& flow, uint16_t likely_ip_id,
                   Packet& packet, Drops& drops) {
  const bool trimmed = packet.envelope.trimmed();  // the CRC was cut off with the payload
  const auto payload = wire::mrc::decode(datagram, trimmed, packet.header);
  if (!payload) {
    ++drops.malformed;
    return false;
  }
  const bool whole = !trimmed || !std::holds_alternative<wire::mrc::Write>(packet.header.body);
  if (whole && !wire::icrc_matches(flow, likely_ip_id, datagram)) {
    ++drops.corrupt;
    return false;
  }
  packet.payload = {payload->data(), static_cast<uint32_t>(payload->size())};
  return true;
}

}  // namespace plait::engine
