#pragma once

#include <memory>
#include <span>

#include "network/parameter_layout.hpp"

// A trained model's parts, run forwards in evaluation mode on the cpu engine's kernels. They cover every
// model. Each object is for one thread, takes any number of cells, and gives a cell the same result in any
// company.
namespace syncyte {

// Some rows of a [rows, width] array.
template <class Container>
auto rows_of(Container&& values, Range rows, Index width) {
  return slice(values, {rows.begin * width, rows.end * width});
}

struct TrainedWeights {
  const ParameterLayout& layout;
  std::span<const float> weights;  // aligned to a cache line
  std::span<const float> statistics;
};

struct Covariates {
  std::span<const std::int32_t> codes;  // [cells, columns of codes]
  std::span<const float> continuous;    // [cells, continuous covariates]
  std::span<const float> proteins;      // [cells, proteins]; only an encoder needs them

  Covariates of(Range cells, const DataShape& shape) const;
};

struct SparseCounts {
  std::span<const Index> offsets;       // [cells + 1], into the other two
  std::span<const std::int32_t> genes;  // rising within a cell
  std::span<const float> counts;

  Index n_cells() const { return std::ssize(offsets) - 1; }
  Range entries(Index cell) const { return {offsets[cell], offsets[cell + 1]}; }
  SparseCounts of(Range cells) const { return {slice(offsets, {cells.begin, cells.end + 1}), genes, counts}; }
};

// Replaces each value of [rows, panel_width] by its natural logarithm. All must be positive, normal floats.
void log_of_panel(std::span<float> values);

// What a decoder says of one protein in one cell.
struct ProteinLevel {
  float background = 0;  // the mean of its logarithm, which is normal
  float deviation = 0;
  float fold = 1;  // of the foreground over the background
  float foreground_probability = 0;
};

class Evaluator {
 public:
  explicit Evaluator(const TrainedWeights& model);
  Evaluator(Evaluator&& other) noexcept;
  ~Evaluator();

  // The mean and variance of q(z | x), each as [cells, n_latent].
  void encode(SparseCounts counts, Covariates covariates, std::span<float> means, std::span<float> variances);
  // A classifier's probabilities, as [cells, classes]: scANVI's from the latent means, or SOLO's from its
  // features.
  void classify(std::span<const float> means, std::span<float> probabilities);

  // Takes cells through the decoder's stack, from draws of the normal variable. After it, `expression` gives
  // their rho, the share of a cell's counts that each gene has, a panel of genes at a time.
  void decode(std::span<const float> z, Covariates covariates);
  // [cells, panel_width], until the next call. Columns past the last gene mean nothing.
  std::span<const float> expression(Index panel);
  // As [cells, proteins], from draws of the normal variable.
  void decode_proteins(std::span<const float> z, Covariates covariates, std::span<ProteinLevel> levels);

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace syncyte
