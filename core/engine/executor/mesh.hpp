// Messages between the ranks of a group, carried by writes with an immediate.
//
// Every rank gives every other some staging memory, cut into lanes. A lane is a ring that its
// sender fills in order, and never beyond the room that its owner has given back. So the memory is
// bounded, no key is ever revoked, and nothing is written that the receiver did not make room for.
//
// A message is sealed at its source, and read back and checked where it has landed. One that fails
// is asked for again, and holds up its lane meanwhile. Only a lent payload waits for a receipt.
#pragma once

#include <algorithm>

#include "engine/engine.hpp"
#include "engine/executor/digest.hpp"
#include "engine/executor/inbox.hpp"
#include "engine/executor/outbox.hpp"

namespace plait::engine::executor {

// Where packets carry no bytes, footers go round the network: a queue for each lane, from which
// one is taken when its message arrives.
using Footers = std::vector<Ring<Footer>>;

struct LinkSetup {
  uint32_t qp_of(uint32_t lane) const { return qp + lane % qps; }

  uint32_t qp = 0;  // 0 for this rank itself
  uint32_t key = 0, peer_key = 0;
  const uint8_t* staging = nullptr;
  // For the simulator.
  uint32_t qps = 1;  // numbered from `qp`
  Footers *outward = nullptr, *inward = nullptr;
};

struct LinkCounts {
  uint64_t damaged = 0;  // messages from the peer
  uint64_t resent = 0;   // and to it
};

class Mesh {
 public:
  // What one of the engine's events comes to.
  struct News {
    enum class Kind : uint8_t { nothing, arrival, room, notice, lost, too_late };

    Kind kind = Kind::nothing;
    Rank peer = 0;
    uint32_t about = 0;  // the lane, or a notice's kind
  };

  Mesh(Engine& engine, Witness& witness, Geometry geometry, Verify verify,
       std::span<const LinkSetup> links);

  const Geometry& geometry() const { return geometry_; }
  Verify verify() const { return verify_; }
  Rank ranks() const { return static_cast<Rank>(links_.size()); }
  std::vector<uint32_t> qps() const;
  bool owns(const Event& event) const;
  News read(Time now, const Event& event);

  Parcel wrap(Payload payload) const;
  bool has_room(Rank peer, uint32_t lane, uint32_t size) {
    return outbox(peer, lane).has_room(size);
  }
  // Returns whether the payload is lent until `take_returned` says so.
  bool send(Time now, Rank peer, uint32_t lane, const Parcel& parcel, const Trailer& trailer,
            Lender lender = {});
  std::optional<Lender> take_returned();

  // The lane's next message, once it has arrived and passed its check. Only then can it be found.
  const Message* admit(Time now, Rank peer, uint32_t lane);
  const Message* find(Rank peer, uint32_t lane, uint32_t number);
  // Checks a message again if it has lain for long. If it fails, wait for another arrival.
  bool confirm(Time now, Rank peer, uint32_t lane, uint32_t number);
  void release_oldest(Time now, Rank peer, uint32_t lane);
  // Those that have not gone along with room.
  void send_receipts(Time now);
  uint32_t claim(Rank peer, uint32_t lane) { return inbox(peer, lane).claim(); }
  void aim(Rank peer, uint32_t lane, uint32_t number, uint8_t* to, uint32_t size) {
    inbox(peer, lane).aim(number, to, size);
  }

  template <class Body>
  void notify(Time now, Rank peer, Notice kind, const Body& body) {
    static_assert(sizeof body <= sizeof(NoticeSlot::body));
    post_notice(now, peer, kind, bytes_in(body));
  }
  template <class Body>
  Body notice(Rank peer, Notice kind) const {
    Body body;
    std::copy_n(links_[peer].setup.staging + uint32_t(kind) * Geometry::notice_size, sizeof body,
                reinterpret_cast<uint8_t*>(&body));
    return body;
  }

  bool is_quiet(Rank peer) const { return links_[peer].writes == 0; }
  bool is_quiet() const { return writes_ == 0; }
  bool misses_message(Rank peer) const { return links_[peer].missing > 0; }
  bool misses_receipt(Rank peer) const { return links_[peer].unchecked > 0; }
  // Whether the engine may still read a lent payload.
  bool is_borrowing() const { return lent_writes_ > 0; }
  const LinkCounts& counts(Rank peer) const { return links_[peer].counts; }
  // From now on the callers' memory is neither written nor sent again.
  void halt();
  void close();

 private:
  struct NoticeSlot {
    std::array<uint8_t, Geometry::notice_size - sizeof(uint64_t)> body;
    uint64_t seal;
  };

  struct Link final : Usher {
    Link(const LinkSetup& setup, Geometry geometry) : setup(setup), geometry(geometry) {}
    Link& open();
    uint8_t* seat(uint64_t address, uint32_t size) override;

    LinkSetup setup;
    Geometry geometry;
    uint32_t writes = 0, missing = 0, unchecked = 0;
    LinkCounts counts;
    std::vector<Inbox> inboxes;  // made on first use, as are the next
    std::vector<Outbox> outboxes;
    std::array<NoticeSlot, Geometry::notices> notices{};  // ours
    std::vector<uint8_t> bin;                             // for packets that have gone astray
  };

  Inbox& inbox(Rank peer, uint32_t lane) { return links_[peer].open().inboxes[lane]; }
  Outbox& outbox(Rank peer, uint32_t lane) { return links_[peer].open().outboxes[lane]; }
  uint64_t seal(uint32_t key, uint32_t lane, uint32_t number, const Parcel& parcel,
                const Trailer& trailer) const;
  uint64_t seal(uint32_t key, uint32_t kind, const NoticeSlot& slot) const;

  News on_immediate(Time now, Rank peer, uint32_t immediate);
  void on_message(Rank peer, uint32_t lane, uint32_t size);
  News on_notice(Rank peer, uint32_t kind);
  bool on_receipt(Rank peer, uint32_t lane, uint32_t receipt);
  bool on_repetition(Rank peer, uint32_t lane, uint32_t low_number);
  bool repeat(Time now, Rank peer, uint32_t lane, uint32_t low_number);
  void send_receipt(Time now, Rank peer, uint32_t lane);
  void return_if_free(Outbox::Sent& sent);
  void post_message(Time now, Rank peer, uint32_t lane, uint32_t number, uint32_t immediate);
  void post_notice(Time now, Rank peer, Notice kind, wire::Bytes body);
  void post(Time now, Rank peer, uint32_t immediate, Payload source = {}, uint64_t address = 0,
            uint64_t loan = 0);

  Engine& engine_;
  Witness& witness_;
  const Geometry geometry_;
  const Verify verify_;
  std::vector<Link> links_;
  std::unordered_map<uint32_t, Rank> rank_of_qp_;
  Ring<Lender> returned_;
  std::vector<std::pair<Rank, uint32_t>> owing_;  // lanes that may owe a receipt
  uint32_t writes_ = 0, lent_writes_ = 0;
  bool halted_ = false;
};

}  // namespace plait::engine::executor
