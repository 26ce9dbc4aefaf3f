#pragma once

#include <cstddef>
#include <cstdint>

namespace plait::engine {

constexpr size_t cache_line = 64;

// Starts loading memory that will be needed soon. Any address is safe.
inline void prefetch(const void* start, size_t size = 1) {
  const auto address = reinterpret_cast<uintptr_t>(start);
  for (size_t offset = 0; offset < size; offset += cache_line) {
    __builtin_prefetch(reinterpret_cast<const void*>(address + offset));
  }
  asm volatile("");  // or GCC takes the caller for a function without effect, and drops it
}

// The same for a stream that is about to be written, which need not crowd the first-level cache.
inline void prefetch_for_writing(const void* start, size_t size) {
  const auto address = reinterpret_cast<uintptr_t>(start);
  for (size_t offset = 0; offset < size; offset += cache_line) {
    __builtin_prefetch(reinterpret_cast<const void*>(address + offset), 1, 2);
  }
}

// For an object that may start anywhere in a cache line.
template <class T>
void prefetch_object(const T* object) {
  prefetch(object, sizeof(T) + cache_line - alignof(T));
}

}  // namespace plait::engine
