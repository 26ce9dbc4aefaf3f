// The simulator's side of the engine: one NIC for each host, which pulls a packet whenever one of
// its ports is free.
#pragma once

#include <functional>

#include "capture/recorder.hpp"
#include "engine/protocols.hpp"
#include "sim/mishaps.hpp"
#include "sim/router.hpp"

namespace plait::sim {

struct NicSettings {
  Port planes = 1;
  uint16_t framing = 0;       // bytes on the wire around a UDP payload
  uint16_t fixed_header = 0;  // if not 0, every packet is this and its data instead
  uint32_t rails = 0;         // hosts in a server, if the fabric is rail-only
  bool full = false;          // carry real bytes
  uint8_t burst = 1;          // the most packets to pull at once
  std::vector<AnySettings> engines;
};

struct Recording {
  capture::Recorder* recorder = nullptr;
  // Under SRv6, as plait.fabric.srv6 plans them: the uSID that leads out of each port.
  wire::IpAddress locator;
  std::vector<uint16_t> usids;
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
  PortId scale_up_port(Node host) const { return port_of(host, settings_.planes); }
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
  Time now() const { return agenda_.nanos(); }

  // In full mode a program may claim a host and drive its engine (guests.cpp).

  // Takes every datagram that arrives, and may `inject` any in its place.
  using Tap = std::function<void(const Envelope&, wire::Bytes)>;

  void claim(Node host);
  // Destroys the engine, so that it lets go of the program's memory.
  void release(Node host);
  // The engine reports all that it holds as closed, and a new one takes its place. No peer is told.
  void crash(Node host);
  std::vector<Mishap>& mishaps(Node host) { return guests_.at(host).mishaps; }
  void set_tap(Node host, Tap tap) { guests_.at(host).tap = std::move(tap); }
  void inject(Node host, Time delay, const Envelope& envelope, wire::Bytes bytes);
  void on_injected(FrameId id);
  void pause(Node host, Time duration);
  // Sent and received.
  std::pair<uint64_t, uint64_t> packets(Node host, Port plane) const;

  // Full mode can also make a capture (recording.cpp).
  void set_recording(Recording recording) { recording_ = std::move(recording); }

 private:
  struct Nic {
    std::unique_ptr<Engine> engine;
    Time timer = never;
    PortId first_port = 0;
    uint16_t settings = 0;
    Port next_plane = 0;
    bool paused = false;  // until its timer
  };

  struct Guest {
    Tap tap;
    std::vector<Mishap> mishaps;
    std::vector<FrameId> held;  // that came while it was paused
    std::array<uint64_t, max_ports> received{};
  };

  void fill(Node host, Nic& nic, Port plane);
  void launch(Node host, PortId port, FrameId id, bool urgent);
  void cross_rails(FrameId id);
  bool decode(FrameId id, Engine& engine);
  wire::Bytes datagram(FrameId id);
  void deliver(FrameId id);
  bool intercept(FrameId id);
  bool suffer(Mishap& mishap, FrameId id);
  void deliver_later(FrameId id, Time delay);
  void reset(Node host);
  bool hold(FrameId id);
  void resume(Node host);
  void fill_burst(Node host, Nic& nic, Port plane);
  void record(FrameId id);
  std::optional<wire::IpAddress> source_route(Frame frame);
  // On a rail-only fabric, packets go to the source's rail in the destination's server.
  Node gateway_of(Node source, Node destination) const {
    const uint32_t rails = settings_.rails;
    return rails ? destination - destination % rails + source % rails : destination;
  }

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
  std::unordered_map<Node, Guest> guests_;
  std::vector<Packet> burst_;
  Recording recording_;
};

}  // namespace plait::sim
