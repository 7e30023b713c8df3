// The cpu engine's kernels beside their twins, on every instruction set that this processor has.
//
//   cpu_kernels [time] [KERNEL...]
#include <chrono>
#include <cstring>

#include "core/error.hpp"
#include "engine/cpu/kernels/subnormals.hpp"
#include "engine/engines.hpp"
#include "kernels/cpu/trials.hpp"

namespace syncyte::test::on_cpu {
namespace {

class Host : public Machine {
 public:
  std::shared_ptr<void> allocate(std::size_t bytes) override {
    const auto memory = std::make_shared<AlignedVector<std::byte>>(bytes);
    return {memory, memory->data()};
  }
  void put(void* to, const void* from, std::size_t bytes) override { std::memcpy(to, from, bytes); }
  void get(void* to, const void* from, std::size_t bytes) override { std::memcpy(to, from, bytes); }
  double seconds_for(const std::function<void()>& kernel) override {
    [[maybe_unused]] const cpu::FlushSubnormals as_in_the_engine;
    const auto start = std::chrono::steady_clock::now();
    kernel();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
};

void run_trials(std::vector<std::string_view> names) {
  const bool is_timed = std::erase(names, "time") > 0;
  KernelTrials trials;
  for (const KernelTrials& some : {link_trials(), noise_trials(), norm_trials(), product_trials()}) {
    std::ranges::copy_if(some, std::back_inserter(trials), [&](const KernelTrial& trial) {
      return names.empty() || std::ranges::count(names, trial.kernel) > 0;
    });
  }
  if (trials.size() < names.size()) fail("Not all of these are kernels.");
  Host host;
  for (const std::string& target : simd_targets()) {
    use_simd_target(target);
    if (is_timed) {
      time_kernels(host, trials, target);
    } else {
      fmt::print("{} kernels on {}\n", trials.size(), target);
      check_kernels(host, trials, 24);
    }
  }
}

}  // namespace
}  // namespace syncyte::test::on_cpu

int main(int argc, char** argv) try {
  syncyte::test::on_cpu::run_trials({argv + 1, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
