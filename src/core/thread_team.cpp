#include "core/thread_team.hpp"

#include <ctime>

#include "core/turns.hpp"

namespace syncyte {
namespace {

double seconds_on_core() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

ThreadTeam::ThreadTeam(int size)
    : barrier_(size), finish_(size), tickets_(size), lost_(size), errors_(size), crowding_(size) {
  if (size > 1 && Turns::is_possible) {
    turns_ = std::make_unique<Turns>(
        size, [](void* team, int share) { static_cast<ThreadTeam*>(team)->do_share(share); }, this);
  }
  for (int thread = 1; thread < size; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
}

ThreadTeam::~ThreadTeam() {
  call_ = nullptr;
  for (int thread = 1; thread < size(); ++thread) wake(thread);
  for (auto& worker : workers_) worker.join();
}

void ThreadTeam::wake(int thread) {
  tickets_[thread].jobs.fetch_add(1, std::memory_order_release);
  tickets_[thread].jobs.notify_one();
}

void ThreadTeam::wait_at(SpinBarrier& barrier) const {
  if (n_working_ == size()) return barrier.arrive_and_wait();
  Turns::wait(barrier, barrier.arrive());
}

void ThreadTeam::share_job_out() {
  if (!turns_) return run_job(size());
  run_job(crowding_.working());
  crowding_.record(seconds_since(start_), std::span(lost_).first(n_working_));
}

void ThreadTeam::run_job(int n_working) {
  n_working_ = n_working;
  if (size() == 1) {
    do_share(0);
  } else {
    finish_.set_parties(n_working);
    start_ = std::chrono::steady_clock::now();
    for (int thread = 1; thread < n_working; ++thread) wake(thread);
    work(0);
    finish_.arrive_and_wait();
  }
  for (const auto& error : errors_) {
    if (error) std::rethrow_exception(error);
  }
}

void ThreadTeam::work(int thread) {
  const double before = seconds_on_core();
  if (n_working_ == size()) {
    do_share(thread);
  } else {
    turns_->take(Range{0, size()}.part(thread, n_working_));
  }
  lost_[thread] = seconds_since(start_) - (seconds_on_core() - before);
}

void ThreadTeam::do_share(int share) {
  try {
    if (errors_[share]) errors_[share] = nullptr;
    call_(job_, share);
  } catch (...) {
    errors_[share] = std::current_exception();
  }
}

void ThreadTeam::serve(int thread) {
  const std::atomic<std::uint32_t>& jobs = tickets_[thread].jobs;
  for (std::uint32_t served = 0;; ++served) {
    if (!changes_soon(jobs, served)) jobs.wait(served, std::memory_order_acquire);
    if (call_ == nullptr) return;
    work(thread);
    finish_.arrive();
  }
}

}  // namespace syncyte
