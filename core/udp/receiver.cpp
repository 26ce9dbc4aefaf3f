#include "udp/receiver.hpp"

#include <netinet/udp.h>

#include <algorithm>

#include "engine/datagram.hpp"

namespace plait::udp {
namespace {

// Read no more at once than stays in the cache until it has been checked and placed.
constexpr size_t batch_bytes = 256 << 10;

template <class T>
T value_of(const cmsghdr* option) {
  T value;
  std::memcpy(&value, CMSG_DATA(option), sizeof value);
  return value;
}

}  // namespace

Receiver::Receiver(Engine& engine, EngineClock& clock, Network& network, Faults& faults)
    : engine_(engine),
      clock_(clock),
      network_(network),
      faults_(faults),
      buffers_(std::make_unique_for_overwrite<uint8_t[]>(max_batch * buffer_size)) {
  for (size_t i = 0; i < max_batch; ++i) {
    Slot& slot = slots_[i];
    slot.buffer = {&buffers_[i * buffer_size], buffer_size};
    msghdr& message = messages_[i].msg_hdr;
    message.msg_name = &slot.source;
    message.msg_namelen = sizeof slot.source;
    message.msg_iov = &slot.buffer;
    message.msg_iovlen = 1;
    message.msg_control = slot.options;
    message.msg_controllen = sizeof slot.options;
  }
}

Receiver::Result Receiver::read(Port port, bool from_tunnel) {
  const Plane& plane = network_.planes[port];
  const int socket = (from_tunnel ? plane.tunnel : plane.receiver).get();
  const int count = recvmmsg(socket, messages_.data(), batch_, MSG_DONTWAIT, nullptr);
  if (count <= 0) return Result::nothing;
  const Result result = count == static_cast<int>(batch_) ? Result::more : Result::drained;

  const Time now = clock_.now();
  size_t largest = 1;
  for (mmsghdr& message : std::span(messages_).first(count)) {
    largest = std::max<size_t>(largest, message.msg_len);
    split(now, port, message, from_tunnel);
    message.msg_hdr.msg_namelen = sizeof(Slot::source);
    message.msg_hdr.msg_controllen = sizeof(Slot::options);
  }
  batch_ = static_cast<unsigned>(std::min(max_batch, batch_bytes / largest));
  return result;
}

void Receiver::split(Time now, Port port, mmsghdr& message, bool from_tunnel) {
  Plane& plane = network_.planes[port];
  msghdr& header = message.msg_hdr;
  const auto& source = *static_cast<const SocketAddress*>(header.msg_name);
  Arrival arrival{.bytes = {},
                  .flow = {source.ip(), plane.local.address, source.port(), plane.local.port},
                  .port = port};

  size_t segment = message.msg_len;
  for (cmsghdr* option = CMSG_FIRSTHDR(&header); option; option = CMSG_NXTHDR(&header, option)) {
    if (option->cmsg_level == IPPROTO_UDP) {  // UDP_GRO
      segment = value_of<int>(option);
    } else if (option->cmsg_level == IPPROTO_IP) {  // IP_TOS
      arrival.traffic_class = value_of<uint8_t>(option);
    } else if (option->cmsg_level == IPPROTO_IPV6) {  // IPV6_TCLASS
      arrival.traffic_class = static_cast<uint8_t>(value_of<int>(option));
    } else if (const auto total = value_of<uint32_t>(option);  // SO_RXQ_OVFL
               std::exchange(plane.counters.overflows, total) != total) {
      engine_.report_backlog(plane.receive_buffer);
    }
  }

  std::span<uint8_t> rest(static_cast<uint8_t*>(header.msg_iov->iov_base), message.msg_len);
  if (from_tunnel) {  // its traffic class stays the outer header's, which is what switches change
    const auto inner = capture::decode_inner_headers(rest);
    if (!inner || inner->flow.destination != plane.local.address ||
        inner->flow.destination_port != plane.local.port) {
      return;  // every raw socket of the host gets a copy
    }
    arrival.flow = inner->flow;
    rest = inner->payload;
  }
  const std::optional<Node> node = identify(arrival);
  const auto deliver_now = [&](const Arrival& packet) { deliver(now, packet, node); };
  do {
    arrival.bytes = rest.first(std::min(segment, rest.size()));
    rest = rest.subspan(arrival.bytes.size());
    ++plane.counters.packets_received;
    if (!faults_.active()) {
      deliver_now(arrival);
    } else if (!faults_.apply(now, arrival, deliver_now)) {
      ++plane.counters.injected_drops;
    }
    arrival.likely_ip_id = (arrival.likely_ip_id + 1) % wire::max_segments;
  } while (!rest.empty());
}

void Receiver::release_delayed(Time now) {
  faults_.release(now, [&](const Arrival& packet) { deliver(now, packet, identify(packet)); });
}

std::optional<Node> Receiver::identify(const Arrival& arrival) const {
  return network_.peers.identify(arrival.port, arrival.flow.source, arrival.flow.source_port);
}

void Receiver::deliver(Time now, const Arrival& arrival, std::optional<Node> node) {
  if (recorder_) {
    recorder_->record(clock_.to_system(now), {.flow = arrival.flow,
                                              .pieces = {arrival.bytes},
                                              .traffic_class = arrival.traffic_class,
                                              .ip_id = find_ip_id(arrival)});
  }
  if (!node) {
    ++engine_.drops().foreign;
    return;
  }
  Packet packet;
  packet.envelope = {.node = *node,
                     .entropy = uint32_t{arrival.flow.source_port} << 16,
                     .port = arrival.port,
                     .traffic_class = classify(arrival.traffic_class >> 2),
                     .congested = (arrival.traffic_class & 3) == capture::ce};
  if (packet.envelope.trimmed()) packet.envelope.untrimmed_length = arrival.flow.stated_length;
  if (unseal(engine_.format(), arrival.bytes, arrival.flow, arrival.likely_ip_id, packet,
             engine_.drops())) {
    engine_.receive(now, packet);
  }
}

// A socket hides the IPv4 ID, but the iCRC covers it. The likeliest are tried first.
uint16_t Receiver::find_ip_id(const Arrival& arrival) {
  const wire::Bytes bytes = arrival.bytes;
  const bool covered = engine_.format() != Format::metaroce && !arrival.flow.source.is_v6() &&
                       bytes.size() >= wire::bth_size + wire::icrc_size;
  if (!covered) return arrival.likely_ip_id;
  const wire::Bytes body = bytes.first(bytes.size() - wire::icrc_size);
  const auto fits = [&](uint16_t ip_id) {
    return wire::icrc(arrival.flow, ip_id, body.first(wire::bth_size), body.subspan(wire::bth_size),
                      0) == wire::load_le32(body.data() + body.size());
  };
  if (fits(arrival.likely_ip_id)) return last_ip_id_ = arrival.likely_ip_id;
  for (uint16_t step = 1; step <= wire::max_segments; ++step) {
    const uint16_t ip_id = (last_ip_id_ + step) % wire::max_segments;
    if (fits(ip_id)) return last_ip_id_ = ip_id;
  }
  return arrival.likely_ip_id;
}

// Classes may share a code point. The first one wins, so that only a code point of its own can
// mean "trimmed".
TrafficClass Receiver::classify(uint8_t dscp) const {
  const auto found = std::ranges::find(network_.dscp, dscp);
  return static_cast<TrafficClass>(found == network_.dscp.end() ? 0
                                                                : found - network_.dscp.begin());
}

}  // namespace plait::udp
