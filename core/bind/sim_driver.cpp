// The verbs of one simulated host, in full mode. Simulator::run returns when it has events.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include "bind/datagram.hpp"
#include "bind/fields.hpp"
#include "bind/host.hpp"
#include "sim/simulator.hpp"

namespace plait::bind {

using namespace sim;
using namespace nb::literals;

namespace {

class SimDriver final : public Host {
 public:
  SimDriver(nb::pointer_and_handle<Simulator> simulator, Node host)
      : nics(simulator.p->nics), host(host), simulator_(nb::borrow(simulator.h)) {
    if (simulator.p->flows) throw nb::value_error("the simulator's hosts belong to its flows");
    nics.claim(host);
  }

  // The simulator may run on, and the pins go next.
  ~SimDriver() override { nics.release(host); }

  void run(const Command& command) override {
    command(nics.engine(host), nics.now());
    nics.serve(host);
  }

  void set_tap(nb::object tap) {
    tap_ = std::move(tap);
    if (tap_.is_none()) return nics.set_tap(host, nullptr);
    nics.set_tap(host, [this](const Envelope& envelope, wire::Bytes bytes) {
      const nb::gil_scoped_acquire locked;
      try {
        call_tap(envelope, bytes);
      } catch (...) {  // it must not unwind through a half-run nanosecond
        if (!failure_) failure_ = std::current_exception();
        run([](Engine& engine, Time) { engine.report({.kind = EventKind::wake}); });
      }
    });
  }

  size_t add_mishap(Mishap::Kind kind, Time start, Time end, std::optional<Node> source,
                    PortSet planes, double share, Time longest_delay, uint64_t seed) {
    if (longest_delay < 1) throw nb::value_error("a delay is at least a nanosecond");
    std::vector<Mishap>& mishaps = nics.mishaps(host);
    mishaps.push_back(
        {kind, start, end, source.value_or(none), planes, share, longest_delay, Random(seed)});
    return mishaps.size() - 1;
  }

  Nics& nics;
  const Node host;

 private:
  void take_events(std::vector<Event>& events) override {
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    events.swap(nics.engine(host).events());
  }

  void call_tap(const Envelope& envelope, wire::Bytes bytes) {
    Datagram arrived{.source = envelope.node,
                     .destination = host,
                     .port = envelope.port,
                     .source_port = envelope.source_port(),
                     .traffic_class = envelope.traffic_class,
                     .congested = envelope.congested,
                     .untrimmed_length = envelope.untrimmed_length,
                     .data = nb::bytes(bytes.data(), bytes.size())};
    const nb::object copies = tap_(std::move(arrived));
    for (const nb::handle copy : copies) {
      const auto [delay, datagram] = nb::cast<std::pair<Time, Datagram>>(copy);
      nics.inject(host, delay, datagram.envelope(), view(datagram.data));
    }
  }

  const nb::object simulator_;
  nb::object tap_;
  std::exception_ptr failure_;
};

}  // namespace

void bind_sim_driver(nb::module_& module) {
  nb::enum_<Mishap::Kind>(module, "Mishap")
      .value("lose", Mishap::Kind::lose)
      .value("delay", Mishap::Kind::delay)
      .value("duplicate", Mishap::Kind::duplicate)
      .value("corrupt", Mishap::Kind::corrupt);
  nb::class_<SimDriver, Host>(module, "SimDriver")
      .def(nb::init<nb::pointer_and_handle<Simulator>, Node>(), "simulator"_a, "host"_a)
      .def_prop_ro("deadline",
                   [](SimDriver& self) { return self.nics.engine(self.host).deadline(); })
      .def_prop_ro("connection_count",
                   [](SimDriver& self) { return self.nics.engine(self.host).connection_count(); })
      .def("add_mishap", &SimDriver::add_mishap, "kind"_a, "start"_a, "end"_a, "source"_a.none(),
           "planes"_a, "share"_a, "longest_delay"_a, "seed"_a,
           "It befalls arriving datagrams. `planes` has a bit for each. Returns its number.")
      .def(
          "struck",
          [](SimDriver& self, size_t mishap) {
            return self.nics.mishaps(self.host).at(mishap).struck;
          },
          "mishap"_a, "How many datagrams it has struck.")
      .def(
          "crash", [](SimDriver& self) { self.nics.crash(self.host); },
          "Replaces the engine without a word to any peer. What it held is reported as closed.")
      .def("set_tap", &SimDriver::set_tap, "tap"_a.none(),
           "`tap` takes each datagram that arrives, and returns (delay, datagram) for each copy "
           "that\nthe engine should get. What it raises comes out of `drain`.")
      .def(
          "pause", [](SimDriver& self, Time duration) { self.nics.pause(self.host, duration); },
          "duration"_a, "The host neither reads, sends nor keeps time for so many nanoseconds.")
      .def(
          "packets", [](SimDriver& self, Port port) { return self.nics.packets(self.host, port); },
          "port"_a, "Sent and received.")
      .def(
          "report_backlog",
          [](SimDriver& self, uint32_t bytes) {
            self.nics.engine(self.host).report_backlog(bytes);
          },
          "size"_a);
}

}  // namespace plait::bind
