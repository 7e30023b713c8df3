#include "syncyte/io/table.hpp"

#include <cmath>

#include "syncyte/core/text.hpp"

namespace syncyte {
namespace {

// The dataset with an element for each row.
Hdf5Node array_of(const Hdf5Node& column) {
  Hdf5Node array = column;
  if (column.has("codes") && column.has("categories")) array = column["codes"];
  if (column.has("values") && column.has("mask")) array = column["values"];
  if (array.is_group() || array.shape().size() != 1 ||
      (array.rows() > 0 && array.kind() == ValueKind::other)) {
    refuse("{}: {} is not a column of numbers, booleans, text or categories. Convert it to one of those.",
           column.file_name(), printable(column.name()));
  }
  array.filters();
  return array;
}

template <class Stored, class Value>
void read_numbers(const Hdf5Node& array, Range rows, std::vector<std::optional<Category>>& out) {
  std::vector<Stored> numbers(rows.size());
  array.read(rows, std::span(numbers));
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (!std::isnan(numbers[i])) out[i] = static_cast<Value>(numbers[i]);
  }
}

std::string index_name(const Hdf5Node& table) {
  std::string name = table.text_attribute("_index");
  if (!table.is_group() || table.text_attribute("encoding-version") != "0.2.0" || !table.has(name)) {
    refuse(
        "{}: {} is not a table as anndata has written them since version 0.8. Open the file with "
        "anndata.read_h5ad and "
        "write it again.",
        table.file_name(), table.name());
  }
  return name;
}

}  // namespace

Column::Column(const Hdf5Node& node, Index rows) : values_(array_of(node)), kind_(values_.kind()) {
  if (values_.rows() != rows) {
    refuse("{} is damaged: {} has {} where its table has {}. Write it again.", node.file_name(),
           printable(node.name()), counted(values_.rows(), "value"), counted(rows, "row"));
  }
  if (node.has("mask")) mask_ = node["mask"];
  if (!node.has("categories")) return;

  is_categorical_ = true;
  const Index n_categories = array_of(node["categories"]).rows();
  if (n_categories > max_categories) {
    refuse("{}: {} has {} categories, and the limit is {}. Choose a column that groups cells.",
           node.file_name(), printable(node.name()), with_commas(n_categories), with_commas(max_categories));
  }
  const Column labels(node["categories"], n_categories);
  kind_ = labels.kind();
  for (auto& label : labels.read({0, n_categories})) {
    if (!label)
      refuse("{} is damaged: a category of {} is missing. Write it again.", node.file_name(),
             printable(node.name()));
    categories_.push_back(std::move(*label));
  }
}

void Column::read_codes(Range rows, std::span<std::int32_t> codes) const {
  values_.read(rows, codes);
  for (const std::int32_t code : codes) {
    if (code >= -1 && code < std::ssize(categories_)) continue;
    refuse("{} is damaged: {} holds {}, and there are {}. Write it again.", values_.file_name(),
           printable(values_.name()), code, counted(std::ssize(categories_), "category", "categories"));
  }
}

std::vector<std::optional<Category>> Column::read(Range rows) const {
  std::vector<std::optional<Category>> out(rows.size());
  if (is_categorical_) {
    std::vector<std::int32_t> codes(rows.size());
    read_codes(rows, codes);
    for (std::size_t i = 0; i < codes.size(); ++i) {
      if (codes[i] >= 0) out[i] = categories_[codes[i]];
    }
  } else if (kind_ == ValueKind::text) {
    std::ranges::move(values_.read_texts(rows), out.begin());
  } else if (kind_ == ValueKind::boolean) {
    read_numbers<std::int8_t, bool>(values_, rows, out);
  } else if (kind_ == ValueKind::integer) {
    read_numbers<Index, Index>(values_, rows, out);
  } else {
    read_numbers<double, double>(values_, rows, out);
  }
  if (!mask_) return out;
  std::vector<std::int8_t> missing(rows.size());
  mask_->read(rows, std::span(missing));
  for (std::size_t i = 0; i < missing.size(); ++i) {
    if (missing[i] != 0) out[i].reset();
  }
  return out;
}

Table::Table(Hdf5Node group)
    : group_(std::move(group)),
      columns_(group_.texts_attribute("column-order")),
      rows_(array_of(group_[index_name(group_)]).rows()) {}

bool Table::has(const std::string& column) const {
  return std::ranges::find(columns_, column) != columns_.end();
}

Column Table::column(const std::string& name, std::string_view option) const {
  if (has(name)) return {group_[name], rows_};
  const std::string missing =
      fmt::format("{}: {} has no column {}", group_.file_name(), group_.name(), in_quotes(name));
  if (columns_.empty()) refuse("{}, nor any other. Add it to the file, or leave out {}.", missing, option);
  refuse("{}.{} Its columns are {}. Give one to {}.", missing, suggestion(name, columns_),
         list_names(columns_), option);
}

std::vector<std::string> Table::read_index() const {
  std::vector<std::string> names;
  for (const auto& value : Column(group_[index_name(group_)], rows_).read({0, rows_})) {
    names.push_back(value ? to_text(*value) : "nan");
  }
  return names;
}

std::string to_text(const Category& value) {
  if (const bool* const flag = std::get_if<bool>(&value)) return *flag ? "True" : "False";
  return std::visit([](const auto& other) { return fmt::format("{}", other); }, value);
}

}  // namespace syncyte
