// The receiving half of a connection: takes packets in order only, and reports gaps and marks.
#pragma once

#include "engine/roce/queue_pair.hpp"

namespace plait::engine::roce {

class Responder {
 public:
  Responder(QueuePair& qp, const ConnectionSetup& setup)
      : qp_(qp), expected_(setup.peer_first_psn), pmtu_(setup.pmtu) {}

  void post_receives(uint32_t count) { receives_ += count; }
  void on_request(Time now, const Packet& packet);
  // Tells a requester that keeps trying why the connection is in error.
  void repeat_refusal();
  void send_due_cnps(Time now);
  void add_stats(ConnectionStats& stats) const;

 private:
  void accept(const Packet& packet);
  Status place(const Packet& packet);
  void on_mark(Time now);
  void answer(hdr::Syndrome syndrome);

  QueuePair& qp_;
  Sequence expected_;
  // What is left of the message under way: only its first packet says where it goes.
  uint64_t address_ = 0;
  uint32_t key_ = 0, bytes_left_ = 0;

  Ring<Time> cnps_due_;
  Time latest_cnp_ = long_ago;  // sent or due
  uint64_t packets_ = 0, duplicates_ = 0;
  uint32_t pmtu_;
  uint32_t completed_ = 0;  // messages
  uint32_t receives_ = 0;
  Port plane_ = 0;  // of the requests, which need not be that of our own
  Status refusal_ = Status::ok;
  bool gap_reported_ = false;
};

}  // namespace plait::engine::roce
