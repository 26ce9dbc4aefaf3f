// Which port a switch sends a frame out of.
#pragma once

#include <unordered_map>

#include "sim/ports.hpp"

namespace plait::sim {

enum class Routing : uint8_t { ecmp, adaptive, flowlet, structured, srv6 };

// A prime, so that a queue pair's EVs take the first hop's ports evenly, and large, so that they
// differ in the later hops too.
constexpr uint32_t path_stride = 40507;

// As plait.fabric.Forwarding describes them.
struct RouteArrays {
  std::span<const int32_t> edge, first_edge, end_edge;
  std::span<const int64_t> row;
  std::span<const int32_t> entries, group_start, group_ports;
  std::span<const int8_t> tier;
};

class Router {
 public:
  Router(Routing routing, Picos flowlet_gap, Ports& ports, const Agenda& agenda, uint64_t seed)
      : routing_(routing),
        flowlet_gap_(flowlet_gap),
        ports_(ports),
        agenda_(agenda),
        random_(seed),
        salt_(random_.next()) {}

  void set_tables(const RouteArrays& arrays);

  // The selector that a packet starts with.
  uint32_t selector(Node source, Node destination, uint32_t qp, uint16_t source_port) const;
  // Sends the frame towards one of a host's ports.
  void aim(Frame& frame, Node host, Port port) const {
    const Exit& exit = exits_[host * host_ports_ + port];
    frame.exit = exit.port;
    frame.edge = exit.edge;
  }
  void prefetch_aim(Node host, Port port) const { prefetch(&exits_[host * host_ports_ + port]); }
  // Whether the choice depends on the queues, so that it cannot be made ahead of time.
  bool is_adaptive() const { return routing_ == Routing::adaptive || routing_ == Routing::flowlet; }
  // `none` if the switch has no route.
  PortId choose(Frame& frame);

 private:
  struct Switch {
    int64_t row;
    int32_t edge, first_edge, end_edge;
    int8_t tier;
  };
  struct Exit {
    PortId port;
    int32_t edge;
  };
  struct Flowlet {
    Picos last_seen = 0;
    PortId port = none;
  };
  using Group = std::span<const int32_t>;

  uint32_t hash(const Frame& frame) const;
  PortId least_loaded(Group group);
  PortId follow_flowlet(const Frame& frame, Group group);

  const Routing routing_;
  const Picos flowlet_gap_;
  Ports& ports_;
  const Agenda& agenda_;
  Random random_;
  const uint64_t salt_;
  std::vector<Switch> switches_;  // by node
  std::vector<Exit> exits_;       // `host_ports_` for each host
  size_t host_ports_ = 0;
  std::vector<int32_t> entries_, group_start_, group_ports_;
  std::unordered_map<Node, std::vector<Flowlet>> flowlets_;
};

}  // namespace plait::sim
