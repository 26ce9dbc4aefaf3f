// The simulator. Arrays come as attributes of plain Python objects, under the names used here.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bind/fields.hpp"
#include "bind/host.hpp"
#include "sim/addresses.hpp"
#include "sim/simulator.hpp"

namespace plait::bind {

using namespace sim;
using namespace nb::literals;

namespace {

template <class T>
using Input = nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Counts = nb::ndarray<nb::numpy, int64_t, nb::ndim<1>>;

template <class T>
std::span<const T> span_of(const Input<T>& array) {
  return {array.data(), array.size()};
}

// The owner keeps the array alive. Its type must be exact, since a converted copy would not last.
template <class T>
void borrow(nb::handle owner, const char* name, std::span<const T>& array) {
  array = span_of(nb::cast<Input<T>>(owner.attr(name), false));
}
#define BORROW(owner, arrays, name) borrow(owner, #name, (arrays).name)

template <class Get>
Counts collect(size_t size, Get get) {
  auto* values = new int64_t[size];
  const nb::capsule owner(values,
                          [](void* data) noexcept { delete[] static_cast<int64_t*>(data); });
  for (size_t index = 0; index < size; ++index) values[index] = static_cast<int64_t>(get(index));
  return Counts(values, {size}, owner);
}

void construct(Simulator* self, nb::handle arrays, const SwitchSettings& switches,
               const NicSettings& nics, Routing routing, Picos flowlet_gap, uint64_t seed) {
  Blueprint blueprint{{}, {}, {}, switches, nics, routing, flowlet_gap, seed};
  BORROW(arrays, blueprint, first_port);
  BORROW(arrays, blueprint, engine_of);
  BORROW(arrays, blueprint.ports, owner);
  BORROW(arrays, blueprint.ports, peer);
  BORROW(arrays, blueprint.ports, delay);
  BORROW(arrays, blueprint.ports, picos_per_byte);
  BORROW(arrays, blueprint.ports, queue_limit);
  BORROW(arrays, blueprint.ports, control_limit);
  BORROW(arrays, blueprint.ports, ecn_min);
  BORROW(arrays, blueprint.ports, ecn_max);
  BORROW(arrays, blueprint.ports, headroom);
  new (self) Simulator(blueprint);
}

void set_routes(Simulator& self, nb::handle table, const Input<int8_t>& tier) {
  RouteArrays arrays;
  arrays.tier = span_of(tier);
  BORROW(table, arrays, edge);
  BORROW(table, arrays, first_edge);
  BORROW(table, arrays, end_edge);
  BORROW(table, arrays, row);
  BORROW(table, arrays, entries);
  BORROW(table, arrays, group_start);
  BORROW(table, arrays, group_ports);
  self.router.set_tables(arrays);
}

void add_flows(Simulator& self, nb::handle flows, const ConnectionSetup& setup, uint32_t pairs) {
  FlowArrays arrays;
  BORROW(flows, arrays, source);
  BORROW(flows, arrays, destination);
  BORROW(flows, arrays, connection);
  BORROW(flows, arrays, trigger);
  BORROW(flows, arrays, size);
  BORROW(flows, arrays, start);
  BORROW(flows, arrays, traffic_class);
  BORROW(flows, arrays, trigger_count);
  BORROW(flows, arrays, signal_flow);
  BORROW(flows, arrays, signal_trigger);
  BORROW(flows, arrays, signal_on_arrival);
  self.add_flows(arrays, setup, pairs);
}

void set_links(Simulator& self, const Input<int32_t>& ports, const Input<double>& loss,
               const Input<double>& picos_per_byte, const Input<bool>& has_carrier) {
  for (size_t i = 0; i < ports.size(); ++i) {
    self.set_link(ports(i), static_cast<float>(loss(i)), picos_per_byte(i), has_carrier(i));
  }
}

void record_to(Simulator& self, capture::Recorder& recorder, const nb::bytes& locator,
               std::vector<uint16_t> usids) {
  self.nics.set_recording({&recorder, ip_address(locator), std::move(usids)});
}

nb::bytes packed_address(Node host, Port plane) {
  const wire::IpAddress address = address_of(host, plane);
  return nb::bytes(address.bytes.data(), address.size);
}

// Binds a method that gives one number for each port, or for each flow.
#define PER_PORT(name, value)                                         \
  def(name, [](Simulator& self) {                                     \
    Ports& ports = self.ports;                                        \
    return collect(ports.size(), [&](PortId port) { return value; }); \
  })
#define PER_FLOW(name, field)                                                       \
  def(name, [](Simulator& self) {                                                   \
    const auto& flows = self.flows.value().all();                                   \
    return collect(flows.size(), [&](size_t index) { return flows[index].field; }); \
  })

// clang-format off
void bind_settings(nb::module_& module) {
  nb::enum_<Routing>(module, "Routing")
      .value("ecmp", Routing::ecmp).value("adaptive", Routing::adaptive)
      .value("flowlet", Routing::flowlet).value("structured", Routing::structured)
      .value("srv6", Routing::srv6);
  nb::enum_<PacketKind>(module, "PacketKind")
      .value("any", PacketKind::any).value("data", PacketKind::data).value("last", PacketKind::last)
      .value("sack", PacketKind::sack).value("ack", PacketKind::ack).value("nack", PacketKind::nack);
  {
    using Struct = QueueClass;
    record<Struct>(module, "QueueClass").FIELD(priority).FIELD(weight).FIELD(lossless);
  }
  {
    using Struct = SwitchSettings;
    record<Struct>(module, "SwitchSettings")
        .FIELD(classes).FIELD(shared_buffer).FIELD(alpha).FIELD(ecn_probability).FIELD(pause_above)
        .FIELD(resume_margin).FIELD(trimmed_size).FIELD(trim_either);
  }
  {
    using Struct = NicSettings;
    record<Struct>(module, "NicSettings")
        .FIELD(planes).FIELD(framing).FIELD(fixed_header).FIELD(rails).FIELD(full).FIELD(engines)
        .FIELD(burst);
  }
}
// clang-format on

}  // namespace

void bind_simulator(nb::module_& module) {
  bind_settings(module);
  module.attr("PATH_STRIDE") = path_stride;
  module.def("simulated_address", packed_address, "host"_a, "plane"_a);
  nb::class_<Simulator>(module, "Simulator")
      .def("__init__", construct, "arrays"_a, "switches"_a, "nics"_a, "routing"_a, "flowlet_gap"_a,
           "seed"_a)
      .def("set_routes", set_routes, "table"_a, "tier"_a)
      .def("add_flows", add_flows, "flows"_a, "setup"_a, "queue_pairs"_a)
      .def("add_groups", &Simulator::add_groups, "settings"_a, nb::rv_policy::reference_internal)
      .def(
          "signal", [](Simulator& self, uint32_t trigger) { self.flows.value().signal(trigger); },
          "trigger"_a)
      .def_rw("awaits_calls", &Simulator::awaits_calls)
      .def("set_links", set_links, "ports"_a, "loss"_a, "picos_per_byte"_a, "has_carrier"_a)
      .def("record_to", record_to, "recorder"_a, "locator"_a, "usids"_a, nb::keep_alive<1, 2>(),
           "With no `usids`, packets get no outer header.")
      .def(
          "lose_one",
          [](Simulator& self, uint64_t id, const Input<int32_t>& ports, PacketKind kind,
             uint64_t nth) { self.losses.lose_one(id, span_of(ports), kind, nth); },
          "id"_a, "ports"_a, "kind"_a, "nth"_a)
      .def(
          "spare", [](Simulator& self, uint64_t id) { self.losses.spare(id); }, "id"_a)
      .def("run", &Simulator::run, "until"_a, "max_tasks"_a,
           nb::call_guard<nb::gil_scoped_release>())
      .def(
          "selector",
          [](Simulator& self, Node source, Node destination, uint16_t source_port) {
            return self.router.selector(source, destination, 0, source_port);
          },
          "source"_a, "destination"_a, "source_port"_a, "Of a source route.")
      .def("take_reporting", [](Simulator& self) { return std::exchange(self.reporting, {}); })
      .def("abandon_flows", [](Simulator& self) { self.flows.value().abandon(); })
      .def("blocked_by", [](Simulator& self) { return self.ports.blocked_by(); })
      .def_prop_ro("busy", &Simulator::busy)
      .def_prop_ro("now", [](Simulator& self) { return self.agenda.now(); })
      .def_prop_ro("frames_in_use", [](Simulator& self) { return self.frames.count_in_use(); })
      .def_prop_ro("flows_finished", [](Simulator& self) { return self.flows.value().finished(); })
      .def_prop_ro("packets_sent",
                   [](Simulator& self) { return self.flows.value().packets_sent(); })
      .def_prop_ro("delivered_bytes", [](Simulator& self) { return self.nics.delivered_bytes(); })
      .PER_PORT("packets", ports[port].packets)
      .PER_PORT("sent_bytes", ports[port].bytes)
      .PER_PORT("drops", ports.counters(port).drops)
      .PER_PORT("trims", ports.counters(port).trims)
      .PER_PORT("ecn_marks", ports.counters(port).ecn_marks)
      .PER_PORT("pauses", ports.counters(port).pauses)
      .PER_PORT("deepest_queue", ports.deepest_queue(port))
      .PER_PORT("queued_bytes", ports.queued_bytes(port))
      .PER_FLOW("started", started)
      .PER_FLOW("finished", finished)
      .PER_FLOW("retransmits", retransmits)
      .PER_FLOW("statuses", status);
}

}  // namespace plait::bind
