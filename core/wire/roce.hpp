// Where RoCEv2's reliable connection differs from MRC on the wire: a write has no METH, only a
// message's first packet has a RETH, and congestion is reported by a packet of its own.
#pragma once

#include "wire/mrc.hpp"

namespace plait::wire::roce {

using mrc::Opcode;

constexpr size_t reth_size = 16, immediate_size = 4, aeth_size = 4, cnp_padding = 16;

constexpr Opcode write_opcode(bool first, bool last, bool immediate) {
  const auto code = static_cast<uint8_t>(mrc::write_opcode(first, last, immediate));
  return Opcode(code & mrc::operation_mask);
}

constexpr size_t header_size(Opcode op) {
  if (op == Opcode::rc_ack) return bth_size + aeth_size;
  if (op == Opcode::cnp) return bth_size + cnp_padding;
  return bth_size + mrc::starts_message(op) * reth_size + mrc::has_immediate(op) * immediate_size;
}

inline void put_reth(Writer& out, Opcode op, const mrc::Write& write) {
  if (mrc::starts_message(op)) out.u64(write.address).u32(write.key).u32(write.message_size);
}

inline mrc::Write get_write(Reader& in, Opcode op) {
  mrc::Write write;
  if (mrc::starts_message(op)) {
    write = {.address = in.u64(), .key = in.u32(), .message_size = in.u32()};
  }
  if (mrc::has_immediate(op)) write.immediate = in.u32();
  return write;
}

}  // namespace plait::wire::roce
