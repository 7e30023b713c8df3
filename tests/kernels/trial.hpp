#pragma once

#include <cmath>
#include <functional>
#include <limits>
#include <memory>
#include <random>
#include <span>
#include <string_view>
#include <vector>

#include "core/range.hpp"

// Runs a kernel beside its plain twin, to compare them or to time them. It needs no test framework, because a
// machine with a GPU may have none.
namespace syncyte::test {

// Where the kernels run.
class Machine {
 public:
  virtual ~Machine() = default;
  virtual std::shared_ptr<void> allocate(std::size_t bytes) = 0;
  virtual void put(void* to, const void* from, std::size_t bytes) = 0;
  virtual void get(void* to, const void* from, std::size_t bytes) = 0;
  // Runs the kernel to its end.
  virtual double seconds_for(const std::function<void()>& kernel) = 0;
};

// What a twin writes where the kernel may leave anything.
inline constexpr double anything = std::numeric_limits<double>::quiet_NaN();

// It converts to the kernel's pointer or view. Indexing gives the twin's copy, which is in double precision.
template <class T>
struct Array {
  T* data = nullptr;
  std::span<double> twin;
  Index stride = 1;

  double& operator[](Index i) const { return twin[i]; }
  double& operator()(Index row, Index column) const { return twin[row * stride + column]; }
  Index at(Index i) const { return static_cast<Index>(twin[i]); }
  std::span<double> row(Index i, Index width) const { return twin.subspan(i * stride, width); }
  void ignore() const { std::ranges::fill(twin, anything); }

  operator T*() const { return data; }
  template <class View>
    requires requires(View view) { view.stride; }
  operator View() const {
    return {data, static_cast<decltype(View::stride)>(stride)};
  }
};
using Floats = Array<float>;

class Trial {
 public:
  Trial(Machine& machine, unsigned seed, bool is_timed)
      : machine_(machine), bits_(seed), is_timed_(is_timed) {}

  // A timed trial takes the typical choice, and any other a random one.
  Index choose(Index typical, Index least, Index most) { return is_timed_ ? typical : whole(least, most); }
  Index size(Index typical, Index most) { return choose(typical, 1, most); }
  bool maybe(bool typical) { return choose(typical ? 1 : 0, 0, 1) == 1; }

  Index whole(Index least, Index most) { return std::uniform_int_distribution<Index>(least, most)(bits_); }
  double real(double least, double most) { return std::uniform_real_distribution(least, most)(bits_); }

  template <class T = float>
  Array<T> zeros(Index n) {
    Copy& copy = add(n, sizeof(T), std::is_integral_v<T>);
    copy.store = [](double value, void* to, Index i) { static_cast<T*>(to)[i] = static_cast<T>(value); };
    copy.load = [](const void* from, Index i) { return static_cast<double>(static_cast<const T*>(from)[i]); };
    return {static_cast<T*>(copy.data.get()), copy.twin};
  }

  template <class T = int>
  Array<T> wholes(Index n, Index least, Index most) {
    const Array<T> array = zeros<T>(n);
    for (double& value : array.twin) value = static_cast<double>(whole(least, most));
    return array;
  }

  template <class T = float>
  Array<T> reals(Index n, double least = -2, double most = 2) {
    const Array<T> array = zeros<T>(n);
    for (double& value : array.twin) value = real(least, most);
    return array;
  }

  // Zeros pad each row to the stride.
  Floats table(Index rows, Index width, Index stride, double least = -2, double most = 2);

  // For inputs that are not numbers.
  template <class T>
  const T* constants(std::span<const T> values) {
    constants_.push_back(machine_.allocate(values.size_bytes()));
    machine_.put(constants_.back().get(), values.data(), values.size_bytes());
    return static_cast<const T*>(constants_.back().get());
  }

  // Runs both from the same arrays, and throws unless every array then agrees, whether it is an output or
  // not. Integers must be equal. The tolerance is relative to a value plus its array's root mean square.
  void compare(const std::function<void()>& kernel, const std::function<void()>& twin,
               double tolerance = 1e-5);

  double kernel_seconds() const { return kernel_seconds_; }
  double twin_seconds() const { return twin_seconds_; }

 private:
  struct Copy {
    std::shared_ptr<void> data;
    std::vector<double> twin;
    std::vector<double> start;
    std::vector<std::byte> bytes;
    bool is_exact = false;
    void (*store)(double, void*, Index) = nullptr;
    double (*load)(const void*, Index) = nullptr;
  };

  Copy& add(Index n, std::size_t element_bytes, bool is_exact);
  void check(std::size_t number, double tolerance);

  Machine& machine_;
  std::mt19937 bits_;
  bool is_timed_;
  std::vector<Copy> copies_;
  std::vector<std::shared_ptr<void>> constants_;
  double kernel_seconds_ = std::numeric_limits<double>::infinity();
  double twin_seconds_ = std::numeric_limits<double>::infinity();
};

struct KernelTrial {
  std::string_view kernel;
  void (*run)(Trial&);
};
using KernelTrials = std::vector<KernelTrial>;

// Each at this many random sizes. It throws with the names of those that fail.
void check_kernels(Machine& machine, const KernelTrials& trials, unsigned seeds);
// Prints a row of a Markdown table for each, with the fastest of several runs.
void time_kernels(Machine& machine, const KernelTrials& trials, std::string_view where);

}  // namespace syncyte::test
