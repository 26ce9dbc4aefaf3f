#include "bind/host.hpp"

#include <nanobind/stl/optional.h>

namespace plait::bind {

using namespace engine;
using namespace nb::literals;

void Host::run(uint32_t qp, const std::function<void(Connection&)>& command) {
  run([&](Engine& engine, Time) {
    if (Connection* connection = engine.find(qp)) command(*connection);
  });
}

bool Host::add_region(uint32_t key, nb::pointer_and_handle<Buffer> buffer, uint32_t only_qp) {
  if (!regions_.emplace(key, nb::borrow(buffer.h)).second) return false;
  const Region region{buffer.p->data(), buffer.p->size(), only_qp};
  run([&](Engine& engine, Time) { engine.regions().add(key, region); });
  return true;
}

void Host::remove_region(uint32_t key) {
  run([&](Engine& engine, Time) { engine.regions().remove(key); });
  regions_.extract(key);  // releasing may run Python code, so the map must be in order by then
}

void Host::write(uint32_t qp, nb::pointer_and_handle<Buffer> buffer, size_t start, uint32_t size,
                 uint32_t key, uint64_t address, std::optional<uint32_t> immediate,
                 nb::object token) {
  if (start > buffer.p->size() || size > buffer.p->size() - start) {
    throw nb::value_error("the write is outside its source buffer");
  }
  const WriteRequest request{.id = next_id_++,
                             .source = {buffer.p->data() + start, size},
                             .address = address,
                             .key = key,
                             .immediate = immediate.value_or(0),
                             .has_immediate = immediate.has_value()};
  writes_.emplace(request.id, Pin{nb::borrow(buffer.h), std::move(token)});
  run([&request, qp](Engine& engine, Time now) {
    if (Connection* connection = engine.find(qp)) return connection->post(now, request);
    engine.report(
        {.kind = EventKind::written, .status = Status::closed, .qp = qp, .id = request.id});
  });
}

uint64_t Host::drain(nb::handle append) {
  std::vector<Event> events = std::move(spare_events_);
  events.clear();
  take_events(events);
  drained_ += events.size();
  for (const Event& event : events) {
    const int kind = static_cast<int>(event.kind), status = static_cast<int>(event.status);
    if (event.kind == EventKind::written) {
      append(nb::make_tuple(kind, event.qp, status, writes_.extract(event.id).mapped().token));
    } else if (event.kind == EventKind::failed) {
      append(nb::make_tuple(kind, event.qp, status, nb::none()));
    } else {
      const uint64_t detail = event.kind == EventKind::immediate ? event.key : event.id;
      append(nb::make_tuple(kind, event.qp, event.value, detail));
    }
  }
  spare_events_ = std::move(events);
  return drained_;
}

void bind_host(nb::module_& module) {
  nb::class_<Buffer>(module, "Buffer")
      .def(nb::init<nb::handle, bool>(), "source"_a.none(), "writable"_a = false)
      .def_prop_ro("size", &Buffer::size);

  nb::class_<Host>(module, "Host")
      .def("add_region", &Host::add_region, "key"_a, "buffer"_a, "only_qp"_a = 0,
           "False if the key is taken.")
      .def("remove_region", &Host::remove_region, "key"_a)
      .def("write", &Host::write, "qp"_a, "buffer"_a, "start"_a, "size"_a, "key"_a, "address"_a,
           "immediate"_a.none(), "token"_a.none())
      .def("drain", &Host::drain, "append"_a,
           "Passes each waiting event to `append` as (kind, qp, status or value, token or "
           "detail).\nReturns how many there have ever been.")
      .def(
          "connect",
          [](Host& host, const ConnectionSetup& setup) {
            host.run([&](Engine& engine, Time) { engine.connect(setup); });
          },
          "setup"_a)
      .def(
          "disconnect",
          [](Host& host, uint32_t qp) {
            host.run([&](Engine& engine, Time) { engine.disconnect(qp); });
          },
          "qp"_a)
      .def(
          "fail",
          [](Host& host, uint32_t qp, Status status) {
            host.run(qp, [&](Connection& connection) { connection.fail(status); });
          },
          "qp"_a, "status"_a)
      .def(
          "post_receives",
          [](Host& host, uint32_t qp, uint32_t count) {
            host.run(qp, [&](Connection& connection) { connection.post_receives(count); });
          },
          "qp"_a, "count"_a)
      .def(
          "deny_path",
          [](Host& host, uint32_t qp, Port port, uint16_t index, bool denied) {
            host.run(qp,
                     [&](Connection& connection) { connection.deny_path(port, index, denied); });
          },
          "qp"_a, "port"_a, "index"_a, "denied"_a)
      .def(
          "set_flow_control",
          [](Host& host, uint32_t qp, bool enabled) {
            host.run(qp, [&](Connection& connection) { connection.set_flow_control(enabled); });
          },
          "qp"_a, "enabled"_a)
      .def(
          "stats",
          [](Host& host, uint32_t qp) {
            std::optional<ConnectionStats> stats;
            host.run(qp, [&](Connection& connection) { stats = connection.stats(); });
            return stats;
          },
          "qp"_a)
      .def(
          "set_port",
          [](Host& host, Port port, bool up) {
            host.run([&](Engine& engine, Time now) { engine.set_port(now, port, up); });
          },
          "port"_a, "up"_a)
      .def(
          "probe_path",
          [](Host& host, Node node, Port port, uint16_t id, uint16_t padding) {
            host.run([&](Engine& engine, Time) { engine.probe_path(node, port, id, padding); });
          },
          "node"_a, "port"_a, "id"_a, "padding"_a)
      .def("drops",
           [](Host& host) {
             Drops drops;
             host.run([&](Engine& engine, Time) { drops = engine.drops(); });
             return drops;
           })
      .def(
          "wake",
          [](Host& host) {
            host.run([](Engine& engine, Time) { engine.report({.kind = EventKind::wake}); });
          },
          "Makes every waiter look again.");
}

}  // namespace plait::bind
