// The simulator's side of the engine: one NIC for each host, which pulls a packet whenever one of
// its ports is free.
#pragma once

#include <functional>

#include "engine/protocols.hpp"
#include "sim/router.hpp"

namespace plait::sim {

struct NicSettings {
  Port planes = 1;
  uint16_t framing = 0;       // bytes on the wire around a UDP payload
  uint16_t fixed_header = 0;  // if not 0, every packet is this and its data instead
  uint32_t rails = 0;         // hosts in a server, if the fabric is rail-only
  bool full = false;          // carry real bytes
  std::vector<AnySettings> engines;
};

class Nics {
 public:
  // Is called with a host whose engine has events, and may take them.
  using Listener = std::function<void(Node)>;

  // `engine_of[h]` picks host h's settings.
  Nics(NicSettings settings, std::span<const int32_t> first_port,
       std::span<const int32_t> engine_of, Agenda& agenda, Frames& frames, Ports& ports,
       Router& router, uint64_t seed);

  Node size() const { return static_cast<Node>(nics_.size()); }
  bool is_full() const { return settings_.full; }
  void listen(Listener listener) { listener_ = std::move(listener); }
  // Made on first use. Call `serve` after giving it work.
  Engine& engine(Node host);
  const Engine* engine_if_made(Node host) const { return nics_[host].engine.get(); }
  PortId port_of(Node host, Port plane) const { return nics_[host].first_port + plane; }
  Port plane_of(PortId port) const {
    return static_cast<Port>(port - nics_[ports_[port].owner].first_port);
  }
  // Reports the engine's events, fills its free ports and sets its timer.
  void serve(Node host);

  void on_arrival(FrameId id);
  void on_timer(Node host);
  void on_carrier(PortId port);
  // Of payload, for each plane.
  const std::vector<uint64_t>& delivered_bytes() const { return delivered_; }

 private:
  struct Nic {
    std::unique_ptr<Engine> engine;
    Time timer = never;
    PortId first_port = 0;
    uint16_t settings = 0;
    Port next_plane = 0;
  };

  void fill(Node host, Nic& nic, Port plane);
  void launch(Node host, PortId port, FrameId id, bool urgent);
  void cross_rails(FrameId id);
  void encode(FrameId id);
  bool decode(FrameId id, Engine& engine);
  PortId scale_up_port(Node host) const { return nics_[host].first_port + settings_.planes; }
  Time now() const { return std::max<Time>(0, agenda_.nanos()); }

  const NicSettings settings_;
  Agenda& agenda_;
  Frames& frames_;
  Ports& ports_;
  Router& router_;
  const uint64_t seed_;
  std::vector<std::shared_ptr<const AnySettings>> engine_settings_;
  std::vector<Nic> nics_;
  std::vector<uint64_t> delivered_;
  Listener listener_;
};

}  // namespace plait::sim
