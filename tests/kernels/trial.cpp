#include "kernels/trial.hpp"

#include <chrono>

#include "core/error.hpp"

namespace syncyte::test {

Trial::Copy& Trial::add(Index n, std::size_t element_bytes, bool is_exact) {
  const std::size_t bytes = n * element_bytes;
  return copies_.emplace_back(Copy{.data = machine_.allocate(bytes),
                                   .twin = std::vector<double>(n),
                                   .bytes = std::vector<std::byte>(bytes),
                                   .is_exact = is_exact});
}

Floats Trial::table(Index rows, Index width, Index stride, double least, double most) {
  Floats array = zeros(rows * stride);
  array.stride = stride;
  for (Index r = 0; r < rows; ++r) {
    for (double& value : array.row(r, width)) value = real(least, most);
  }
  return array;
}

void Trial::compare(const std::function<void()>& kernel, const std::function<void()>& twin,
                    double tolerance) {
  for (Copy& copy : copies_) {
    for (Index i = 0; i < std::ssize(copy.twin); ++i) {
      copy.store(copy.twin[i], copy.bytes.data(), i);
      copy.twin[i] = copy.load(copy.bytes.data(), i);
    }
    copy.start = copy.twin;
  }
  for (int run = 0; run < (is_timed_ ? 200 : 1); ++run) {
    for (const Copy& copy : copies_) machine_.put(copy.data.get(), copy.bytes.data(), copy.bytes.size());
    kernel_seconds_ = std::min(kernel_seconds_, machine_.seconds_for(kernel));
  }
  for (int run = 0; run < (is_timed_ ? 3 : 1); ++run) {
    for (Copy& copy : copies_) std::ranges::copy(copy.start, copy.twin.begin());
    const auto start = std::chrono::steady_clock::now();
    twin();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    twin_seconds_ = std::min(twin_seconds_, taken.count());
  }
  for (std::size_t number = 0; number < copies_.size(); ++number) check(number, tolerance);
}

void Trial::check(std::size_t number, double tolerance) {
  Copy& copy = copies_[number];
  machine_.get(copy.bytes.data(), copy.data.get(), copy.bytes.size());
  double squares = 0;
  for (const double value : copy.twin) squares += std::isnan(value) ? 0 : value * value;
  const double typical = std::sqrt(squares / static_cast<double>(copy.twin.size()));
  for (Index i = 0; i < std::ssize(copy.twin); ++i) {
    const double wanted = copy.twin[i];
    const double got = copy.load(copy.bytes.data(), i);
    const double room = copy.is_exact ? 0 : tolerance * (std::abs(wanted) + typical);
    if (!std::isnan(wanted) && !(std::abs(got - wanted) <= room))
      fail("value {} of array {} is {}, and the twin's is {}", i, number, got, wanted);
  }
}

void check_kernels(Machine& machine, const KernelTrials& trials, unsigned seeds) {
  std::string failures;
  for (const auto& [kernel, run] : trials) {
    unsigned seed = 0;
    try {
      for (; seed < seeds; ++seed) {
        Trial trial(machine, seed, false);
        run(trial);
        if (std::isinf(trial.twin_seconds())) fail("nothing was compared");
      }
    } catch (const std::exception& error) {
      failures += fmt::format("\n  {}, seed {}: {}", kernel, seed, error.what());
    }
  }
  if (!failures.empty()) fail("kernels differ from their twins:{}", failures);
}

void time_kernels(Machine& machine, const KernelTrials& trials, std::string_view where) {
  fmt::print("\n| Kernel | Microseconds on {} | Microseconds for its twin |\n| --- | --- | --- |\n", where);
  for (const auto& [kernel, run] : trials) {
    Trial trial(machine, 0, true);
    run(trial);
    fmt::print("| {} | {:.2f} | {:.1f} |\n", kernel, 1e6 * trial.kernel_seconds(),
               1e6 * trial.twin_seconds());
  }
}

}  // namespace syncyte::test
