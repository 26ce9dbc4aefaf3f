#include "engine/executor/mesh.hpp"

#include <cstring>

namespace plait::engine::executor {
namespace {

using Cause = Failure::Cause;

constexpr uint8_t max_repeats = 3;
constexpr Time check_lasts = millisecond;
// The caller's ids are small. The id of a write that ends a loan has its lane and number too.
constexpr uint64_t own_id = uint64_t{1} << 63, untracked_id = own_id >> 1, loan_id = own_id >> 2;
// More than the rings can hold, so that the transport never has to refuse one.
constexpr uint32_t receives_posted = 1 << 30;

// An immediate has its purpose in the top three bits, then a lane, and a value in the low 24.
enum Purpose : uint32_t {
  message_of_size,
  receipt,  // its low bits count loans, and the others units of room
  notice_of_kind,
  request_for_number,
  repetition_of_number,
};
constexpr uint32_t value_mask = 0xFFFFFF, loan_bits = 6, max_loans = (1 << loan_bits) - 1;
constexpr uint32_t immediate_of(Purpose purpose, uint32_t lane, uint32_t value) {
  return purpose << 29 | lane << 24 | (value & value_mask);
}
constexpr uint32_t lane_of(uint32_t immediate) { return immediate >> 24 & 31; }
constexpr uint32_t number_from(uint32_t oldest, uint32_t low_bits) {
  return oldest + ((low_bits - oldest) & value_mask);
}

}  // namespace

Mesh::Mesh(Engine& engine, Witness& witness, Geometry geometry, Verify verify,
           std::span<const LinkSetup> links)
    : engine_(engine), witness_(witness), geometry_(geometry), verify_(verify) {
  for (const LinkSetup& setup : links) {
    for (uint32_t qp = setup.qp; qp && qp < setup.qp + setup.qps; ++qp) {
      if (Connection* connection = engine.find(qp)) connection->post_receives(receives_posted);
      rank_of_qp_[qp] = ranks();
    }
    links_.emplace_back(setup, geometry);
  }
  for (Link& link : links_) {
    if (link.setup.qp) engine.regions().set_usher(link.setup.key, &link);
  }
}

std::vector<uint32_t> Mesh::qps() const {
  std::vector<uint32_t> qps;
  for (const auto& [qp, rank] : rank_of_qp_) qps.push_back(qp);
  return qps;
}

Mesh::Link& Mesh::Link::open() {
  while (inboxes.size() < geometry.all_lanes()) {
    const auto lane = static_cast<uint32_t>(inboxes.size());
    const bool real = setup.staging;
    inboxes.emplace_back(real ? setup.staging + geometry.start(lane) : nullptr,
                         geometry.capacity(lane));
    outboxes.emplace_back(geometry.capacity(lane), real ? geometry.extent(lane) : 0);
  }
  return *this;
}

// Digests. A seal names its link by the key of the staging memory.

Parcel Mesh::wrap(Payload payload) const {
  const bool hashed = verify_ != Verify::none && payload.size > 0;
  return {payload, hashed ? digest({payload.data, payload.size}) : 0};
}

uint64_t Mesh::seal(uint32_t key, uint32_t lane, uint32_t number, const Parcel& parcel,
                    const Trailer& trailer) const {
  const struct {
    uint32_t key, lane, number, size;
    uint64_t digest;
    Trailer trailer;
  } sealed{key, lane, number, parcel.size, parcel.digest, trailer};
  return verify_ == Verify::none ? 0 : digest(bytes_in(sealed));
}

uint64_t Mesh::seal(uint32_t key, uint32_t kind, const NoticeSlot& slot) const {
  return seal(key, geometry_.all_lanes(), kind, wrap({slot.body.data(), sizeof slot.body}), {});
}

// Events.

// A packet with a wrong address must not spoil a message that has been checked already.
uint8_t* Mesh::Link::seat(uint64_t address, uint32_t size) {
  if (address + size <= geometry.start(0)) return nullptr;
  if (address >= geometry.start(0)) {
    const uint32_t lane = geometry.lane_at(address);
    const auto offset = static_cast<uint32_t>(address - geometry.start(lane));
    Inbox& inbox = open().inboxes[lane];
    uint8_t* aimed = inbox.seat(offset, size);
    if (offset + size <= geometry.extent(lane) && !inbox.is_taken(offset, size)) return aimed;
  }
  bin.resize(size);
  return bin.data();
}

bool Mesh::owns(const Event& event) const {
  if (event.kind == EventKind::completed) return event.id & own_id;
  if (event.kind != EventKind::immediate ||
      event.key != links_[rank_of_qp_.at(event.qp)].setup.key) {
    return false;
  }
  // The peer cannot finish its call until it has the acknowledgment of a payload that it lent.
  if (event.value >> 29 == message_of_size && is_lent(event.value & value_mask)) {
    engine_.hurry_feedback();
  }
  return true;
}

Mesh::News Mesh::read(Time now, const Event& event) {
  const Rank peer = rank_of_qp_.at(event.qp);
  if (event.kind == EventKind::immediate) {
    if (Connection* connection = engine_.find(event.qp)) connection->post_receives(1);
    return on_immediate(now, peer, event.value);
  }
  if (event.kind != EventKind::completed) return {News::Kind::lost, peer};
  if (event.id & untracked_id) return {};

  --links_[peer].writes;
  --writes_;
  if (event.id & loan_id) {
    Outbox::Sent& sent = *outbox(peer, event.id >> 32 & 31).find(static_cast<uint32_t>(event.id));
    --sent.writes;
    --lent_writes_;
    return_if_free(sent);
  }
  return {event.status == Status::ok ? News::Kind::nothing : News::Kind::lost, peer};
}

Mesh::News Mesh::on_immediate(Time now, Rank peer, uint32_t immediate) {
  if (halted_) return {News::Kind::too_late, peer};
  const uint32_t lane = lane_of(immediate), value = immediate & value_mask;
  switch (lane < geometry_.all_lanes() ? immediate >> 29 : UINT32_MAX) {
    case message_of_size:
      if (value > geometry_.slice || inbox(peer, lane).is_full()) break;
      on_message(peer, lane, value);
      return {News::Kind::arrival, peer, lane};
    case receipt:
      if (!on_receipt(peer, lane, value)) break;
      return {News::Kind::room, peer, lane};
    case notice_of_kind:
      if (value >= Geometry::notices) break;
      return on_notice(peer, value);
    case request_for_number:
      if (!repeat(now, peer, lane, value)) break;
      return {};
    case repetition_of_number:
      if (!on_repetition(peer, lane, value)) break;
      return {News::Kind::arrival, peer, lane};
  }
  witness_.fail(Cause::garbled, peer);
  return {};
}

void Mesh::on_message(Rank peer, uint32_t lane, uint32_t size) {
  Footers* footers = links_[peer].setup.inward;
  if (!footers) return inbox(peer, lane).arrive(size);
  inbox(peer, lane).arrive(size, (*footers)[lane].front());
  (*footers)[lane].pop_front();
}

// Another pulse will come, but whoever sent one of the others has stopped.
Mesh::News Mesh::on_notice(Rank peer, uint32_t kind) {
  if (!links_[peer].setup.staging) return {};  // the simulator stops all ranks itself
  const auto slot = notice<NoticeSlot>(peer, static_cast<Notice>(kind));
  if (verify_ == Verify::none || slot.seal == seal(links_[peer].setup.key, kind, slot)) {
    return {News::Kind::notice, peer, kind};
  }
  ++links_[peer].counts.damaged;
  if (kind != uint32_t(Notice::pulse)) witness_.blame(Cause::irreplaceable, peer, witness_.rank);
  return {};
}

// Receiving.

const Message* Mesh::admit(Time now, Rank peer, uint32_t lane) {
  Inbox& box = inbox(peer, lane);
  const Message* message = box.find(box.next_to_admit());
  if (!message || !confirm(now, peer, lane, box.next_to_admit())) return nullptr;
  box.admit();
  if (verify_ != Verify::none && is_lent(message->payload.size)) {
    if (box.owed.loans == max_loans) send_receipt(now, peer, lane);
    if (box.owed.loans++ == 0) owing_.emplace_back(peer, lane);
  }
  return message;
}

const Message* Mesh::find(Rank peer, uint32_t lane, uint32_t number) {
  Inbox& box = inbox(peer, lane);
  return box.is_admitted(number) ? box.find(number) : nullptr;
}

bool Mesh::confirm(Time now, Rank peer, uint32_t lane, uint32_t number) {
  Link& link = links_[peer];
  Message& message = *inbox(peer, lane).find(number);
  if (verify_ == Verify::none || now - message.checked <= check_lasts) return true;
  if (message.missing) return false;

  message.payload = wrap(message.payload);
  const Footer& footer = message.footer;
  if (!message.misaimed &&
      footer.seal == seal(link.setup.key, lane, number, message.payload, footer.trailer)) {
    message.checked = now;
    return true;
  }
  link.counts.damaged += !message.misaimed;
  message.missing = true;
  ++link.missing;
  if (message.repeats++ < max_repeats) {
    post(now, peer, immediate_of(request_for_number, lane, number));
  } else {
    witness_.blame(Cause::damaged, peer, witness_.rank);
  }
  return false;
}

bool Mesh::on_repetition(Rank peer, uint32_t lane, uint32_t low_number) {
  Inbox& box = inbox(peer, lane);
  Message* message = box.find(number_from(box.oldest(), low_number));
  if (!message || !message->missing) return false;
  box.arrive_again(*message);
  --links_[peer].missing;
  return true;
}

// What goes unreported is less than one longest message, and the ring holds two.
void Mesh::release_oldest(Time now, Rank peer, uint32_t lane) {
  Inbox& box = inbox(peer, lane);
  if (!box.is_admitted(box.oldest())) return witness_.fail(Cause::garbled, witness_.rank);
  box.release_oldest();
  if (box.owed.room >= geometry_.slice) send_receipt(now, peer, lane);
}

void Mesh::send_receipts(Time now) {
  for (const auto& [peer, lane] : owing_) {
    if (inbox(peer, lane).owed.loans > 0) send_receipt(now, peer, lane);
  }
  owing_.clear();
}

void Mesh::send_receipt(Time now, Rank peer, uint32_t lane) {
  const auto [room, loans] = std::exchange(inbox(peer, lane).owed, {});
  post(now, peer, immediate_of(receipt, lane, room / Geometry::alignment << loan_bits | loans));
}

// Sending.

bool Mesh::send(Time now, Rank peer, uint32_t lane, const Parcel& parcel, const Trailer& trailer,
                Lender lender) {
  Link& link = links_[peer];
  Outbox& box = outbox(peer, lane);
  const uint32_t number = box.next_number();
  Outbox::Sent& sent =
      box.add(parcel, {trailer, seal(link.setup.peer_key, lane, number, parcel, trailer)});
  if (link.setup.outward) (*link.setup.outward)[lane].push_back({trailer});
  sent.lender = lender;
  sent.on_loan = is_lent(parcel.size);
  sent.unchecked = sent.on_loan && verify_ != Verify::none;
  link.unchecked += sent.unchecked;
  post_message(now, peer, lane, number, immediate_of(message_of_size, lane, parcel.size));
  return sent.on_loan;
}

bool Mesh::repeat(Time now, Rank peer, uint32_t lane, uint32_t low_number) {
  Link& link = links_[peer];
  Outbox& box = outbox(peer, lane);
  const uint32_t number = number_from(box.oldest(), low_number);
  Outbox::Sent* sent = box.find(number);
  if (!sent || sent->repeats++ == max_repeats) return false;
  Footer footer;
  std::memcpy(&footer, box.footer_of(*sent), sizeof footer);
  if (is_lent(sent->payload.size) && !sent->unchecked) {
    witness_.blame(Cause::irreplaceable, witness_.rank, peer);
  } else if (footer.seal !=
             seal(link.setup.peer_key, lane, number, wrap(sent->payload), footer.trailer)) {
    witness_.blame(Cause::changed, witness_.rank, peer);
  } else {
    ++link.counts.resent;
    post_message(now, peer, lane, number, immediate_of(repetition_of_number, lane, number));
  }
  return true;
}

bool Mesh::on_receipt(Rank peer, uint32_t lane, uint32_t value) {
  Outbox& box = outbox(peer, lane);
  for (uint32_t loans = value & max_loans; loans > 0; --loans) {
    Outbox::Sent* sent = box.next_unchecked();
    if (!sent) return false;
    sent->unchecked = false;
    --links_[peer].unchecked;
    return_if_free(*sent);
  }
  return box.take_back(uint64_t{value >> loan_bits} * Geometry::alignment);
}

void Mesh::return_if_free(Outbox::Sent& sent) {
  if (sent.writes > 0 || sent.unchecked) return;
  sent.on_loan = false;
  returned_.push_back(sent.lender);
}

std::optional<Lender> Mesh::take_returned() {
  if (returned_.empty()) return std::nullopt;
  const Lender lender = returned_.front();
  returned_.pop_front();
  return lender;
}

void Mesh::post_message(Time now, Rank peer, uint32_t lane, uint32_t number, uint32_t immediate) {
  Outbox& box = outbox(peer, lane);
  Outbox::Sent& sent = *box.find(number);
  const Payload payload = sent.payload;
  const uint64_t address = geometry_.start(lane) + box.offset_of(sent);
  constexpr uint32_t footer = sizeof(Footer);
  if (!sent.on_loan)
    return post(now, peer, immediate, {payload.data, payload.size + footer}, address);

  ++sent.writes;
  ++lent_writes_;
  const LinkSetup& link = links_[peer].setup;
  engine_.post(
      now, link.qp_of(lane),
      {.id = own_id | untracked_id, .source = payload, .address = address, .key = link.peer_key});
  post(now, peer, immediate, {box.footer_of(sent), footer}, address + payload.size,
       loan_id | uint64_t{lane} << 32 | number);
}

void Mesh::post_notice(Time now, Rank peer, Notice notice, wire::Bytes body) {
  Link& link = links_[peer];
  if (!link.setup.qp) return;
  const auto kind = static_cast<uint32_t>(notice);
  NoticeSlot& slot = link.notices[kind];
  std::ranges::copy(body, slot.body.begin());
  slot.seal = seal(link.setup.peer_key, kind, slot);
  post(now, peer, immediate_of(notice_of_kind, 0, kind), {bytes_in(slot).data(), sizeof slot},
       kind * Geometry::notice_size);
}

void Mesh::post(Time now, Rank peer, uint32_t immediate, Payload source, uint64_t address,
                uint64_t loan) {
  Link& link = links_[peer];
  // An honest peer acknowledges what it answers, so there is at most a write for each unit of room.
  if (++link.writes > 2 * geometry_.size() / Geometry::alignment)
    witness_.fail(Cause::garbled, peer);
  ++writes_;
  engine_.post(now, link.setup.qp_of(lane_of(immediate)),
               {.id = own_id | loan,
                .source = source,
                .address = address,
                .key = link.setup.peer_key,
                .immediate = immediate,
                .has_immediate = true});
}

// Stopping.

void Mesh::halt() {
  halted_ = true;
  for (Link& link : links_) {
    for (Inbox& box : link.inboxes) box.drop_aim();
  }
}

void Mesh::close() {
  for (const Link& link : links_) {
    const LinkSetup& setup = link.setup;
    if (setup.qp) engine_.regions().set_usher(setup.key, nullptr);
    for (uint32_t qp = setup.qp; qp && qp < setup.qp + setup.qps; ++qp) {
      if (Connection* connection = engine_.find(qp)) connection->fail(Status::closed);
    }
  }
}

}  // namespace plait::engine::executor
