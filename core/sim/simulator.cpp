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
        agenda.run_due([this](auto batch) { prepare(batch); }, [this](Task task) { perform(task); });
  }
  return false;
}

// A large simulation waits for memory more than it computes. So a batch's state is fetched first,
// one level of pointers in each pass, and the misses of a pass overlap.
inline void Simulator::prepare(std::span<const Task> tasks) {
  struct Visit {
    const Engine* engine;
    const Frame* frame;  // null if the port is free
    Port plane;
    const Connection* connection;
    Duty duty;
  };
  std::array<Visit, Agenda::batch_size> storage;
  size_t count = 0;
  const auto add_visit = [&](Node host, const Frame* frame, Port plane) {
    const Engine* engine = nics.engine_if_made(host);
    if (!engine) return;
    engine->prefetch();
    storage[count++] = {engine, frame, plane, nullptr, Duty::send};
  };

  for (const Task task : tasks) {
    if (task.action == Action::arrive) prefetch(&frames[task.subject]);
    if (task.action == Action::port_free) ports.prefetch(task.subject);
  }
  for (const Task task : tasks) {
    if (task.action == Action::arrive) {
      Frame& frame = frames[task.subject];
      if (frame.node < nics.size()) {
        prefetch_object(&frame);
        add_visit(frame.node, &frame, frame.packet.envelope.port);
      } else if (!router.is_adaptive() && (frame.next = router.choose(frame)) != none) {
        ports.prefetch(frame.next);
      }
    } else if (task.action == Action::port_free) {
      const Link& link = ports[task.subject];
      link.is_nic ? add_visit(link.owner, nullptr, nics.plane_of(task.subject))
                  : ports.prefetch_head(task.subject);
    }
  }

  const std::span visits(storage.data(), count);
  for (Visit& visit : visits) {
    visit.connection = visit.engine->likely_sender();
    if (visit.frame) {
      const wire::mrc::Header& header = visit.frame->packet.header;
      const bool request = std::holds_alternative<wire::mrc::Write>(header.body);
      visit.duty = request ? Duty::take_request : Duty::take_feedback;
      visit.connection = visit.engine->recent(header.bth.qp);
    }
    // A connection keeps its receiving half first.
    prefetch(visit.connection, (visit.duty == Duty::take_request ? 5 : 10) * cache_line);
    visit.engine->prefetch_port(visit.plane);
  }
  for (const Visit& visit : visits) {
    if (visit.connection) visit.connection->prefetch(visit.duty);
    visit.engine->prefetch_queues(visit.plane);
  }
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
  const PortId port = router.is_adaptive() ? router.choose(frame) : frame.next;
  port == none ? ports.drop(frame.from, id) : ports.offer(port, id);
}

}  // namespace plait::sim
