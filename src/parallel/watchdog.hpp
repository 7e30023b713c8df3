#pragma once

#include <functional>
#include <memory>
#include <string>

#include "parallel/communicator.hpp"

namespace syncyte {

// What this rank is doing, for the message if it stalls. `name` is a literal.
void set_phase(const char* name);

// How long a rank may stall before the job is ended.
double stall_seconds();
void set_stall_seconds(double seconds);

// A phase in which the rank may be busy and yet stuck, and which must therefore end within that time.
class BoundedPhase {
 public:
  explicit BoundedPhase(const char* name);
  ~BoundedPhase();
  BoundedPhase(const BoundedPhase&) = delete;
  BoundedPhase& operator=(const BoundedPhase&) = delete;

 private:
  const char* former_;
};

// A thread on each rank, which ends the job if a rank stalls. A rank whose main thread is blocked, as on a
// dead mount, is found by its own watchdog. One that is stopped or cut off falls silent: the first rank
// trades heartbeats with all the others. There is one in a program.
class Watchdog {
 public:
  // Collective over `ranks`, as is the destructor. `report` prints the last words, from the watchdog's
  // thread.
  Watchdog(const Communicator& ranks, std::function<void(const std::string&)> report);
  ~Watchdog();
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;

 private:
  class Thread;
  std::unique_ptr<Thread> thread_;
};

}  // namespace syncyte
