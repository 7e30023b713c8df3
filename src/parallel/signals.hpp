#pragma once

#include <csignal>
#include <stdexcept>
#include <string>

// Signals that ask a run to save its state and stop.
namespace syncyte {

// From now on SIGUSR1 is noted, and does not end the process.
void listen_for_stop_signal();

// Within its scope, so are SIGTERM and the first SIGINT.
class StopOnInterrupt {
 public:
  StopOnInterrupt();
  ~StopOnInterrupt();
  StopOnInterrupt(const StopOnInterrupt&) = delete;
  StopOnInterrupt& operator=(const StopOnInterrupt&) = delete;

 private:
  struct sigaction interrupt_{};
  struct sigaction terminate_{};
};

// The signal that this rank has noted, or 0.
int stop_signal();
const char* signal_name(int signal);

// Every rank throws it at the same point, once the checkpoint is saved. `signal` is 0 for a time limit.
class Stopped : public std::runtime_error {
 public:
  Stopped(const std::string& text, int signal) : std::runtime_error(text), signal_(signal) {}
  // 75 asks a job script to run the job again, which a user who cancelled it does not want.
  int exit_status() const { return signal_ == SIGINT || signal_ == SIGTERM ? 128 + signal_ : 75; }

 private:
  int signal_;
};

}  // namespace syncyte
