#include <nanobind/stl/array.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bind/fields.hpp"
#include "bind/gil.hpp"
#include "bind/host.hpp"
#include "engine/protocols.hpp"
#include "udp/driver.hpp"

namespace plait::bind {

using namespace udp;
using namespace nb::literals;

namespace {

// The sockets of one plane, as Python made them. The driver takes them over.
struct PlaneSockets {
  Attachment local;
  int receiver = -1, tunnel = -1;
  std::vector<int> senders;
  uint32_t receive_buffer = 0;
  bool segmentation = false;
};

Network adopt(const std::vector<PlaneSockets>& planes, const DscpTable& dscp) {
  Network network;
  network.dscp = dscp;
  for (const PlaneSockets& plane : planes) {
    network.planes.push_back(
        {.local = plane.local,
         .receiver = Descriptor(plane.receiver),
         .senders = std::vector<Descriptor>(plane.senders.begin(), plane.senders.end()),
         .tunnel = Descriptor(plane.tunnel),
         .receive_buffer = plane.receive_buffer,
         .segmentation = plane.segmentation});
  }
  return network;
}

class UdpDriver final : public Host {
 public:
  UdpDriver(const AnySettings& settings, uint64_t seed, const std::vector<PlaneSockets>& planes,
            int link_monitor, const DscpTable& dscp, unsigned burst)
      : driver(std::make_unique<Driver>(make_engine(settings, seed), adopt(planes, dscp),
                                        Descriptor(link_monitor), burst)) {}

  ~UdpDriver() override {
    // A forked child has the memory but not the threads, and would wait for them for ever.
    if (getpid() != owner_) static_cast<void>(driver.release());
  }

  void run(const Command& command) override {
    const WithoutGil unlocked;
    driver->command(std::cref(command));
  }

  std::unique_ptr<Driver> driver;

 private:
  void take_events(std::vector<Event>& events) override { driver->take_events(events); }

  const pid_t owner_ = getpid();
};

// clang-format off
void bind_records(nb::module_& module) {
  {
    using Struct = Attachment;
    nb::class_<Struct>(module, "Attachment")
        .def("__init__",
             [](Struct* self, const nb::bytes& address, uint16_t port, uint16_t first, uint16_t count,
                const std::vector<nb::bytes>& routes) {
               new (self) Struct{ip_address(address), port, first, count};
               for (const nb::bytes& route : routes) self->routes.push_back(ip_address(route));
             },
             "address"_a, "port"_a, "first_source_port"_a, "source_ports"_a, "routes"_a);
  }
  {
    using Struct = PlaneSockets;
    record<Struct>(module, "PlaneSockets")
        .FIELD(local).FIELD(receiver).FIELD(senders).FIELD(tunnel).FIELD(receive_buffer)
        .FIELD(segmentation);
  }
  {
    using Struct = PlaneCounters;
    record<Struct>(module, "PlaneCounters")
        .FIELD(packets_sent).FIELD(packets_received).FIELD(send_errors).FIELD(overflows)
        .FIELD(injected_drops);
  }
  {
    using Struct = FaultSettings;
    record<Struct>(module, "FaultSettings")
        .FIELD(loss).FIELD(reordering).FIELD(duplication).FIELD(corruption).FIELD(reordering_delay)
        .FIELD(cut).FIELD(seed);
  }
}
// clang-format on

}  // namespace

void bind_udp_driver(nb::module_& module) {
  bind_records(module);
  const auto without_gil = nb::call_guard<WithoutGil>();
  nb::class_<UdpDriver, Host>(module, "UdpDriver")
      .def(nb::init<const AnySettings&, uint64_t, const std::vector<PlaneSockets>&, int,
                    const DscpTable&, unsigned>(),
           "settings"_a, "seed"_a, "planes"_a, "link_monitor"_a, "dscp"_a, "burst"_a)
      .def(
          "add_peer",
          [](UdpDriver& self, const std::vector<Attachment>& planes) {
            return self.driver->with_pump(
                [&](Pump& pump) { return pump.network().peers.add(planes); });
          },
          "planes"_a)
      .def(
          "remove_peer",
          [](UdpDriver& self, Node node) {
            self.driver->with_pump([&](Pump& pump) { pump.network().peers.remove(node); });
          },
          "node"_a)
      .def(
          "set_faults",
          [](UdpDriver& self, const FaultSettings& faults) {
            self.driver->with_pump([&](Pump& pump) { pump.faults().configure(faults); });
          },
          "faults"_a)
      .def(
          "pace",
          [](UdpDriver& self, double bps, uint32_t framing) {
            self.driver->with_pump([&](Pump& pump) { pump.pacer().configure(bps, framing); });
          },
          "bps"_a, "framing"_a, "Holds each plane's data to that rate on the wire.")
      .def(
          "record_to",
          [](UdpDriver& self, capture::Recorder& recorder) {
            self.driver->with_pump([&](Pump& pump) { pump.record_to(recorder); });
          },
          "recorder"_a, nb::keep_alive<1, 2>())
      .def(
          "counters",
          [](UdpDriver& self, Port port) {
            return self.driver->with_pump(
                [&](Pump& pump) { return pump.network().planes.at(port).counters; });
          },
          "port"_a)
      .def(
          "wait",
          [](UdpDriver& self, uint64_t seen, Time timeout) { self.driver->wait(seen, timeout); },
          "seen"_a, "timeout"_a, without_gil)
      .def(
          "wait_for_unclaimed_events",
          [](UdpDriver& self) { return self.driver->wait_for_unclaimed_events(); }, without_gil)
      .def("close", [](UdpDriver& self) { self.driver->close(); }, without_gil);
}

}  // namespace plait::bind
