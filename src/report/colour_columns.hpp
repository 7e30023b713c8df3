#pragma once

#include <functional>

#include "io/containers/hdf5/hdf5.hpp"
#include "training/run/recipe.hpp"

namespace syncyte {

// `guessed_label` is a column that is named like one of cell types, in a run that has no labels.
enum class ColumnUse : std::uint8_t { batch, label, guessed_label, prediction, other, cluster };
constexpr auto names_of(ColumnUse /*tag*/) {
  return std::array{"batch", "label", "guessed_label", "prediction", "other", "cluster"};
}

// A categorical column by which the picture can be coloured.
struct ColourColumn {
  std::string key;
  ColumnUse use;
  std::span<const Category> categories;                            // they last as long as read_codes
  std::function<void(Range, std::span<std::int32_t>)> read_codes;  // -1 for a cell that has none
};

// 2 for "cell_type" or "CellType", 1 for "author_cell_type", and otherwise 0.
int likeness_to_cell_type(const std::string& name);

// The run's batches and labels, what it predicted, and a few more columns of `obs`, which is that of its
// latent.h5ad.
std::vector<ColourColumn> choose_colour_columns(const RunOutput& output, const Hdf5Node& obs);

}  // namespace syncyte
