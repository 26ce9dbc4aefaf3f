#include "sim/simulator.hpp"

namespace plait::sim {

Simulator::Simulator(const Blueprint& blueprint)
    : seeds_(blueprint.seed),
      agenda(seeds_.next()),
      ports(blueprint.ports, blueprint.switches, static_cast<Node>(blueprint.engine_of.size()),
            static_cast<Node>(blueprint.first_port.size() - 1), agenda, frames, seeds_.next()),
      router(blueprint.routing, blueprint.flowlet_gap, ports, agenda, seeds_.next()),
      losses(ports.size(), seeds_.next()),
      nics(blueprint.nics, blueprint.first_port, blueprint.engine_of, agenda, frames, ports, router,
           seeds_.next()) {
  nics.listen([this](Node host) {
    if (flows) flows->on_events(host);
  });
}

void Simulator::add_flows(const FlowArrays& arrays, const ConnectionSetup& setup,
                          uint32_t queue_pairs) {
  flows.emplace(arrays, setup, queue_pairs, agenda, nics, seeds_.next());
}

void Simulator::set_link(PortId port, float loss, double picos_per_byte, bool has_carrier) {
  Link& link = ports[port];
  losses.set_share(port, loss);
  link.picos_per_byte = picos_per_byte;
  if (std::exchange(link.has_carrier, has_carrier) != has_carrier && link.is_nic) {
    nics.on_carrier(port);
  }
}

bool Simulator::run(Time until, uint64_t max_tasks) {
  stalled_ = false;
  for (uint64_t tasks = 0; tasks < max_tasks && busy();) {
    if (!agenda.advance(until)) {
      stalled_ = until == never;
      if (!stalled_) agenda.wait_until(until);
      return !stalled_;
    }
    tasks +=
        agenda.run_due([this](Task task) { prefetch(task); }, [this](Task task) { perform(task); });
  }
  return false;
}

inline void Simulator::prefetch(Task task) {
  if (task.action == Action::arrive) __builtin_prefetch(&frames[task.subject]);
  if (task.action == Action::port_free) ports.prefetch(task.subject);
}

inline void Simulator::perform(Task task) {
  switch (task.action) {
    case Action::arrive:
      return on_arrival(task.subject);
    case Action::port_free: {
      Link& link = ports[task.subject];
      link.wake_up_set = false;
      return link.is_nic ? nics.serve(link.owner) : ports.send_next(task.subject);
    }
    case Action::pause:
    case Action::resume:
      return ports.set_paused(task.subject, task.queue, task.action == Action::pause);
    case Action::timer:
      return nics.on_timer(task.subject);
    case Action::start_flow:
      return flows->start(task.subject);
  }
}

inline void Simulator::on_arrival(FrameId id) {
  Frame& frame = frames[id];
  if (losses.loses(frame)) return ports.drop(frame.from, id);
  if (frame.node < nics.size()) return nics.on_arrival(id);
  const PortId port = router.choose(frame);
  port == none ? ports.drop(frame.from, id) : ports.offer(port, id);
}

}  // namespace plait::sim
