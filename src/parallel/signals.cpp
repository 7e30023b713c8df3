#include "parallel/signals.hpp"

#include <atomic>

namespace syncyte {
namespace {

std::atomic<int> noted_signal{0};

void note_from_now_on(int signal, unsigned flags, struct sigaction* former) {
  struct sigaction action{};
  action.sa_handler = [](int number) { noted_signal = number; };
  action.sa_flags = static_cast<int>(SA_RESTART | flags);
  sigaction(signal, &action, former);
}

}  // namespace

void listen_for_stop_signal() {
  note_from_now_on(SIGUSR1, 0, nullptr);
}

StopOnInterrupt::StopOnInterrupt() {
  note_from_now_on(SIGINT, SA_RESETHAND, &interrupt_);
  // Slurm may send this twice, and follows it with SIGKILL anyway.
  note_from_now_on(SIGTERM, 0, &terminate_);
}

StopOnInterrupt::~StopOnInterrupt() {
  sigaction(SIGINT, &interrupt_, nullptr);
  sigaction(SIGTERM, &terminate_, nullptr);
}

int stop_signal() {
  return noted_signal;
}

const char* signal_name(int signal) {
  if (signal == SIGUSR1) return "SIGUSR1";
  return signal == SIGINT ? "Ctrl-C" : "SIGTERM";
}

}  // namespace syncyte
