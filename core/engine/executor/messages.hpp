// What ranks say to one another, and where it lands.
#pragma once

#include <array>
#include <optional>

#include "engine/types.hpp"

namespace plait::engine::executor {

using Rank = int32_t;
// What a call is, in Python's encoding. All ranks must agree on it.
using Signature = std::array<uint64_t, 3>;

enum class Verify : uint8_t { none, transfers, arithmetic };

// A payload and its digest, which is 0 if nothing is verified.
struct Parcel : Payload {
  uint64_t digest = 0;
};

// Says what a payload is.
struct Trailer {
  uint64_t sequence = 0;  // of the call
  Signature signature{};
  uint64_t total = 0;  // bytes, of which the payload is a slice
  uint64_t offset = 0;
};

// Follows the payload of every message.
struct Footer {
  Trailer trailer;
  uint64_t seal = 0;  // a digest of the payload's digest, the trailer and the message's place
};

// A small payload is copied, which takes less time than waiting for its acknowledgment.
constexpr uint32_t longest_copied = 64 << 10;
constexpr bool is_lent(uint32_t size) { return size > longest_copied; }

// Why a group has stopped. Every rank is told it in the same words.
struct Failure {
  enum class Cause : uint8_t {
    mismatch,
    lost,
    left,
    aborted,
    flooded,  // with sends that nobody has asked for
    // A message from `rank` to `other` failed its check, and:
    damaged,        // so did each repetition
    irreplaceable,  // its source is gone
    changed,        // its source fails too
    // The fault is `rank`'s or `other`'s, and they are one if it is known whose.
    miscomputed,
    diverged,
    garbled,
  };

  Cause cause = Cause::aborted;
  Rank rank = 0, other = 0;  // those concerned
  Rank witness = 0;          // the one that noticed
  Trailer theirs{}, ours{};  // what each was doing, in a mismatch
};

// One rank, as it notices failures. The first stops everything.
struct Witness {
  void fail(Failure::Cause cause, Rank peer, const Trailer& theirs = {}, const Trailer& ours = {}) {
    if (!failure) failure = {cause, peer, peer, rank, theirs, ours};
  }
  void blame(Failure::Cause cause, Rank one, Rank other) {
    if (!failure) failure = {cause, one, other, rank};
  }

  const Rank rank;
  std::optional<Failure> failure{};
};

// News that does not wait for room. Each kind has a place of its own.
enum class Notice : uint8_t { pulse, failure, leave };

struct Geometry {
  static constexpr uint32_t alignment = 64, notice_size = 128, notices = 3;
  static constexpr uint32_t max_lanes = 30, min_slice = 16 << 10, max_slice = 4 << 20;

  uint32_t lanes = 1;  // for collectives. Two larger ones follow them
  uint32_t slice = 0;  // the longest payload

  bool is_valid() const {
    return lanes > 0 && lanes <= max_lanes && slice >= min_slice && slice <= max_slice &&
           slice % alignment == 0;
  }
  uint32_t send_lane() const { return lanes; }
  uint32_t audit_lane() const { return lanes + 1; }
  uint32_t all_lanes() const { return lanes + 2; }

  static uint32_t footprint(uint32_t payload) {
    return (payload + sizeof(Footer) + alignment - 1) / alignment * alignment;
  }
  uint32_t capacity(uint32_t lane) const { return (lane < lanes ? 2 : 8) * footprint(slice); }
  // A message never wraps, so each ring is followed by room for one to run over its end.
  uint32_t extent(uint32_t lane) const { return capacity(lane) + footprint(slice); }
  uint64_t start(uint32_t lane) const {
    const uint64_t small = lane < lanes ? lane : lanes;
    return notices * notice_size + small * extent(0) + (lane - small) * extent(lanes);
  }
  // The address must not be among the notices.
  uint32_t lane_at(uint64_t address) const {
    if (address >= start(send_lane())) return send_lane() + (address >= start(audit_lane()));
    return static_cast<uint32_t>(address - start(0)) / extent(0);
  }
  uint64_t size() const { return start(all_lanes()); }
};

}  // namespace plait::engine::executor
