#include "engine/executor/messenger.hpp"

namespace plait::engine::executor {
namespace {

using Cause = Failure::Cause;

constexpr uint64_t offered_payload = Geometry::min_slice;
constexpr size_t max_offers = 1 << 16;  // that await their receive, from all ranks

}  // namespace

Trailer Messenger::trailer_of(Step step, uint64_t number, const Transfer& transfer,
                              uint64_t offset) {
  const Signature signature{
      step, static_cast<uint64_t>(transfer.tag),
      static_cast<uint64_t>(transfer.element) | uint64_t{transfer.label} << 8};
  return {number, signature, transfer.block.size, offset};
}

bool Messenger::matches(const Transfer& receive, const Offer& offer) {
  return (receive.peer == none || receive.peer == offer.peer) &&
         static_cast<uint64_t>(receive.tag) == offer.trailer.signature[1];
}

void Messenger::send(const Transfer& transfer) {
  sends_[next_number_] = {transfer};
  jobs_[transfer.peer].push_back({offer, next_number_++});
}

void Messenger::receive(const Transfer& transfer) {
  const auto found =
      std::ranges::find_if(offers_, [&](const Offer& offer) { return matches(transfer, offer); });
  if (found == offers_.end()) return posted_.push_back(transfer);
  pair(transfer, *found);
  offers_.erase(found);
}

void Messenger::pair(Transfer receive, const Offer& offered) {
  const uint64_t number = offered.trailer.sequence;
  const Trailer ours = trailer_of(offer, number, receive);
  receive.peer = offered.peer;
  if (!receiving_.try_emplace({offered.peer, number}, Stream{receive}).second) {
    posted_.push_back(receive);
    return team_.fail(Cause::garbled, offered.peer);
  }
  if (ours.signature != offered.trailer.signature || ours.total != offered.trailer.total) {
    return team_.fail(Cause::mismatch, offered.peer, offered.trailer, ours);
  }
  jobs_[offered.peer].push_back({accept, number});
  const Payload payload{offered.payload.data(), offered.size};
  if (!take_data(offered.peer, offered.trailer, payload)) team_.fail(Cause::garbled, offered.peer);
}

void Messenger::on_message(Rank peer, const Message& message) {
  const Trailer& trailer = message.footer.trailer;
  const Payload payload = message.payload;
  bool understood = true;
  if (trailer.signature[0] == offer) {
    if (payload.size > offered_payload) return team_.fail(Cause::garbled, peer);
    if (offers_.size() == max_offers) return team_.fail(Cause::flooded, peer);
    Offer offered{peer, trailer, payload.size};
    if (payload.data) offered.payload.assign(payload.data, payload.data + payload.size);
    const auto found = std::ranges::find_if(
        posted_, [&](const Transfer& receive) { return matches(receive, offered); });
    if (found == posted_.end()) {
      offers_.push_back(std::move(offered));
    } else {
      pair(*found, offered);
      posted_.erase(found);
    }
  } else if (trailer.signature[0] == data) {
    understood = take_data(peer, trailer, payload);
  } else {
    understood = take_acceptance(peer, trailer.sequence);
  }
  if (!understood) team_.fail(Cause::garbled, peer);
}

bool Messenger::take_acceptance(Rank peer, uint64_t number) {
  const auto found = sends_.find(number);
  if (found == sends_.end()) return false;
  Stream& stream = found->second;
  if (stream.transfer.peer != peer || !stream.offered || stream.accepted) return false;
  stream.accepted = true;
  if (stream.moved < stream.transfer.block.size) jobs_[peer].push_back({data, number});
  finish_send(number);
  return true;
}

bool Messenger::take_data(Rank peer, const Trailer& trailer, Payload payload) {
  const auto found = receiving_.find({peer, trailer.sequence});
  if (found == receiving_.end()) return false;
  Stream& stream = found->second;
  const Block& block = stream.transfer.block;
  if (trailer.offset != stream.moved || payload.size > block.size - stream.moved) return false;
  if (block.data) std::copy_n(payload.data, payload.size, block.at(stream.moved));
  stream.moved += payload.size;
  finish_receive(peer, trailer.sequence);
  return true;
}

void Messenger::work(Time now) {
  for (auto at = jobs_.begin(); at != jobs_.end();) {
    auto& [peer, jobs] = *at;
    while (!jobs.empty() && perform(now, peer, jobs.front())) jobs.pop_front();
    at = jobs.empty() ? jobs_.erase(at) : std::next(at);
  }
  if (!team_.departed.empty()) check_departures();
}

// False if it must wait for room.
bool Messenger::perform(Time now, Rank peer, const Job& job) {
  Mesh& mesh = team_.mesh;
  if (job.step == accept) {
    if (!mesh.has_room(peer, lane_, 0)) return false;
    mesh.send(now, peer, lane_, {}, trailer_of(accept, job.number, {}));
    receiving_.at({peer, job.number}).accepted = true;
    finish_receive(peer, job.number);
    return true;
  }
  Stream& stream = sends_.at(job.number);
  const Block& block = stream.transfer.block;
  const uint64_t end = job.step == data || block.size <= offered_payload ? block.size : 0;
  do {
    const auto size =
        static_cast<uint32_t>(std::min<uint64_t>(end - stream.moved, mesh.geometry().slice));
    if (!mesh.has_room(peer, lane_, size)) return false;
    stream.loans += mesh.send(now, peer, lane_, mesh.wrap({block.at(stream.moved), size}),
                              trailer_of(job.step, job.number, stream.transfer, stream.moved),
                              {lane_, job.number});
    stream.moved += size;
  } while (stream.moved < end);
  stream.offered = true;
  finish_send(job.number);
  return true;
}

void Messenger::on_returned(Lender lender) {
  --sends_.at(lender.item).loans;
  finish_send(lender.item);
}

void Messenger::finish_send(uint64_t number) {
  const Stream& stream = sends_.at(number);
  if (!stream.accepted || stream.moved < stream.transfer.block.size || stream.loans > 0) return;
  team_.report(stream.transfer.id, Status::ok);
  sends_.erase(number);
}

// Not before the acceptance has gone, or this rank might leave without sending it.
void Messenger::finish_receive(Rank peer, uint64_t number) {
  const Stream& stream = receiving_.at({peer, number});
  if (!stream.accepted || stream.moved < stream.transfer.block.size) return;
  team_.report(stream.transfer.id, Status::ok, EventKind::received, peer);
  receiving_.erase({peer, number});
}

void Messenger::check_departures() {
  const auto needs = [&](Rank peer) {
    if (team_.departed.contains(peer)) team_.fail(Cause::left, peer);
  };
  for (const auto& [number, stream] : sends_) {
    if (!stream.accepted || stream.moved < stream.transfer.block.size) needs(stream.transfer.peer);
  }
  for (const auto& [key, stream] : receiving_) needs(key.first);
  const bool alone = std::ssize(team_.departed) + 1 == team_.mesh.ranks();
  for (const Transfer& receive : posted_) {
    needs(receive.peer == none && alone ? team_.departed.begin()->first : receive.peer);
  }
}

void Messenger::add_awaited(std::vector<Rank>& peers) const {
  for (const auto& [number, stream] : sends_) peers.push_back(stream.transfer.peer);
  for (const auto& [key, stream] : receiving_) peers.push_back(key.first);
  bool anyone = false;
  for (const Transfer& receive : posted_) {
    receive.peer == none ? void(anyone = true) : peers.push_back(receive.peer);
  }
  for (Rank peer = 0; anyone && peer < team_.mesh.ranks(); ++peer) {
    if (peer != team_.rank) peers.push_back(peer);
  }
}

void Messenger::flush(Status status) {
  for (const auto& [number, stream] : sends_) team_.report(stream.transfer.id, status);
  for (const auto& [key, stream] : receiving_) team_.report(stream.transfer.id, status);
  for (const Transfer& receive : posted_) team_.report(receive.id, status);
  sends_.clear();
  receiving_.clear();
  posted_.clear();
  offers_.clear();
  jobs_.clear();
}

}  // namespace plait::engine::executor
