#include "parallel/watchdog.hpp"

#include <mpi.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "core/machine.hpp"
#include "core/text.hpp"
#include "parallel/session.hpp"

namespace syncyte {
namespace {

std::atomic<const char*> present_phase{"start-up"};
std::atomic<bool> phase_is_bounded{false};
std::atomic<double> allowed_stall{600};

// Time is counted in ticks, and not read from a clock, so that a job that was suspended whole has not
// stalled.
constexpr double tick_seconds = 0.25;

using ShortText = std::array<char, 64>;

ShortText short_text(std::string_view text) {
  ShortText result{};
  std::ranges::copy(text.substr(0, result.size() - 1), result.begin());
  return result;
}

}  // namespace

void set_phase(const char* name) {
  present_phase = name;
}
double stall_seconds() {
  return allowed_stall;
}
void set_stall_seconds(double seconds) {
  allowed_stall = seconds;
}

BoundedPhase::BoundedPhase(const char* name) : former_(present_phase.exchange(name)) {
  phase_is_bounded = true;
}

BoundedPhase::~BoundedPhase() {
  phase_is_bounded = false;
  present_phase = former_;
}

class Watchdog::Thread {
 public:
  Thread(const Communicator& ranks, std::function<void(const std::string&)> report)
      : ranks_(ranks.split(0)),
        report_(std::move(report)),
        is_launched_(ranks.size() > 1),
        parent_(getppid()) {
    pthread_getcpuclockid(pthread_self(), &main_clock_);
    int level = MPI_THREAD_SINGLE;
    MPI_Query_thread(&level);
    const std::vector<ShortText> hosts = ranks_.gather_all(short_text(host_name()));
    if (ranks_.all(level == MPI_THREAD_MULTIPLE)) {
      for (int other = 0; other < (ranks_.is_first() ? ranks_.size() : 1); ++other) {
        if (other != ranks_.rank()) partners_.push_back({other, hosts[other]});
      }
    }
    thread_ = std::thread([this] { watch(); });
  }

  // An empty heartbeat is the last, so that none is in flight when MPI ends.
  void stop() {
    ranks_.barrier();
    {
      const std::scoped_lock lock(mutex_);
      is_stopping_ = true;
    }
    woken_.notify_one();
    thread_.join();
    for (Partner& partner : partners_) {
      while (!send(partner, "")) listen(partner);
    }
    for (Partner& partner : partners_) {
      for (int sent = 0; sent == 0 || partner.phase[0] != 0; listen(partner))
        MPI_Test(&partner.sending, &sent, MPI_STATUS_IGNORE);
    }
  }

 private:
  struct Partner {
    int rank;
    ShortText host;
    ShortText phase = short_text("start-up");
    double silent_seconds = 0;
    ShortText outgoing{};
    MPI_Request sending = MPI_REQUEST_NULL;
  };

  // False if the heartbeat before has not left yet.
  bool send(Partner& partner, const char* phase) const {
    int sent = 0;
    MPI_Test(&partner.sending, &sent, MPI_STATUS_IGNORE);
    if (sent == 0) return false;
    partner.outgoing = short_text(phase);
    MPI_Isend(partner.outgoing.data(), sizeof(ShortText), MPI_CHAR, partner.rank, 0,
              MPI_Comm_f2c(ranks_.handle()), &partner.sending);
    return true;
  }

  void listen(Partner& partner) const {
    MPI_Comm comm = MPI_Comm_f2c(ranks_.handle());
    for (int arrived = 0;
         MPI_Iprobe(partner.rank, 0, comm, &arrived, MPI_STATUS_IGNORE) == MPI_SUCCESS && arrived != 0;) {
      MPI_Recv(partner.phase.data(), sizeof(ShortText), MPI_CHAR, partner.rank, 0, comm, MPI_STATUS_IGNORE);
      partner.silent_seconds = 0;
    }
  }

  // Ranks that wait for others poll, so only one that is blocked uses no time.
  bool main_thread_has_run() {
    timespec used{};
    clock_gettime(main_clock_, &used);
    const Index nanoseconds = used.tv_sec * 1'000'000'000 + used.tv_nsec;
    return std::exchange(main_nanoseconds_, nanoseconds) != nanoseconds;
  }

  [[noreturn]] void end_job(int rank, std::string_view host, std::string_view fault,
                            std::string_view phase) const {
    report_(
        fmt::format("Rank {} on {} {} for {}, during {}. Check that node, its network and its mounts, then "
                    "go on with --resume. If it is only slow, raise --stall-timeout.",
                    rank, printable(host), fault, format_duration(stall_seconds()), phase));
    MpiSession::abort(1);
  }

  void watch() {
    // All that see the same fault wait their turn, and the job ends before most get it.
    const double turn_seconds = ranks_.rank() == 0 ? 0 : std::min(3.0 * ranks_.rank() - 2, 15.0);
    double blocked_seconds = 0;
    std::unique_lock lock(mutex_);
    while (!woken_.wait_for(lock, std::chrono::duration<double>(tick_seconds),
                            [this] { return is_stopping_; })) {
      // With the launcher gone, nobody is left to tell.
      if (is_launched_ && getppid() != parent_) std::_Exit(1);
      blocked_seconds = main_thread_has_run() && !phase_is_bounded ? 0 : blocked_seconds + tick_seconds;
      if (blocked_seconds > stall_seconds() + turn_seconds)
        end_job(ranks_.rank(), host_name(), "has made no progress", present_phase.load());
      for (Partner& partner : partners_) {
        send(partner, present_phase);
        partner.silent_seconds += tick_seconds;
        listen(partner);
        if (partner.silent_seconds > stall_seconds() + turn_seconds)
          end_job(partner.rank, partner.host.data(), "has not been heard from", partner.phase.data());
      }
    }
  }

  Communicator ranks_;
  std::function<void(const std::string&)> report_;
  bool is_launched_;
  pid_t parent_;
  clockid_t main_clock_{};
  Index main_nanoseconds_ = 0;
  std::vector<Partner> partners_;
  std::mutex mutex_;
  std::condition_variable woken_;
  bool is_stopping_ = false;
  std::thread thread_;
};

Watchdog::Watchdog(const Communicator& ranks, std::function<void(const std::string&)> report)
    : thread_(std::make_unique<Thread>(ranks, std::move(report))) {}

Watchdog::~Watchdog() {
  thread_->stop();
}

}  // namespace syncyte
