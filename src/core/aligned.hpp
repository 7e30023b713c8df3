#pragma once

#include <cstddef>
#include <new>
#include <vector>

namespace syncyte {

inline constexpr std::size_t cache_line_bytes = 64;

template <class T>
struct CacheLineAllocator {
  using value_type = T;

  CacheLineAllocator() = default;
  template <class U>
  explicit CacheLineAllocator(const CacheLineAllocator<U>& /*other*/) {}

  T* allocate(std::size_t n) {
    return static_cast<T*>(::operator new(n * sizeof(T), std::align_val_t{cache_line_bytes}));
  }
  void deallocate(T* p, std::size_t /*n*/) { ::operator delete(p, std::align_val_t{cache_line_bytes}); }

  friend bool operator==(CacheLineAllocator, CacheLineAllocator) = default;
};

// Starts on a cache line, so that no SIMD load straddles two and no two threads share one by accident.
template <class T>
using AlignedVector = std::vector<T, CacheLineAllocator<T>>;

}  // namespace syncyte
