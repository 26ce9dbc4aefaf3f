// Two connected engines, and a network between them that does as the fuzzer says.
#pragma once

#include <deque>

#include "datagrams.hpp"
#include "fuzzers.hpp"

namespace plait::fuzz {

class Pair {
 public:
  static constexpr uint32_t qp_of(int side) { return 0x100 + side; }

  Pair(const Terms& terms, Input& input) : input_(input) {
    const uint32_t first_psn = input.one_in(2) ? 0xFFFFF8 : 0;  // about to wrap, in every width
    for (const int side : {0, 1}) {
      ConnectionSetup setup = terms.setup;
      setup.node = 1 - side;
      setup.qp = qp_of(side), setup.peer_qp = qp_of(1 - side);
      setup.first_psn = setup.peer_first_psn = first_psn;
      engines_[side] = make_engine(terms.settings, side);
      engines_[side]->connect(setup);
    }
  }

  Engine& operator[](int side) { return *engines_[side]; }

  // Each engine does its work and sends what it may, and all of it arrives.
  void exchange() {
    send();
    now += microsecond;
    for (; !flight_.empty(); flight_.pop_front()) deliver(flight_.front());
  }

  void send() {
    for (const int side : {0, 1}) {
      Engine& engine = *engines_[side];
      if (engine.deadline() <= now) engine.expire(now);
      if (engine.has_work()) engine.work(now);
      for (Port port = 0; port < engine.port_count(); ++port) {
        std::array<Packet, 16> burst;
        launch(side, std::span(burst).first(engine.pull_control(now, port, burst)));
        launch(side, std::span(burst).first(engine.pull_data(now, port, burst)));
      }
    }
  }

  // Loses, repeats, marks, trims, diverts, alters or makes up one datagram.
  void misbehave() {
    if (flight_.empty() || input_.one_in(16)) {
      const wire::Bytes bytes = input_.bytes(input_.any());
      flight_.push_back({input_.one_in(2), {}, {bytes.begin(), bytes.end()}});
    }
    const auto chosen = flight_.begin() + input_.below(256) % flight_.size();
    Datagram datagram = *chosen;
    if (input_.one_in(2)) flight_.erase(chosen);
    if (input_.one_in(8)) return;

    Envelope& envelope = datagram.envelope;
    envelope.congested = input_.one_in(4);
    if (input_.one_in(8)) envelope.traffic_class = TrafficClass(input_.below(traffic_classes));
    if (input_.one_in(8)) envelope.port = input_.below(engines_[0]->port_count());
    if (input_.one_in(8)) envelope.entropy = input_.any<uint32_t>();
    std::vector<uint8_t>& bytes = datagram.bytes;
    if (input_.one_in(8)) bytes.resize(input_.below(1024)), bytes.shrink_to_fit();
    input_.tamper(std::span(bytes).first(std::min(bytes.size(), max_header_size + 32)));
    correct_crc(engines_[0]->format(), bytes);
    deliver(datagram);
  }

  // From a nanosecond to a minute.
  void wait() { now += Time{1} << input_.below(37); }

  Time now = second;

 private:
  struct Datagram {
    int to;
    Envelope envelope;
    std::vector<uint8_t> bytes;
  };

  void launch(int from, std::span<const Packet> packets) {
    for (const Packet& packet : packets) {
      seal(packet, flow, flight_.emplace_back(Datagram{1 - from, packet.envelope, {}}).bytes);
    }
  }

  void deliver(const Datagram& datagram) {
    Engine& engine = *engines_[datagram.to];
    Packet packet;
    packet.envelope = datagram.envelope;
    packet.envelope.node = 1 - datagram.to;
    if (unseal(engine.format(), datagram.bytes, flow, 0, packet, engine.drops())) {
      engine.receive(now, packet);
    }
  }

  Input& input_;
  std::unique_ptr<Engine> engines_[2];
  std::deque<Datagram> flight_;
};

// Memory that is lent to an engine. It is freed as soon as the engine reports that it is done, so
// that ASan sees any later use.
class Loans {
 public:
  // The memory's id is `last()`.
  uint8_t* lend(size_t size) { return (open_[++last_] = std::make_unique<uint8_t[]>(size)).get(); }
  uint64_t last() const { return last_; }

  void collect(Engine& engine) {
    for (const Event& event : std::exchange(engine.events(), {})) {
      const bool done = event.kind == EventKind::completed || event.kind == EventKind::received;
      if (done && event.id <= last_) require(open_.erase(event.id), "a request completes once");
    }
  }

  void close(Pair& pair) {
    for (const int side : {0, 1}) pair[side].disconnect_all(), collect(pair[side]);
    require(open_.empty(), "every request completes");
  }

 private:
  std::map<uint64_t, std::unique_ptr<uint8_t[]>> open_;
  uint64_t last_ = 0;
};

}  // namespace plait::fuzz
