// The Ethernet CRC-32, as zlib computes it.
#pragma once

#include <vector>

#include "wire/bytes.hpp"

namespace plait::wire {

// Continues `crc` (0 to begin) over `data`, with the fastest method this processor has.
uint32_t crc32(uint32_t crc, Bytes data);

// Two messages of one length whose CRCs differ by `difference` may differ only in the four bytes
// that start `distance` bytes before their end. Returns the XOR of those bytes, little-endian.
uint32_t crc32_rewind(uint32_t difference, uint32_t distance);

struct Crc32Method {
  const char* name;
  uint32_t (*run)(uint32_t crc, Bytes data);
};

// The methods this processor can run, slowest first.
std::vector<Crc32Method> crc32_methods();

}  // namespace plait::wire
