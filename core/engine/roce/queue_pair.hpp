// What the two halves of a RoCEv2 connection have in common.
#pragma once

#include "engine/reliable_connection.hpp"
#include "engine/roce/settings.hpp"

namespace plait::engine::roce {

class QueuePair : public ReliableConnection {
 public:
  QueuePair(engine::Engine& engine, const Settings& settings, const ConnectionSetup& setup)
      : ReliableConnection(engine, setup),
        settings(settings),
        peer_qp_(setup.peer_qp),
        entropy_((settings.first_source_port + engine.random().below(settings.source_ports))
                 << 16) {}

  hdr::Bth bth(hdr::Opcode opcode, Sequence psn) const {
    return {.opcode = opcode, .qp = peer_qp_, .psn = static_cast<uint32_t>(psn) & hdr::psn_mask};
  }

  Envelope envelope(Port port, TrafficClass traffic_class) const {
    return {.node = node(),
            .entropy = entropy_,
            .port = port,
            .traffic_class = traffic_class,
            .priority = priority()};
  }

  const Settings& settings;

 private:
  const uint32_t peer_qp_, entropy_;
};

}  // namespace plait::engine::roce
