// Big-endian cursors. Neither checks bounds: a codec checks the length once, up front.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace plait::wire {

using Bytes = std::span<const uint8_t>;

class Writer {
 public:
  explicit Writer(uint8_t* at) : at_(at) {}

  Writer& u8(uint64_t value) { return put<1>(value); }
  Writer& u16(uint64_t value) { return put<2>(value); }
  Writer& u24(uint64_t value) { return put<3>(value); }
  Writer& u32(uint64_t value) { return put<4>(value); }
  Writer& u64(uint64_t value) { return put<8>(value); }

  Writer& fill(size_t count, uint8_t value = 0) {
    while (count--) *at_++ = value;
    return *this;
  }

  Writer& bytes(Bytes source) {
    for (uint8_t byte : source) *at_++ = byte;
    return *this;
  }

  uint8_t* position() const { return at_; }

 private:
  template <int Size>
  Writer& put(uint64_t value) {
    uint8_t* at = at_;
    for (int i = 0; i < Size; ++i) at[i] = static_cast<uint8_t>(value >> 8 * (Size - 1 - i));
    at_ = at + Size;
    return *this;
  }

  uint8_t* at_;
};

class Reader {
 public:
  explicit Reader(const uint8_t* at) : at_(at) {}

  uint8_t u8() { return *at_++; }
  uint16_t u16() { return static_cast<uint16_t>(get<2>()); }
  uint32_t u24() { return static_cast<uint32_t>(get<3>()); }
  uint32_t u32() { return static_cast<uint32_t>(get<4>()); }
  uint64_t u64() { return get<8>(); }

  Reader& skip(size_t count) {
    at_ += count;
    return *this;
  }

 private:
  template <int Size>
  uint64_t get() {
    uint64_t value = 0;
    for (int i = 0; i < Size; ++i) value = value << 8 | at_[i];
    at_ += Size;
    return value;
  }

  const uint8_t* at_;
};

inline uint32_t load_le32(const uint8_t* at) {
  return at[0] | at[1] << 8 | at[2] << 16 | static_cast<uint32_t>(at[3]) << 24;
}

inline void store_le32(uint8_t* at, uint32_t value) {
  for (int i = 0; i < 4; ++i) at[i] = static_cast<uint8_t>(value >> 8 * i);
}

}  // namespace plait::wire
