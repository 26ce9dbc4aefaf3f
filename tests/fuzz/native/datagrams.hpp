// A wrong CRC stops a datagram at the door, so the fuzzers correct it.
#pragma once

#include "engine/datagram.hpp"

namespace plait::fuzz {

using namespace engine;

inline const wire::UdpFlow flow{{{10, 0, 0, 1}}, {{10, 0, 0, 2}}, 49152, 4791};

inline void correct_crc(Format format, std::span<uint8_t> datagram) {
  if (datagram.size() < wire::bth_size + wire::icrc_size) return;
  const wire::Bytes covered = datagram.first(datagram.size() - wire::icrc_size);
  const wire::Bytes head = covered.first(wire::bth_size), rest = covered.subspan(head.size());
  wire::store_le32(&datagram[covered.size()], format == Format::mrc
                                                  ? wire::icrc(flow, 0, head, rest, 0)
                                                  : wire::metaroce::mcrc(head, rest, 0));
}

}  // namespace plait::fuzz
