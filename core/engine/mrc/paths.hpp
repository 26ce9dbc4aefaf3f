// The health of a connection's planes and EVs, and the reliability probes that test it.
#pragma once

#include "engine/mrc/congestion.hpp"
#include "engine/mrc/entropies.hpp"
#include "engine/mrc/queue_pair.hpp"
#include "engine/rtt.hpp"

namespace plait::engine::mrc {

class Paths {
 public:
  struct Plane {
    Entropies entropies;
    RttEstimator rtt;
    Time arrived_through = long_ago;  // when the latest packet known to have arrived was sent
    Time last_probe = long_ago, last_revival = long_ago;
    Time suspected_since = 0;
    // A packet that a faster plane acknowledged first. Its own SACK will still give an RTT.
    Sequence timed_psn = never;
    Time timed_since = 0;
    uint64_t packets = 0, retransmits = 0, bytes = 0;
    uint8_t misses = 0;         // probes that went unanswered while another plane answered
    uint8_t silent_probes = 0;  // probes since any plane was heard
    uint8_t idle_probes = 0;    // attempts at revival since one succeeded
    bool probing = false;       // a probe is unanswered
  };

  Paths(QueuePair& qp, Congestion& congestion, const ConnectionSetup& setup);

  Port count() const { return static_cast<Port>(planes_.size()); }
  Plane& operator[](Port plane) { return planes_[plane]; }
  const Plane& operator[](Port plane) const { return planes_[plane]; }
  PortSet up() const { return up_; }
  // One of our paths, or nothing if the echo names none.
  std::optional<Path> find(uint32_t entropy) const;

  // How long after sending its feedback is overdue.
  Time patience(Port plane) const;

  // Feedback came for a packet that took this plane.
  void heard(Time now, Port plane);
  // Returns when the probe was sent, or nothing if we do not remember it.
  std::optional<Time> on_probe_reply(Time now, Path path, uint16_t id);
  void set_down(Port plane);
  void probe_soon(Port plane);

  struct Verdict {
    PortSet died = 0;
    Time next = never;
  };
  // Sends the probes that are due. `waiting[p]` is since when plane p owes us feedback.
  Verdict watch(Time now, std::span<const Time> waiting);

  void release_idle_memory();
  void add_stats(ConnectionStats& stats) const;

 private:
  struct SentProbe {
    Time time;
    uint32_t mark;
    bool answered;
  };

  void chase(Time now, Port plane, Time waiting_since, Verdict& verdict);
  Time try_to_revive(Time now, Port plane);
  Time probe_interval(const Plane& plane, unsigned doublings) const;
  void probe(Time now, Port plane, std::optional<uint16_t> index, bool whole_window);

  QueuePair& qp_;
  Congestion& congestion_;
  std::vector<Plane> planes_;
  Ring<SentProbe> probes_;  // the latest few, up to `probes_sent_`
  uint64_t probes_sent_ = 0;
  Time last_heard_ = long_ago;
  PortSet up_ = 0;
};

}  // namespace plait::engine::mrc
