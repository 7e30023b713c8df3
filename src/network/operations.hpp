#pragma once

#include <variant>

#include "network/model_options.hpp"
#include "network/parts.hpp"

// The operations that networks are made of. The cpu and cuda engines have a class for each, with a backward
// pass written by hand, and know nothing else of a model.
namespace syncyte::op {

// An earlier operation, by its place in the plan.
using Source = std::size_t;

// From ln(1 + counts), of the genes and then of any proteins, to the means and variances of a normal
// variable.
struct EncodeGenes {
  Encoder encoder;
  bool takes_features = false;  // the cell's, after its genes
  VarActivation activation = VarActivation::exp;
  bool divides_by_mean = false;  // each count is first divided by 1 + the cell's mean count of its kind

  Index width() const { return encoder.head.matrix.columns / 2; }
};

// Draws z, and passes it on with the cell's features.
struct DrawLatent {
  Source posterior = 0;
  LatentDistribution distribution = LatentDistribution::normal;
  bool has_standard_prior = true;  // or else a later operation scores z
};

// Draws the library size, whose logarithm has a normal prior in each batch.
struct DrawLibrary {
  Source posterior = 0;
  bool has_kl_weight = false;              // its divergence then counts as the latent's
  std::optional<float> largest_logarithm;  // only the torch engine has it
};

// A stack of hidden layers.
struct Decode {
  Source latent = 0;
  std::vector<Layer> layers;
  bool passes_input_on = false;  // after its output
};

// The heads, with an output for each gene, and the likelihood of the counts. Their matrices are alike and
// follow one another. Either all have batch norm and no bias, or none has.
struct ScoreCounts {
  Source input = 0;
  std::optional<Source> library;  // or else the size factor, or the observed library size
  Likelihood likelihood = Likelihood::zinb;
  Layer scale;
  std::optional<Layer> dropout;
  std::optional<Layer> dispersion;
  std::optional<Matrix> dispersion_table;  // ln(theta) as [1, batches or labels; genes]
  std::optional<Index> dispersion_column;  // of codes, which picks its row
  std::optional<Source> dropout_input;     // in place of `input`; only the torch engine has it

  std::vector<Layer> heads() const {
    std::vector<Layer> all{scale};
    for (const auto& head : {dropout, dispersion}) {
      if (head) all.push_back(*head);
    }
    return all;
  }
};

// The likelihood of the proteins, each a mixture of a background and a foreground, and the priors that go
// with it. The KL weight damps all of that. engine/protein_terms-inl.hpp has the mathematics.
struct ScoreProteins {
  struct Head {
    Source input = 0;
    Linear linear;
  };
  // The first gives the background's means and then its spreads; the second the foreground's fold; the third
  // the logit of the background.
  std::array<Head, 3> heads;
  // As [1 or batches, proteins]: ln(theta), ln(efficiency), and the mean and ln(scale) of the background's
  // prior.
  std::array<Matrix, 4> tables;

  Index n_proteins() const { return tables[0].columns; }
};

// A classifier that learns to tell the batch from z, while z learns to make it name any other. It works only
// in passes with a gradient, and always in training mode. Its weights are the last, and have a rate of their
// own.
struct OpposeBatches {
  Source latent = 0;
  Encoder classifier;
};

// From the cell's features to the cross-entropy of its label, which counts as reconstruction.
struct Classify {
  Encoder classifier;
};

// A prior of z that is a mixture over classes, and the classifier that weighs them.
struct MixClasses {
  Source latent = 0;
  ClassParts parts;
};

}  // namespace syncyte::op

namespace syncyte {

struct Operation {
  std::variant<op::EncodeGenes, op::DrawLatent, op::DrawLibrary, op::Decode, op::ScoreCounts, op::MixClasses,
               op::ScoreProteins, op::OpposeBatches, op::Classify>
      what;
  bool takes_labelled = false;  // blocks of labelled cells pass through it too
};

// A visitor that is made of a function for each kind.
template <class... Cases>
struct ByKind : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
ByKind(Cases...) -> ByKind<Cases...>;

}  // namespace syncyte
