#include "sim/router.hpp"

#include <algorithm>

namespace plait::sim {
namespace {

constexpr size_t flowlet_table_size = 4096;  // flows that collide share an entry, as in hardware

uint32_t mix(uint64_t value) { return static_cast<uint32_t>(Random(value).next() >> 32); }

}  // namespace

void Router::set_tables(const RouteArrays& arrays) {
  switches_.resize(arrays.edge.size());
  for (size_t node = 0; node < switches_.size(); ++node) {
    switches_[node] = {arrays.row[node] - arrays.first_edge[node], arrays.edge[node],
                       arrays.first_edge[node], arrays.end_edge[node], arrays.tier[node]};
  }
  // Hosts come first, and all have the same number of ports.
  exits_.clear();
  for (PortId port = 0; port < ports_.size() && arrays.tier[ports_[port].owner] == 0; ++port) {
    exits_.push_back({ports_[port].peer, arrays.edge[ports_[port].far_node]});
  }
  host_ports_ = exits_.size() / std::ranges::count(arrays.tier, 0);
  entries_.assign(arrays.entries.begin(), arrays.entries.end());
  group_start_.assign(arrays.group_start.begin(), arrays.group_start.end());
  group_ports_.assign(arrays.group_ports.begin(), arrays.group_ports.end());
}

// Under hashing each queue pair has EVs of its own, picked without regard to any other's. A source
// route is the same both ways, so that an answer retraces the path of its request.
uint32_t Router::selector(Node source, Node destination, uint32_t qp, uint16_t source_port) const {
  if (routing_ == Routing::structured || routing_ == Routing::srv6) {
    if (source > destination) std::swap(source, destination);
    qp = 0;
  }
  const uint64_t flow = (uint64_t{source} << 20 ^ destination) << 24 ^ qp;
  return (mix(flow ^ salt_) >> 2) + source_port * path_stride;
}

uint32_t Router::hash(const Frame& frame) const {
  return mix((uint64_t{frame.node} << 32 | frame.selector) ^ salt_);
}

PortId Router::choose(Frame& frame) {
  const Switch& here = switches_[frame.node];
  if (here.edge == frame.edge && frame.edge >= 0) return frame.exit;
  if (frame.edge < here.first_edge || frame.edge >= here.end_edge) return none;
  const int32_t index = entries_[here.row + frame.edge];
  const Group group(group_ports_.data() + group_start_[index],
                    group_ports_.data() + group_start_[index + 1]);
  if (group.size() <= 1) return group.empty() ? none : group[0];

  const auto count = static_cast<uint32_t>(group.size());
  switch (routing_) {
    case Routing::adaptive:
      return least_loaded(group);
    case Routing::flowlet:
      return follow_flowlet(frame, group);
    case Routing::structured:  // the EV names each upward port; the way down is plain IP routing
      if (switches_[ports_[group[0]].far_node].tier <= here.tier) break;
      [[fallthrough]];
    case Routing::srv6:  // each switch uses up its part of the route
      return group[std::exchange(frame.selector, frame.selector / count) % count];
    case Routing::ecmp:
      break;
  }
  return group[uint64_t{hash(frame)} * count >> 32];
}

PortId Router::least_loaded(Group group) {
  size_t at = random_.below(static_cast<uint32_t>(group.size()));
  PortId best = group[at];
  uint64_t lowest = UINT64_MAX;
  for (size_t left = group.size(); left > 0 && lowest > 0; --left) {
    const PortId port = group[at];
    if (++at == group.size()) at = 0;
    if (!ports_[port].has_carrier) continue;
    if (const uint64_t load = ports_.load(port); load < lowest) {
      lowest = load;
      best = port;
    }
  }
  return best;
}

PortId Router::follow_flowlet(const Frame& frame, Group group) {
  std::vector<Flowlet>& table = flowlets_[frame.node];
  table.resize(flowlet_table_size);
  Flowlet& flowlet = table[hash(frame) % flowlet_table_size];
  const bool goes_on = agenda_.now() - flowlet.last_seen <= flowlet_gap_ &&
                       std::ranges::binary_search(group, static_cast<int32_t>(flowlet.port)) &&
                       ports_[flowlet.port].has_carrier;
  if (!goes_on) flowlet.port = least_loaded(group);
  flowlet.last_seen = agenda_.now();
  return flowlet.port;
}

}  // namespace plait::sim
