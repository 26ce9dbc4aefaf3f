// Moves packets between the sockets and the engine. It never blocks and knows nothing of threads.
#pragma once

#include <poll.h>

#include "udp/pacer.hpp"
#include "udp/receiver.hpp"
#include "udp/transmitter.hpp"

namespace plait::udp {

class Pump {
 public:
  // `link_monitor` is a socket that becomes readable when an interface changes, or invalid.
  Pump(Engine& engine, EngineClock& clock, Network network, Descriptor link_monitor,
       unsigned burst);

  // Reads what has arrived and fires the timers that are due. True if anything had arrived.
  bool receive();
  // Gives the engine's workers one turn, if any wants it.
  bool work();
  // Each sends a bounded amount, and returns true if it sent anything.
  bool send_control();
  bool send_data();

  bool has_output() const { return engine_.control_ports() || data_ports() || engine_.has_work(); }
  // By `clock_now`.
  Time deadline() const {
    const Time paced = pacer_.is_on() ? pacer_.first_free(engine_.data_ports()) : never;
    return std::min(clock_.to_system(std::min(engine_.deadline(), faults_.deadline())), paced);
  }
  // What to sleep on.
  const std::vector<pollfd>& inputs() const { return inputs_; }
  // Call after a sleep that found the link monitor readable.
  void read_link_monitor();

  void record_to(capture::Recorder& recorder) {
    receiver_.record_to(recorder);
    transmitter_.record_to(recorder);
  }

  Network& network() { return network_; }
  Pacer& pacer() { return pacer_; }
  Faults& faults() { return faults_; }

 private:
  PortSet data_ports() const {
    return pacer_.is_on() ? pacer_.free(clock_now(), engine_.data_ports()) : engine_.data_ports();
  }
  void send(Port port, size_t count);

  Engine& engine_;
  EngineClock& clock_;
  Network network_;
  Descriptor link_monitor_;
  Faults faults_;
  Pacer pacer_;
  Receiver receiver_;
  Transmitter transmitter_;
  std::vector<pollfd> inputs_;  // the planes, their tunnels if they have any, and the link monitor
  std::array<Packet, Transmitter::max_packets> packets_;
  unsigned burst_;
  unsigned next_port_ = 0;
  unsigned timers_put_off_ = 0;
};

}  // namespace plait::udp
