#pragma once

#include <cstring>
#include <memory>
#include <optional>
#include <unordered_map>

#include "engine/prefetch.hpp"
#include "engine/sabotage.hpp"
#include "engine/types.hpp"

namespace plait::engine {

enum Access : uint8_t { may_write = 1, may_read = 2, may_atomic = 4 };

// May have a packet placed somewhere other than where it is addressed.
class Usher {
 public:
  // Called once for each packet that is placed. Null leaves it in its region.
  virtual uint8_t* seat(uint64_t address, uint32_t size) = 0;

 protected:
  ~Usher() = default;
};

// Memory that peers may use. Addresses on the wire are offsets into it.
struct Region {
  uint8_t* data = nullptr;  // null when the driver only models time
  uint64_t size = 0;
  uint32_t only_qp = 0;  // 0 admits every connection
  uint8_t access = may_write;
  Usher* usher = nullptr;
  Damage* damage = nullptr;

  bool contains(uint64_t address, uint64_t length) const {
    return address <= size && length <= size - address;
  }

  // The range must have been checked.
  void place(uint64_t address, Payload payload) const {
    if (!data || !payload.data) return;
    if (damage && damage->strikes(payload.size)) [[unlikely]]
      return place_badly(address, payload);
    copy(address, payload);
  }

 private:
  uint8_t* copy(uint64_t address, Payload payload) const {
    uint8_t* seat = usher ? usher->seat(address, payload.size) : nullptr;
    uint8_t* to = seat ? seat : data + address;
    std::memcpy(to, payload.data, payload.size);
    // The next packet's place usually follows, and can load while its CRC is checked.
    prefetch</*ForWriting=*/true>(to + payload.size, payload.size);
    return to;
  }

  [[gnu::cold]] void place_badly(uint64_t address, Payload payload) const {
    if (damage->shift && contains(address + damage->shift, payload.size)) {
      copy(address + damage->shift, payload);
    } else {
      const uint32_t bit = damage->sabotage.random.below(8 * payload.size);
      copy(address, payload)[bit / 8] ^= 1 << bit % 8;
    }
  }
};

class Regions {
 public:
  // False if the key is taken.
  bool add(uint32_t key, const Region& region) { return by_key_.emplace(key, region).second; }
  void remove(uint32_t key) {
    by_key_.erase(key);
    recent_key_.reset();
  }

  void set_usher(uint32_t key, Usher* usher) {
    if (const auto found = by_key_.find(key); found != by_key_.end()) found->second.usher = usher;
    recent_key_.reset();
  }

  void inject(const Damage& damage) {
    damage_ = std::make_unique<Damage>(damage);
    recent_key_.reset();
  }
  uint64_t damaged() const { return damage_ ? damage_->sabotage.struck : 0; }

  // The result is valid until the next call.
  const Region* find(uint32_t key, uint32_t qp, Access wanted = may_write) {
    if (recent_key_ != key) {
      const auto found = by_key_.find(key);
      if (found == by_key_.end()) return nullptr;
      recent_key_ = key;
      recent_ = found->second;
      recent_.damage = damage_.get();
    }
    const bool admitted = recent_.only_qp == 0 || recent_.only_qp == qp;
    return admitted && recent_.access & wanted ? &recent_ : nullptr;
  }

 private:
  std::optional<uint32_t> recent_key_;
  Region recent_;
  std::unordered_map<uint32_t, Region> by_key_;
  std::unique_ptr<Damage> damage_;
};

}  // namespace plait::engine
