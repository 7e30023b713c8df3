#pragma once

#include <array>

#include "engine/evaluator.hpp"

// What `embed` and `de` ask of a trained model, on a GPU. Expression stays there until it has been reduced.
namespace syncyte {

// Draws of the normal variable, as [draws, n_latent], and what to decode each with.
struct Draws {
  std::span<const float> z;
  Covariates covariates;
};

// How paired samples of a gene's expression are compared.
struct ChangeTest {
  bool is_change = false;  // and not merely which is the larger
  float fold = 1;          // the least ratio that counts
  float pseudocount = 0;

  // As in scvi-tools, the fold changes take a far smaller offset than the test does.
  constexpr float offset() const { return pseudocount / 1000; }
};

struct GeneChange {
  double probability = 0;  // proba_m1 or proba_de
  double scale1 = 0;
  double scale2 = 0;
  std::array<double, 5> fold_change{};  // its base-2 logarithm's mean, median, deviation, least and most
};

class GpuEvaluator {
 public:
  virtual ~GpuEvaluator() = default;

  // As Evaluator's.
  virtual void encode(SparseCounts counts, Covariates covariates, std::span<float> means,
                      std::span<float> variances) = 0;

  // Adds each draw's rho in these genes, times its factor, to a sum of [draws, genes]; which the second call
  // gives, and clears.
  virtual void add_expression(Draws draws, std::span<const float> factors, std::span<const Index> genes) = 0;
  virtual void take_expression(std::span<float> sums) = 0;

  // Decodes two sides of as many draws each, and gives each gene's largest rho, as [2, genes]. The second
  // call then compares them, once.
  virtual void decode_sides(Draws first, Draws second, std::span<float> largest) = 0;
  virtual void compare_sides(const ChangeTest& test, std::span<GeneChange> by_gene) = 0;
};

}  // namespace syncyte
