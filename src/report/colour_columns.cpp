#include "report/colour_columns.hpp"

#include <cctype>

#include "core/text.hpp"
#include "io/tables/table.hpp"

namespace syncyte {
namespace {

constexpr std::size_t most_colour_columns = 8;
// For a column that the run does not use.
constexpr Index most_label_categories = 5000;
constexpr Index most_other_categories = 200;

ColourColumn column_in_memory(const CellColumns& columns, Index column, ColumnUse use, Index no_label = -1) {
  const CategoricalColumn& known = columns.registry.categorical[column];
  return {known.key, use, known.categories,
          [all = columns.codes[column].values(), no_label](Range cells, std::span<std::int32_t> codes) {
            std::ranges::replace_copy(slice(all, cells), codes.begin(), no_label, -1);
          }};
}

// Nothing, unless it is categorical with a number of categories in `allowed`.
std::optional<ColourColumn> column_in_file(const Hdf5Node& obs, const std::string& key, ColumnUse use,
                                           Range allowed, Index n_cells) {
  const Hdf5Node node = obs[key];
  if (!node.is_group() || !node.has("categories") || !allowed.contains(node["categories"].rows())) return {};
  const Column column(node, n_cells);
  return ColourColumn{key, use, column.categories(), [column](Range cells, std::span<std::int32_t> codes) {
                        column.read_codes(cells, codes);
                      }};
}

}  // namespace

int likeness_to_cell_type(const std::string& name) {
  std::string letters = lower_case(name);
  std::erase_if(letters, [](unsigned char c) { return std::isalnum(c) == 0; });
  if (letters == "celltype") return 2;
  return letters.find("celltype") == std::string::npos ? 0 : 1;
}

std::vector<ColourColumn> choose_colour_columns(const RunOutput& output, const Hdf5Node& obs) {
  const CellColumns& known = output.start.columns;
  std::vector<ColourColumn> chosen;
  const auto is_new = [&](const std::string& key) {
    return chosen.size() < most_colour_columns && std::ranges::count(chosen, key, &ColourColumn::key) == 0;
  };
  const auto add_from_file = [&](const std::string& key, ColumnUse use, Range allowed) {
    auto column = is_new(key) ? column_in_file(obs, key, use, allowed, output.split.n_cells()) : std::nullopt;
    if (column) chosen.push_back(std::move(*column));
    return column.has_value();
  };

  if (known.codes[batch_column].size() > 0)
    chosen.push_back(column_in_memory(known, batch_column, ColumnUse::batch));
  bool has_labels =
      output.model.is_scanvi() ? output.start.labels.has_value() : known.codes[label_column].size() > 0;
  if (has_labels)
    chosen.push_back(column_in_memory(known, label_column, ColumnUse::label, output.model.unlabeled_code));
  for (const std::string& key : output.labels.predicted_columns)
    add_from_file(key, ColumnUse::prediction, {1, max_categories + 1});

  std::vector<std::string> keys = obs.texts_attribute("column-order");
  std::ranges::stable_sort(keys, std::greater(), likeness_to_cell_type);
  for (const std::string& key : keys) {
    if (likeness_to_cell_type(key) == 0) break;
    const ColumnUse use = has_labels ? ColumnUse::other : ColumnUse::guessed_label;
    has_labels = add_from_file(key, use, {2, most_label_categories + 1}) || has_labels;
  }
  for (Index column = label_column + 1; column < std::ssize(known.codes); ++column) {
    if (is_new(known.registry.categorical[column].key))
      chosen.push_back(column_in_memory(known, column, ColumnUse::other));
  }
  for (const std::string& key : keys) add_from_file(key, ColumnUse::other, {2, most_other_categories + 1});
  return chosen;
}

}  // namespace syncyte
