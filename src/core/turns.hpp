#pragma once

#include <ucontext.h>

#include <span>
#include <vector>

#include "core/range.hpp"
#include "core/spin_barrier.hpp"

namespace syncyte {

// Lets one thread do several shares of a job in turns. Each share has a stack of its own, and runs until it
// must wait at a barrier.
class Turns {
 public:
  // Sanitizers cannot follow a change of stacks.
  static const bool is_possible;

  using Call = void (*)(void* context, int share);
  Turns(int n_shares, Call call, void* context);
  ~Turns();
  Turns(const Turns&) = delete;
  Turns& operator=(const Turns&) = delete;

  // Other threads may meanwhile take other shares. The call must not throw.
  void take(Range shares);
  // From within a share that `take` runs.
  static void wait(const SpinBarrier& barrier, std::uint32_t generation);

 private:
  struct Share {
    Turns* turns = nullptr;
    ucontext_t own{}, taker{};
    const SpinBarrier* barrier = nullptr;  // the last that it waited at
    std::uint32_t generation = 0;
    bool is_done = false;
  };
  static void enter();

  static thread_local Share* current;
  Call call_;
  void* context_;
  std::vector<Share> shares_;
  std::span<char> stacks_;
};

}  // namespace syncyte
