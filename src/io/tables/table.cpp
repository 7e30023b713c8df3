#include "io/tables/table.hpp"

#include <map>

#include "core/text.hpp"
#include "io/matrices/matrix.hpp"
#include "io/tables/tables.hpp"

namespace syncyte {

Column::Column(Source source) : source_(std::make_shared<const Source>(std::move(source))) {}

Column::Column(const Hdf5Node& node, Index rows) : Column(stored_column(hdf5_tree(node), rows)) {}

void Column::read_codes(Range rows, std::span<std::int32_t> codes) const {
  source_->read_codes(rows, codes);
}

std::vector<std::optional<Category>> Column::read(Range rows) const {
  if (source_->read) return source_->read(rows);
  std::vector<std::int32_t> codes(rows.size());
  read_codes(rows, codes);
  Values out(rows.size());
  for (std::size_t i = 0; i < codes.size(); ++i) {
    if (codes[i] >= 0) out[i] = categories()[codes[i]];
  }
  return out;
}

Column column_from(ColumnType type, ReadValues read) {
  if (!type.categorical) return Column({std::move(type), std::move(read), nullptr});
  std::map<Category, std::int32_t> code_of;
  for (const Category& label : type.categories) code_of.emplace(label, code_of.size());
  auto read_codes = [read, code_of = std::move(code_of)](Range rows, std::span<std::int32_t> codes) {
    std::ranges::transform(read(rows), codes.begin(),
                           [&](const auto& label) { return label ? code_of.at(*label) : -1; });
  };
  return Column({std::move(type), std::move(read), std::move(read_codes)});
}

Column column_of_values(ColumnType type, Values values) {
  return column_from(std::move(type), [kept = std::make_shared<const Values>(std::move(values))](Range rows) {
    return Values(kept->begin() + rows.begin, kept->begin() + rows.end);
  });
}

Column text_column(std::vector<std::string> texts, bool as_categories) {
  ColumnType type{.categorical = as_categories};
  if (as_categories) {
    std::vector<std::string> distinct = texts;
    std::ranges::sort(distinct);
    type.categories.assign(distinct.begin(), std::ranges::unique(distinct).begin());
  }
  return column_from(std::move(type),
                     [kept = std::make_shared<const std::vector<std::string>>(std::move(texts))](Range rows) {
                       return Values(kept->begin() + rows.begin, kept->begin() + rows.end);
                     });
}

Column numbered_rows() {
  return column_from({}, [](Range rows) {
    Values names;
    for (Index row = rows.begin; row < rows.end; ++row) names.emplace_back(std::to_string(row));
    return names;
  });
}

Table::Table(Source source) : source_(std::make_shared<const Source>(std::move(source))) {}

bool Table::has(const std::string& column) const {
  return std::ranges::find(columns(), column) != columns().end();
}

Column Table::column(const std::string& name, std::string_view option) const {
  if (has(name)) return source_->open_column(name);
  const std::string missing =
      fmt::format("{}: {} has no column {}", file_name(), this->name(), in_quotes(name));
  if (columns().empty()) refuse("{}, nor any other. Add it to the file, or leave out {}.", missing, option);
  refuse("{}.{} Its columns are {}. Give one to {}.", missing, suggestion(name, columns()),
         list_names(columns()), option);
}

Column Table::labels(const std::string& name, std::string_view option) const {
  return source_->open_labels && has(name) ? source_->open_labels(name) : column(name, option);
}

std::vector<std::string> Table::read_index() const {
  return read_index({0, rows()});
}

std::vector<std::string> Table::read_index(Range rows) const {
  std::vector<std::string> names;
  for (auto& value : index().read(rows)) {
    std::string* const text = value ? std::get_if<std::string>(&*value) : nullptr;
    names.push_back(text != nullptr ? std::move(*text) : to_text(value.value_or("nan")));
  }
  return names;
}

std::string to_text(const Category& value) {
  if (const bool* const flag = std::get_if<bool>(&value)) return *flag ? "True" : "False";
  if (const std::string* const text = std::get_if<std::string>(&value)) return *text;
  return std::visit([](const auto& other) { return fmt::format("{}", other); }, value);
}

void require_within_limits(const std::string& file, Index n_cells, Index n_genes) {
  if (n_genes > max_genes)
    refuse("{} has {} genes, and the limit is {}. Keep fewer.", file, with_commas(n_genes),
           with_commas(max_genes));
  if (n_cells > max_file_cells) {
    refuse("{} has {} cells, and the limit for one file is {}. Cut it into several.", file,
           with_commas(n_cells), with_commas(max_file_cells));
  }
}

}  // namespace syncyte
