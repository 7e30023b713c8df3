// gemm_floor CELLS INPUTS OUTPUTS
//
// Prints the seconds that oneDNN takes for the three dense fp32 products of one linear map on one block: its
// output, the gradient of its input and the gradient of its weights. OMP_NUM_THREADS sets the threads.
#include <fmt/format.h>
#include <oneapi/dnnl/dnnl.h>

#include <cmath>
#include <string>
#include <vector>

#include "syncyte/core/aligned.hpp"
#include "syncyte/core/range.hpp"
#include "syncyte/core/stopwatch.hpp"

int main(int argc, char** argv) {
  using namespace syncyte;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const Index cells = std::stoll(arguments.at(0));
  const Index inputs = std::stoll(arguments.at(1));
  const Index outputs = std::stoll(arguments.at(2));
  const AlignedVector<float> x(cells * inputs, 1);
  const AlignedVector<float> w(inputs * outputs, 1);
  AlignedVector<float> y(cells * outputs);
  AlignedVector<float> dx(x.size());
  AlignedVector<float> dw(w.size());

  double best = INFINITY;
  for (const Stopwatch total; total.seconds() < 0.5;) {
    const Stopwatch watch;
    dnnl_sgemm('N', 'N', cells, outputs, inputs, 1, x.data(), inputs, w.data(), outputs, 0, y.data(),
               outputs);
    dnnl_sgemm('N', 'T', cells, inputs, outputs, 1, y.data(), outputs, w.data(), outputs, 0, dx.data(),
               inputs);
    dnnl_sgemm('T', 'N', inputs, outputs, cells, 1, x.data(), inputs, y.data(), outputs, 0, dw.data(),
               outputs);
    best = std::min(best, watch.seconds());
  }
  if (dw.back() != static_cast<float>(cells * inputs) || dx.back() != static_cast<float>(inputs * outputs))
    return 1;
  fmt::print("{}\n", best);
}
