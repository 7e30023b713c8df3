#pragma once

#include <atomic>
#include <cstdint>

#include "core/aligned.hpp"

namespace syncyte {

// A step has some twenty barriers in a few milliseconds, so a waiter must not sleep as std::barrier's do.
// It spins briefly, then yields its core to anyone who needs it. It holds no pointers, so it also works
// between processes, in shared memory.
class SpinBarrier {
 public:
  explicit SpinBarrier(int parties) : parties_(parties) {}
  void arrive_and_wait();

  // The same in two halves. The first gives what the second takes.
  std::uint32_t arrive();
  bool has_passed(std::uint32_t generation) const {
    return generation_.load(std::memory_order_acquire) != generation;
  }
  // Only while none has arrived.
  void set_parties(int parties) { parties_ = parties; }

 private:
  alignas(cache_line_bytes) std::atomic<int> arrived_{0};
  int parties_;
  alignas(cache_line_bytes) std::atomic<std::uint32_t> generation_{0};
};

// Spins, then yields, until `value` differs from `old`. False if it still had not after some milliseconds.
bool changes_soon(const std::atomic<std::uint32_t>& value, std::uint32_t old);

}  // namespace syncyte
