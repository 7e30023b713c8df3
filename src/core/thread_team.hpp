#pragma once

#include <atomic>
#include <exception>
#include <thread>
#include <vector>

#include "core/spin_barrier.hpp"

namespace syncyte {

// A rank's threads. The caller is thread 0. Starting a job allocates nothing.
class ThreadTeam {
 public:
  explicit ThreadTeam(int size);
  ~ThreadTeam();
  ThreadTeam(const ThreadTeam&) = delete;
  ThreadTeam& operator=(const ThreadTeam&) = delete;

  int size() const { return static_cast<int>(errors_.size()); }

  // Calls job(thread) on every thread and waits for all. The lowest thread's exception is rethrown.
  // A job that calls barrier() must not throw.
  template <class Job>
  void run(const Job& job) {
    job_ = &job;
    call_ = [](const void* erased, int thread) { (*static_cast<const Job*>(erased))(thread); };
    run_job();
  }

  void barrier() { barrier_.arrive_and_wait(); }

 private:
  void run_job();
  void do_share(int thread);
  void serve(int thread);

  SpinBarrier barrier_;
  std::atomic<std::uint32_t> jobs_started_{0};
  const void* job_ = nullptr;
  void (*call_)(const void*, int) = nullptr;  // null tells the workers to end
  std::vector<std::exception_ptr> errors_;
  std::vector<std::thread> workers_;
};

}  // namespace syncyte
