#include "wire/mrc.hpp"

#include <algorithm>

#include "wire/roce.hpp"

namespace plait::wire::mrc {
namespace {

constexpr uint8_t ack_request_bit = 0x80, retransmission_bit = 0x20, timestamp_bit = 0x10;
constexpr uint8_t nack_cc_type = 0x20;
constexpr uint8_t becn_bit = 0x40;

size_t header_size(Opcode op, bool timestamp) {
  if (is_roce(op)) return roce::header_size(op);
  if (is_write(op)) return write_header_size(timestamp, has_immediate(op));
  switch (op) {
    case Opcode::ack:
      return bth_size + 4;
    case Opcode::probe:
    case Opcode::endpoint_request:
      return bth_size + 16;
    case Opcode::nack:
      return bth_size + 20;
    case Opcode::sack:
    case Opcode::endpoint_response:
      return bth_size + 36;
    default:
      return bth_size;
  }
}

bool has_tseth(const Header& header) {
  const auto* write = std::get_if<Write>(&header.body);
  return write && write->timestamp.present;
}

void put(Writer& out, const Tseth& time) {
  out.u16(time.ticks).u16(time.private_unit << 15 | time.present);
}

Tseth get_tseth(Reader& in) {
  const uint16_t ticks = in.u16(), flags = in.u16();
  if ((flags & 0xF) != 1) return {};  // it holds no time
  return {.ticks = ticks, .present = true, .private_unit = (flags >> 15) != 0};
}

void put(Writer&, const Unsupported&) {}

void put(Writer& out, const Cnp&) { out.fill(roce::cnp_padding); }

void put(Writer& out, const Write& write) {
  out.u16(write.rqmsn).u16(write.msn);
  if (write.timestamp.present) put(out, write.timestamp);
  out.u64(write.address).u32(write.key).u32(write.message_size);
}

Write get_write(Reader& in, bool timestamp, bool immediate) {
  Write write;
  write.rqmsn = in.u16();
  write.msn = in.u16();
  if (timestamp) write.timestamp = get_tseth(in);
  write.timestamp.present = timestamp;  // whatever it holds, it counts towards the size
  write.address = in.u64();
  write.key = in.u32();
  write.message_size = in.u32();
  if (immediate) write.immediate = in.u32();
  return write;
}

void put(Writer& out, const Ack& ack) { out.u8(static_cast<uint8_t>(ack.syndrome)).u24(ack.msn); }

Ack get_ack(Reader& in) { return {.syndrome = Syndrome{in.u8()}, .msn = in.u24()}; }

void put(Writer& out, const Sack& sack) {
  out.u8(0).u8(static_cast<uint8_t>(sack.mark) << 5 | sack.probe_reply << 1);
  out.u16(sack.ack_psn_offset).u32(sack.entropy).u16(sack.requester_qp).u16(sack.responder_qp);
  out.u8(0).u24(sack.cack_psn).u8(0).u8(sack.mpr).u16(sack.sack_offset).u64(sack.bitmap);
  out.u16(sack.timestamp).u16(sack.ooo_count);
  out.u8(sack.restore_window << 7 | sack.penalty).u24(sack.rcvd_bytes);
}

Sack get_sack(Reader& in) {
  Sack sack;
  const uint8_t flags = in.skip(1).u8();
  sack.mark = static_cast<PathMark>(flags >> 5 & 3);
  sack.probe_reply = flags & 2;
  sack.ack_psn_offset = static_cast<int16_t>(in.u16());
  sack.entropy = in.u32();
  sack.requester_qp = in.u16();
  sack.responder_qp = in.u16();
  sack.cack_psn = in.skip(1).u24();
  sack.mpr = in.skip(1).u8();
  sack.sack_offset = static_cast<int16_t>(in.u16());
  sack.bitmap = in.u64();
  sack.timestamp = in.u16();
  sack.ooo_count = in.u16() & max_ooo_count;
  const uint8_t window = in.u8();
  sack.restore_window = window >> 7;
  sack.penalty = window & 0x7F;
  sack.rcvd_bytes = in.u24();
  return sack;
}

void put(Writer& out, const Nack& nack) {
  out.u16(0).u8(static_cast<uint8_t>(nack.reason)).u8(nack.vendor_info).u32(nack.entropy);
  out.u16(nack.requester_qp).u16(nack.responder_qp).u8(0).u24(nack.psn);
  out.u8(nack_cc_type).u8(0).u16(nack.timestamp);
}

Nack get_nack(Reader& in) {
  return {.reason = NackReason{in.skip(2).u8()},
          .vendor_info = in.u8(),
          .entropy = in.u32(),
          .requester_qp = in.u16(),
          .responder_qp = in.u16(),
          .psn = in.skip(1).u24(),
          .timestamp = in.skip(2).u16()};
}

void put(Writer& out, const Probe& probe) {
  out.fill(3).u8(probe.vendor_info).u16(probe.id).u16(0);
  put(out.u16(probe.requester_qp).u16(probe.responder_qp), probe.timestamp);
}

Probe get_probe(Reader& in) {
  return {.vendor_info = in.skip(3).u8(),
          .id = in.u16(),
          .requester_qp = in.skip(2).u16(),
          .responder_qp = in.u16(),
          .timestamp = get_tseth(in)};
}

void put(Writer& out, const EndpointRequest& request) {
  out.u8(0).u8(static_cast<uint8_t>(request.op)).u8(0).u8(request.vendor_info);
  put(out.u32(request.port_mask).u32(0), request.timestamp);
}

EndpointRequest get_request(Reader& in) {
  return {.op = static_cast<EndpointOp>(in.skip(1).u8() & 3),
          .vendor_info = in.skip(1).u8(),
          .port_mask = in.u32(),
          .timestamp = get_tseth(in.skip(4))};
}

void put(Writer& out, const EndpointResponse& response) {
  out.u8(0).u8(static_cast<uint8_t>(response.op) << 2).fill(26).u16(response.timestamp).fill(6);
}

EndpointResponse get_response(Reader& in) {
  return {.op = static_cast<EndpointOp>(in.skip(1).u8() >> 2 & 3), .timestamp = in.skip(26).u16()};
}

decltype(Header::body) get_body(Reader& in, Opcode op, bool timestamp) {
  if (is_write(op)) {
    return is_roce(op) ? roce::get_write(in, op) : get_write(in, timestamp, has_immediate(op));
  }
  switch (op) {
    case Opcode::cnp:
      return Cnp{};
    case Opcode::rc_ack:
    case Opcode::ack:
      return get_ack(in);
    case Opcode::sack:
      return get_sack(in);
    case Opcode::nack:
      return get_nack(in);
    case Opcode::probe:
      return get_probe(in);
    case Opcode::endpoint_request:
      return get_request(in);
    case Opcode::endpoint_response:
      return get_response(in);
    default:
      return Unsupported{};
  }
}

}  // namespace

size_t header_size(const Header& header) {
  return header_size(header.bth.opcode, has_tseth(header));
}

size_t encode(const Header& header, size_t payload, uint8_t* start) {
  const Bth& bth = header.bth;
  Writer out(start);
  out.u8(static_cast<uint8_t>(bth.opcode)).u8(pad_size(payload) << 4).u16(bth.pkey);
  out.u8(bth.opcode == Opcode::cnp ? becn_bit : 0).u24(bth.qp);
  out.u8(bth.ack_request * ack_request_bit | bth.retransmission * retransmission_bit |
         has_tseth(header) * timestamp_bit);
  out.u24(bth.psn);
  if (is_roce(bth.opcode) && is_write(bth.opcode)) {
    roce::put_reth(out, bth.opcode, std::get<Write>(header.body));
  } else {
    std::visit([&](const auto& body) { put(out, body); }, header.body);
  }
  if (has_immediate(bth.opcode)) out.u32(std::get<Write>(header.body).immediate);
  return out.position() - start;
}

std::optional<Bytes> decode(Bytes datagram, bool trimmed, Header& header) {
  if (datagram.size() < bth_size) return std::nullopt;
  Reader in(datagram.data());
  Bth& bth = header.bth;
  bth.opcode = Opcode{in.u8()};
  const uint8_t pad_and_version = in.u8();
  if (pad_and_version & 0x0F) return std::nullopt;
  bth.pkey = in.u16();
  bth.qp = in.skip(1).u24();
  const uint8_t flags = in.u8();
  bth.ack_request = flags & ack_request_bit;
  bth.retransmission = flags & retransmission_bit;
  bth.psn = in.u24();

  const bool timestamp = flags & timestamp_bit;
  const size_t headers = header_size(bth.opcode, timestamp);
  if (trimmed && is_write(bth.opcode)) {
    uint8_t whole[max_header_size] = {};
    std::copy_n(datagram.data(), std::min(headers, datagram.size()), whole);
    Reader remains(whole + bth_size);
    header.body = get_body(remains, bth.opcode, timestamp);
    return Bytes{};
  }
  const size_t overhead = headers + (pad_and_version >> 4 & 3) + icrc_size;
  if (datagram.size() < overhead) return std::nullopt;
  header.body = get_body(in, bth.opcode, timestamp);
  return datagram.subspan(headers, datagram.size() - overhead);
}

}  // namespace plait::wire::mrc
