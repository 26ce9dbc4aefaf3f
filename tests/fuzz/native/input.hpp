// The fuzzer's bytes, read as a series of choices.
#pragma once

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "wire/bytes.hpp"

namespace plait::fuzz {

// Past its end, it gives zeros.
class Input {
 public:
  explicit Input(wire::Bytes bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }

  wire::Bytes bytes(size_t count) {
    const wire::Bytes taken = rest_.first(std::min(count, rest_.size()));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }

  template <class Number = uint8_t>
  Number any() {
    Number number = 0;
    std::ranges::copy(bytes(sizeof number), reinterpret_cast<uint8_t*>(&number));
    return number;
  }

  uint32_t below(uint32_t limit) { return (limit > 256 ? any<uint16_t>() : any()) % limit; }
  bool one_in(uint32_t chances) { return below(chances) == chances - 1; }

  // Changes up to three bytes.
  void tamper(std::span<uint8_t> data) {
    for (uint32_t left = data.empty() ? 0 : below(4); left > 0; --left) {
      uint8_t& byte = data[below(static_cast<uint32_t>(data.size()))];
      byte += any();
    }
  }

 private:
  wire::Bytes rest_;
};

inline void require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(promise);
}

}  // namespace plait::fuzz
