// Whatever a codec accepts lies within the datagram, and can be written and read again.
#include "datagrams.hpp"
#include "fuzzers.hpp"
#include "wire/crc32.hpp"

namespace plait::fuzz {
namespace {

// Nothing if the datagram is dropped.
std::optional<std::vector<uint8_t>> rewrite(Format format, wire::Bytes datagram, bool trimmed) {
  Packet packet;
  Drops drops;
  if (trimmed) packet.envelope.traffic_class = TrafficClass::trimmed;
  const bool accepted = unseal(format, datagram, flow, 0, packet, drops);
  require(drops.malformed + drops.corrupt == !accepted, "a drop is counted, once");
  if (!accepted) return std::nullopt;
  const Payload& payload = packet.payload;
  require(payload.size == 0 || (payload.data >= datagram.data() &&
                                payload.data + payload.size <= datagram.data() + datagram.size()),
          "the payload lies in the datagram");
  require(packet.header_size() <= max_header_size, "headers fit their room");
  std::vector<uint8_t> bytes;
  seal(packet, flow, bytes);
  return bytes;
}

}  // namespace

void codecs(Input input) {
  const Format format = input.one_in(2) ? Format::metaroce : Format::mrc;
  const bool trimmed = input.one_in(4), corrected = !input.one_in(8);
  const wire::Bytes given = input.bytes(SIZE_MAX);
  static const auto methods = wire::crc32_methods();
  for (const auto& method : methods) {
    require(method.run(1, given) == methods[0].run(1, given), "the CRC methods agree");
  }

  std::vector<uint8_t> datagram(given.begin(), given.end());  // so that ASan knows its end
  if (corrected) correct_crc(format, datagram);
  if (const auto once = rewrite(format, datagram, trimmed)) {
    require(rewrite(format, *once, false) == once, "what we write reads back the same");
  }
}

}  // namespace plait::fuzz
