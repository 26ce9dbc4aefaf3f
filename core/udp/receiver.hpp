// Reads batches of datagrams, splits those that the kernel joined, and feeds the engine.
#pragma once

#include <memory>

#include "capture/recorder.hpp"
#include "engine/engine.hpp"
#include "udp/clock.hpp"
#include "udp/faults.hpp"
#include "udp/network.hpp"

namespace plait::udp {

class Receiver {
 public:
  enum class Result { nothing, drained, more };

  Receiver(Engine& engine, EngineClock& clock, Network& network, Faults& faults);

  Result read(Port port, bool from_tunnel);
  void release_delayed(Time now);
  void record_to(capture::Recorder& recorder) { recorder_ = &recorder; }

 private:
  static constexpr size_t max_batch = 16;
  static constexpr size_t buffer_size = 65536;

  struct Slot {
    SocketAddress source;
    iovec buffer;
    alignas(cmsghdr) uint8_t options[3 * CMSG_SPACE(sizeof(int))];
  };

  void split(Time now, Port port, mmsghdr& message, bool from_tunnel);
  void deliver(Time now, const Arrival& arrival, std::optional<Node> node);
  std::optional<Node> identify(const Arrival& arrival) const;
  TrafficClass classify(uint8_t dscp) const;
  uint16_t find_ip_id(const Arrival& arrival);

  Engine& engine_;
  EngineClock& clock_;
  Network& network_;
  Faults& faults_;
  capture::Recorder* recorder_ = nullptr;
  uint16_t last_ip_id_ = 0;
  unsigned batch_ = max_batch;
  std::unique_ptr<uint8_t[]> buffers_;
  std::array<Slot, max_batch> slots_;
  std::array<mmsghdr, max_batch> messages_{};
};

}  // namespace plait::udp
