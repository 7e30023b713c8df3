#include "core/thread_team.hpp"

namespace syncyte {

ThreadTeam::ThreadTeam(int size) : barrier_(size), errors_(size) {
  for (int thread = 1; thread < size; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
}

ThreadTeam::~ThreadTeam() {
  call_ = nullptr;
  jobs_started_.fetch_add(1, std::memory_order_release);
  jobs_started_.notify_all();
  for (auto& worker : workers_) worker.join();
}

void ThreadTeam::run_job() {
  jobs_started_.fetch_add(1, std::memory_order_release);
  jobs_started_.notify_all();
  do_share(0);
  for (const auto& error : errors_) {
    if (error) std::rethrow_exception(error);
  }
}

void ThreadTeam::do_share(int thread) {
  try {
    errors_[thread] = nullptr;
    call_(job_, thread);
  } catch (...) {
    errors_[thread] = std::current_exception();
  }
  barrier();
}

void ThreadTeam::serve(int thread) {
  for (std::uint32_t served = 0;; ++served) {
    if (!changes_soon(jobs_started_, served)) jobs_started_.wait(served, std::memory_order_acquire);
    if (call_ == nullptr) return;
    do_share(thread);
  }
}

}  // namespace syncyte
