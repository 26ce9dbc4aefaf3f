// What the two halves of a RoCEv2 connection have in common.
#pragma once

#include "engine/engine.hpp"
#include "engine/roce/settings.hpp"

namespace plait::engine::roce {

class QueuePair : public engine::Connection {
 public:
  QueuePair(engine::Engine& engine, const Settings& settings, const ConnectionSetup& setup)
      : Connection(setup),
        engine(engine),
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

  void set_timer(Time time) { engine.set_timer(*this, time); }
  bool failed() const { return status_ != Status::ok; }

  engine::Engine& engine;
  const Settings& settings;

 protected:
  Status status_ = Status::ok;

 private:
  const uint32_t peer_qp_, entropy_;
};

}  // namespace plait::engine::roce
