#pragma once

#include <cstddef>
#include <cstdint>

namespace plait::engine {

constexpr size_t cache_line = 64;

// Starts loading memory that will be needed soon. Any address is safe. A stream that is about to be
// written need not crowd the first-level cache.
template <bool ForWriting = false>
inline void prefetch(const void* start, size_t size = 1) {
  const auto address = reinterpret_cast<uintptr_t>(start);
  for (size_t offset = 0; offset < size; offset += cache_line) {
    __builtin_prefetch(reinterpret_cast<const void*>(address + offset), ForWriting,
                       ForWriting ? 2 : 3);
  }
  asm volatile("");  // or GCC takes the caller for a function without effect, and drops it
}

// For an object that may start anywhere in a cache line.
template <class T>
void prefetch_object(const T* object) {
  prefetch(object, sizeof(T) + cache_line - alignof(T));
}

}  // namespace plait::engine
