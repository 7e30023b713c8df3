#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <thread>
#include <vector>

namespace syncyte {

// The most requests that a rank has in flight, beside that of its main thread.
inline constexpr std::size_t most_requests = 32;

// Threads that wait for servers. They take jobs in the order given, and start as they are needed.
class RequestPool {
 public:
  RequestPool() = default;
  // Jobs that have not started are dropped.
  ~RequestPool() {
    stop_.request_stop();
    const std::scoped_lock lock(mutex_);  // after which no thread is added
  }
  RequestPool(const RequestPool&) = delete;
  RequestPool& operator=(const RequestPool&) = delete;

  // For the jobs to heed.
  std::stop_token stop() const { return stop_.get_token(); }

  // The job must not throw.
  void add(std::function<void()> job) {
    const std::scoped_lock lock(mutex_);
    if (stop_.stop_requested()) return;
    jobs_.push_back(std::move(job));
    if (jobs_.size() > n_idle_ && threads_.size() < most_requests) threads_.emplace_back([this] { work(); });
    has_job_.notify_one();
  }

 private:
  void work() {
    std::unique_lock lock(mutex_);
    while (true) {
      ++n_idle_;
      has_job_.wait(lock, stop(), [this] { return !jobs_.empty(); });
      --n_idle_;
      if (stop_.stop_requested()) return;
      const std::function<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      lock.unlock();
      job();
      lock.lock();
    }
  }

  std::stop_source stop_;
  std::mutex mutex_;
  std::condition_variable_any has_job_;
  std::deque<std::function<void()>> jobs_;
  std::size_t n_idle_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace syncyte
