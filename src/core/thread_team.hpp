#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <memory>
#include <thread>
#include <vector>

#include "core/crowding.hpp"
#include "core/spin_barrier.hpp"

namespace syncyte {

class Turns;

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
    set_job(job);
    run_job(size());
  }

  // The same for a job that is repeated many times a second. While other programs take some of the cores,
  // fewer threads make the same calls in turns, which changes no result. So the calls may wait for one
  // another only at the team's barriers, and their stacks are small.
  template <class Job>
  void share_out(const Job& job) {
    set_job(job);
    share_job_out();
  }
  Crowding& crowding() { return crowding_; }

  void barrier() { wait_at(barrier_); }
  // One that is for some of the threads.
  void wait_at(SpinBarrier& barrier) const;

 private:
  template <class Job>
  void set_job(const Job& job) {
    job_ = &job;
    call_ = [](const void* erased, int thread) { (*static_cast<const Job*>(erased))(thread); };
  }
  void share_job_out();
  void run_job(int n_working);
  void work(int thread);
  void do_share(int share);
  void serve(int thread);
  void wake(int thread);

  struct alignas(cache_line_bytes) Ticket {
    std::atomic<std::uint32_t> jobs{0};
  };

  SpinBarrier barrier_;
  SpinBarrier finish_;
  const void* job_ = nullptr;
  void (*call_)(const void*, int) = nullptr;  // null tells the workers to end
  int n_working_ = 1;
  std::chrono::steady_clock::time_point start_;
  std::vector<Ticket> tickets_;
  std::vector<double> lost_;  // by thread: the seconds of the last job for which it did not run
  std::vector<std::exception_ptr> errors_;
  Crowding crowding_;
  std::unique_ptr<Turns> turns_;  // null if there are none to take
  std::vector<std::thread> workers_;
};

}  // namespace syncyte
