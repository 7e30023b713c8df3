#pragma once

#include "inference/evaluators.hpp"
#include "inference/expression/expression_options.hpp"
#include "inference/model_columns.hpp"
#include "inference/protein_decoder.hpp"

namespace syncyte {

// The cells of a slab on their way through a model.
struct EncodedSlab {
  Range cells;
  ModelColumns::Values columns;
  Evaluators::Posteriors posteriors;
  std::vector<float> library_sizes;
};

// What scvi-tools' get_normalized_expression gives. A cell's draws depend on the seed and its number alone.
class ExpressionDecoder {
 public:
  // Refuses options that do not suit the model. `encoding` is that of the list of genes.
  ExpressionDecoder(const Model& model, const ExpressionOptions& options, Index seed,
                    const std::string& encoding, Reporter& reporter);

  // The wanted genes, in the model's order.
  const std::vector<std::string>& genes() const { return names_; }
  // As [cells, genes], for some of the slab's cells, counted from its first.
  void decode(Evaluators& evaluators, const EncodedSlab& slab, Range cells, std::vector<float>& out) const;
  // Likewise as [cells, proteins], for totalVI.
  struct Proteins {
    std::vector<float> denoised;
    std::vector<float> foreground_probability;
  };
  void decode_proteins(Evaluators& evaluators, const EncodedSlab& slab, Range cells, Proteins& out) const;

 private:
  void choose_genes(const std::vector<std::string>& all, const std::string& encoding, Reporter& reporter);
  template <class Add>
  void for_each_draw(const ParameterLayout& layout, const EncodedSlab& slab, Range cells,
                     const Add& add) const;
  void add_decoded(Evaluator& evaluator, std::span<const float> factors, std::span<float> out) const;

  const ExpressionOptions& options_;
  Index seed_;
  std::vector<Index> batches_;  // to decode as; none for each cell's own
  std::vector<Index> genes_;
  std::vector<std::string> names_;
  ProteinDecoder proteins_;
};

}  // namespace syncyte
