#pragma once

#include <optional>
#include <vector>

#include "core/panels.hpp"

// Where each weight lives in the one flat buffer that engines, optimiser and reducer share. Gradients and
// Adam's moments have the same layout.
namespace syncyte {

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
  bool has_bias = true;        // without one its row gets no gradient, and stays zero
  bool takes_classes = false;  // its one-hots are those of the classes, and not of the covariates

  Index bias_row() const { return n_genes + n_dense; }
};

struct BatchNorm {
  Matrix affine;         // row 0 scales, row 1 shifts
  Index statistics = 0;  // in the buffer of running statistics: the means, then the variances
};

struct Layer {
  Linear linear;
  std::optional<BatchNorm> batch_norm;
  bool layer_norm = false;
  float dropout_rate = 0;
  Index id = 0;  // distinct in a model; it keys the dropout
  bool rectifies = true;
};

struct Encoder {
  std::vector<Layer> layers;
  Linear head;  // its outputs are the means, then the log variances
};

// What scANVI adds.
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

}  // namespace syncyte
