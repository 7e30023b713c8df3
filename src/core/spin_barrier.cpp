#include "core/spin_barrier.hpp"

#include <chrono>
#include <thread>

namespace syncyte {
namespace {

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

bool changes_soon(const std::atomic<std::uint32_t>& value, std::uint32_t old) {
  constexpr int spins = 256;
  constexpr int yields = 20'000;
  for (int attempt = 0; attempt < spins + yields; ++attempt) {
    if (value.load(std::memory_order_acquire) != old) return true;
    if (attempt < spins) {
      relax();
    } else {
      std::this_thread::yield();
    }
  }
  return false;
}

std::uint32_t SpinBarrier::arrive() {
  const std::uint32_t generation = generation_.load(std::memory_order_acquire);
  // Once the last has arrived, another thread may change the parties.
  const int parties = parties_;
  if (arrived_.fetch_add(1, std::memory_order_acq_rel) + 1 == parties) {
    arrived_.store(0, std::memory_order_relaxed);
    generation_.store(generation + 1, std::memory_order_release);
  }
  return generation;
}

void SpinBarrier::arrive_and_wait() {
  if (parties_ == 1) return;
  const std::uint32_t generation = arrive();
  if (changes_soon(generation_, generation)) return;
  while (!has_passed(generation)) std::this_thread::sleep_for(std::chrono::microseconds(50));
}

}  // namespace syncyte
