#pragma once

#include <optional>
#include <string>
#include <vector>

#include "syncyte/core/model_options.hpp"

// Where each weight lives in the one flat buffer that engines, optimiser and reducer share. Gradients and
// Adam's moments have the same layout.
namespace syncyte {

// A matrix is stored as panels of this many columns, each panel row by row. 128 rows of a panel fill a
// level-1 cache, so the kernels work on the weights where they lie and nothing is ever repacked.
inline constexpr Index panel_width = 64;

// The last panel is padded with zeros, which get no gradient and so stay zero.
struct Matrix {
  Index offset = 0;
  Index rows = 0;
  Index columns = 0;
  Index category_rows = 0;  // the last ones, each of which belongs to one category

  Index panels() const { return divide_up(columns, panel_width); }
  Index size() const { return panels() * rows * panel_width; }
  Index panel_row(Index panel, Index row) const { return offset + (panel * rows + row) * panel_width; }
  Index at(Index row, Index column) const {
    return panel_row(column / panel_width, row) + column % panel_width;
  }
};

// A linear map as [inputs, outputs]. Its rows are the genes, the other real inputs, the bias, the one-hots.
struct Linear {
  Matrix matrix;
  Index n_genes = 0;
  Index n_dense = 0;
  Index n_one_hot = 0;

  Index bias_row() const { return n_genes + n_dense; }
};

struct BatchNorm {
  Matrix affine;         // row 0 scales, row 1 shifts
  Index statistics = 0;  // in the buffer of running statistics: n_hidden means, then n_hidden variances
};

struct Layer {
  Linear linear;
  std::optional<BatchNorm> batch_norm;
  bool layer_norm = false;
  float dropout_rate = 0;
  Index id = 0;  // distinct in a model; it keys the dropout
};

struct Encoder {
  std::vector<Layer> layers;
  Linear head;  // its outputs are the means, then the log variances
};

// What scANVI adds. In the last two, the one-hot rows of every layer are those of the classes.
struct ClassParts {
  Encoder classifier;  // its head gives the logits; a linear one has no layers
  Encoder u_encoder;   // encoder_z2_z1: q(u | z, class)
  Encoder z_decoder;   // decoder_z1_z2: p(z | u, class)
};

// A column of codes that enters layers as one-hots, and the first of its rows among theirs.
struct OneHot {
  Index column = 0;
  Index first_row = 0;
};

struct ParameterLayout {
  // `with_unused` adds the tensors that scvi-tools stores although the loss never touches them.
  ParameterLayout(const ModelOptions& model_options, DataShape data_shape, bool with_unused = false);

  ModelOptions options;
  DataShape data;
  std::vector<OneHot> one_hots;

  Encoder z_encoder;
  std::optional<Encoder> l_encoder;
  std::vector<Layer> decoder;
  Linear scale_head;
  std::optional<Linear> dropout_head;
  std::optional<Linear> dispersion_head;
  std::optional<Matrix> dispersion;  // ln(theta) as [1, batches or labels; genes]
  std::optional<Matrix> embedding;   // [batches, embedding_width]
  std::optional<ClassParts> scanvi;

  std::vector<Matrix> matrices;  // all of the above, which tile the buffer in this order
  Index n_weights = 0;           // with padding; a multiple of panel_width
  Index n_statistics = 0;
  // The weights in rows that belong to one category, and so have no gradient in a step that lacks it.
  Index n_category_weights = 0;
  // For each panel_width weights, whether Adam leaves them alone; empty if all train. An engine need not
  // compute their gradient.
  std::vector<std::uint8_t> frozen_rows;
  // For each gene, its row in the first layers and its column in the heads and the dispersion; empty if the
  // genes keep their order. Tensors always do. Only the cpu engine takes a layout that has these.
  std::vector<std::int32_t> gene_places;

  Index place_of_gene(Index gene) const { return gene_places.empty() ? gene : gene_places[gene]; }
  bool is_frozen(const Matrix& matrix, Range rows) const;
  bool is_frozen(const Matrix& matrix) const { return is_frozen(matrix, {0, matrix.rows}); }

  // Every stack of layers, with its head. The decoder's is the scale head.
  std::vector<Encoder> stacks() const;
  // The real inputs that describe a cell: its continuous covariates, then its batch's embedding.
  Index n_cell_features() const { return data.n_continuous + (embedding ? embedding_width : 0); }
  // The column of codes that picks the row of `dispersion`, if it has more than one.
  std::optional<Index> dispersion_column() const;
};

}  // namespace syncyte
