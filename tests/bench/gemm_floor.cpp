// Prints the least seconds that a part of a step can take. OMP_NUM_THREADS sets the threads.
//
//   gemm_floor linear CELLS INPUTS OUTPUTS   oneDNN's three dense fp32 products of a linear map on one block:
//   its
//                                            output, the gradient of its weights and the gradient of its
//                                            input
//   gemm_floor first CELLS INPUTS OUTPUTS    the first two of them
//   gemm_floor pass WEIGHTS                  reading and writing each weight and its two moments once
#include <fmt/format.h>
#include <oneapi/dnnl/dnnl.h>

#include <cmath>
#include <string>
#include <vector>

#include "core/aligned.hpp"
#include "core/machine.hpp"
#include "core/stopwatch.hpp"
#include "core/thread_team.hpp"

namespace {

using namespace syncyte;

template <class Work>
double least_seconds(const Work& work) {
  double best = INFINITY;
  for (const Stopwatch total; total.seconds() < 0.5;) {
    const Stopwatch watch;
    work();
    best = std::min(best, watch.seconds());
  }
  return best;
}

// NaN if a product is wrong.
double time_products(Index cells, Index inputs, Index outputs, bool with_input_gradient) {
  const AlignedVector<float> x(cells * inputs, 1);
  const AlignedVector<float> w(inputs * outputs, 1);
  AlignedVector<float> y(cells * outputs);
  AlignedVector<float> dx(x.size());
  AlignedVector<float> dw(w.size());
  const double seconds = least_seconds([&] {
    dnnl_sgemm('N', 'N', cells, outputs, inputs, 1, x.data(), inputs, w.data(), outputs, 0, y.data(),
               outputs);
    dnnl_sgemm('T', 'N', inputs, outputs, cells, 1, x.data(), inputs, y.data(), outputs, 0, dw.data(),
               outputs);
    if (!with_input_gradient) return;
    dnnl_sgemm('N', 'T', cells, inputs, outputs, 1, y.data(), outputs, w.data(), outputs, 0, dx.data(),
               inputs);
  });
  const bool is_right = dw.back() == static_cast<float>(cells * inputs) &&
                        (!with_input_gradient || dx.back() == static_cast<float>(inputs * outputs));
  return is_right ? seconds : NAN;
}

double time_pass(Index n_weights) {
  AlignedVector<float> state(3 * n_weights);
  ThreadTeam team(static_cast<int>(positive_variable("OMP_NUM_THREADS").value_or(1)));
  const double seconds = least_seconds([&] {
    team.run([&](int thread) {
      for (float& value : slice(state, Range{0, std::ssize(state)}.part(thread, team.size()))) value += 1;
    });
  });
  return state.back() > 0 && state.back() == state.front() ? seconds : NAN;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const auto size = [&](std::size_t i) { return std::stoll(words.at(i)); };
  const double seconds = words.at(0) == "pass"
                             ? time_pass(size(1))
                             : time_products(size(1), size(2), size(3), words[0] == "linear");
  fmt::print("{}\n", seconds);
  return std::isnan(seconds) ? 1 : 0;
}
