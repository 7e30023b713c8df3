#pragma once

#include <string>

#include "network/operations.hpp"

namespace syncyte {

// What scArches trains of a module when a query is mapped.
enum class Adapts : std::uint8_t { nothing, added_categories, categories, all };

// An initial value: a constant, plus a uniform draw on +-`uniform_bound` or a standard normal one.
struct InitialValue {
  float constant = 0;
  float uniform_bound = 0;
  bool normal = false;
};

// A matrix whose rows are looked up.
struct LookUp {
  Matrix matrix;
  bool is_transposed = false;  // in scvi-tools
  bool is_vector = false;      // there, with no axis for its one row
  InitialValue start{.normal = true};
};

// One of scvi-tools' modules, or a parameter that is in none.
struct Module {
  std::string name;
  std::variant<Linear, BatchNorm, LookUp> weights;
  Range columns;  // of the matrix, which the modules of a head share
  bool columns_are_genes = false;
  Adapts adapts = Adapts::nothing;

  Matrix matrix() const {
    return std::visit(ByKind{[](const BatchNorm& norm) { return norm.affine; },
                             [](const auto& other) { return other.matrix; }},
                      weights);
  }
};

// What the planner makes of a model's description, for some options and some data. All that depends on the
// network is derived from it.
struct NetworkPlan {
  // `with_unused` adds the modules that scvi-tools stores although the loss never touches them. Such a plan
  // only names tensors, and cannot be run.
  NetworkPlan(ModelOptions model_options, DataShape data_shape, bool with_unused = false);

  ModelOptions options;
  DataShape data;
  // What describes a cell besides its counts.
  std::vector<OneHot> one_hots;
  std::optional<Matrix> embedding;  // [batches, embedding_width]

  std::vector<Operation> operations;  // in the order of the forward pass, and of their weights
  std::vector<Module> modules;        // in the order of scvi-tools' state dictionary
  std::vector<Layer> hidden_layers;   // by id
  std::vector<Matrix> matrices;       // which tile the buffer in this order

  Index n_weights = 0;  // with padding; a multiple of panel_width
  Index n_statistics = 0;
  // The weights in rows that belong to one category, and so have no gradient in a step that lacks it.
  Index n_category_weights = 0;
  // For each panel_width weights, whether Adam leaves them alone; empty if all train. An engine need not
  // compute their gradient.
  std::vector<std::uint8_t> frozen_rows;
  // For each gene, its row in the first layers and its column in the heads and the dispersion; empty if the
  // genes keep their order. Tensors always do. Only the cpu engine takes a plan that has these.
  std::vector<std::int32_t> gene_places;
  // For each running statistic, whether training leaves it alone; empty if it moves them all.
  std::vector<std::uint8_t> frozen_statistics;

  // The first operation of this kind, or null.
  template <class Kind>
  const Kind* find() const {
    for (const Operation& operation : operations) {
      if (const Kind* const found = std::get_if<Kind>(&operation.what)) return found;
    }
    return nullptr;
  }
  // The same, of a kind that the network must have.
  template <class Kind>
  const Kind& the() const {
    const Kind* const found = find<Kind>();
    if (found == nullptr) throw std::bad_variant_access();
    return *found;
  }
  const op::EncodeGenes& encoder_at(op::Source source) const {
    return std::get<op::EncodeGenes>(operations[source].what);
  }
  const op::EncodeGenes& latent_encoder() const { return encoder_at(the<op::DrawLatent>().posterior); }
  bool draws_library() const { return find<op::DrawLibrary>() != nullptr; }
  // Where the weights that train at the adversary's rate start; nothing if there is none.
  std::optional<Matrix> first_adversary_matrix() const {
    const auto* const adversary = find<op::OpposeBatches>();
    if (adversary == nullptr) return std::nullopt;
    return adversary->classifier.layers[0].linear.matrix;
  }

  Index place_of_gene(Index gene) const { return gene_places.empty() ? gene : gene_places[gene]; }
  bool is_frozen(const Matrix& matrix, Range rows) const;
  bool is_frozen(const Matrix& matrix) const { return is_frozen(matrix, {0, matrix.rows}); }
  bool moves_statistic(Index i) const { return frozen_statistics.empty() || frozen_statistics[i] == 0; }
  // The real inputs that describe a cell: its continuous covariates, then its batch's embedding.
  Index n_cell_features() const { return data.n_continuous + (embedding ? embedding_width : 0); }
  // The rows of `linear` for a column's categories; none if the column is not among its inputs.
  Range category_rows(const Linear& linear, Index column) const;
};

}  // namespace syncyte
