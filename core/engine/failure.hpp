// How a connection's failure is told to the peer, and to the writes that were posted on it.
#pragma once

#include "engine/types.hpp"

namespace plait::engine {

constexpr wire::mrc::Syndrome syndrome_for(Status refusal) {
  using wire::mrc::Syndrome;
  if (refusal == Status::peer_access) return Syndrome::remote_access;
  return refusal == Status::peer_overrun ? Syndrome::remote_operation : Syndrome::invalid_request;
}

constexpr Status status_for(wire::mrc::Syndrome nak) {
  using wire::mrc::Syndrome;
  if (nak == Syndrome::invalid_request) return Status::invalid_request;
  return nak == Syndrome::remote_access ? Status::remote_access : Status::remote_operation;
}

// A NAK blames one write. Silence and closing concern them all, and our own refusal none.
constexpr Status status_of_oldest(Status failure) {
  return failure < Status::peer_invalid_request ? failure : Status::flushed;
}
constexpr Status status_of_rest(Status failure) {
  return failure < Status::invalid_request ? failure : Status::flushed;
}

}  // namespace plait::engine
