#include "core/turns.hpp"

#include <sys/mman.h>

#include <new>
#include <thread>

namespace syncyte {
namespace {

constexpr Index stack_bytes = 256 << 10;
constexpr Index guard_bytes = 64 << 10;  // a page on any machine

}  // namespace

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
const bool Turns::is_possible = false;
#elif defined(__has_feature)
const bool Turns::is_possible = __has_feature(address_sanitizer) + __has_feature(thread_sanitizer) == 0;
#else
const bool Turns::is_possible = true;
#endif

thread_local Turns::Share* Turns::current = nullptr;

Turns::Turns(int n_shares, Call call, void* context)
    : call_(call), context_(context), shares_(n_shares, {this}) {
  const std::size_t bytes = n_shares * stack_bytes;
  void* const memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  stacks_ = {static_cast<char*>(memory), bytes};
  for (Index i = 0; i < n_shares; ++i) mprotect(&stacks_[i * stack_bytes], guard_bytes, PROT_NONE);
}

Turns::~Turns() {
  munmap(stacks_.data(), stacks_.size());
}

void Turns::enter() {
  Share& share = *current;
  const Turns& turns = *share.turns;
  turns.call_(turns.context_, static_cast<int>(&share - turns.shares_.data()));
  share.is_done = true;
}

void Turns::wait(const SpinBarrier& barrier, std::uint32_t generation) {
  if (barrier.has_passed(generation)) return;
  Share& share = *current;
  share.barrier = &barrier;
  share.generation = generation;
  swapcontext(&share.own, &share.taker);
}

void Turns::take(Range shares) {
  for (Index i = shares.begin; i < shares.end; ++i) {
    Share& share = shares_[i];
    getcontext(&share.own);
    share.own.uc_stack = {.ss_sp = &stacks_[i * stack_bytes], .ss_flags = 0, .ss_size = stack_bytes};
    share.own.uc_link = &share.taker;
    makecontext(&share.own, enter, 0);
    share.barrier = nullptr;
    share.is_done = false;
  }
  Share* const outer = current;
  for (Index left = shares.size(); left > 0;) {
    bool has_moved = false;
    for (Share& share : slice(shares_, shares)) {
      if (share.is_done || (share.barrier != nullptr && !share.barrier->has_passed(share.generation)))
        continue;
      current = &share;
      swapcontext(&share.taker, &share.own);
      has_moved = true;
      if (share.is_done) --left;
    }
    if (!has_moved) std::this_thread::yield();
  }
  current = outer;
}

}  // namespace syncyte
