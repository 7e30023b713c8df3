// obs and var as anndata has stored them: arrays of records up to 0.6, groups with a subgroup of categories
// in 0.7, and groups of encoded columns since.
#include <cmath>
#include <limits>

#include "core/text.hpp"
#include "io/tables/tables.hpp"

namespace syncyte {
namespace {

// The array with an element for each row.
NodePtr array_of(const NodePtr& column) {
  NodePtr array = column;
  if (column->is_group()) array = column->find(column->find("categories") ? "codes" : "values");
  if (!array || array->is_group() || array->shape().size() > 1 || (array->rows() > 0 && !array->type())) {
    refuse("{}: {} is not a column of numbers, booleans, text or categories. Convert it to one of those.",
           column->file_name(), printable(column->path()));
  }
  array->require_readable();
  return array;
}

NodePtr array_of(const NodePtr& column, Index rows) {
  NodePtr array = array_of(column);
  if (array->rows() == rows) return array;
  refuse("{} is damaged: {} has {} where its table has {}. Write it again.", column->file_name(),
         printable(column->path()), counted(array->rows(), "value"), counted(rows, "row"));
}

template <class Stored, class Value>
Values read_numbers(Node& array, Range rows) {
  std::vector<Stored> numbers(rows.size());
  array.read({rows}, std::span(numbers), nullptr);
  Values out(numbers.size());
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (!std::isnan(numbers[i])) out[i] = static_cast<Value>(numbers[i]);
  }
  return out;
}

Values read_values(Node& array, ValueKind kind, Range rows) {
  if (kind == ValueKind::boolean) return read_numbers<std::int32_t, bool>(array, rows);
  if (kind == ValueKind::integer) return read_numbers<Index, Index>(array, rows);
  if (kind == ValueKind::real) return read_numbers<double, double>(array, rows);
  Values out(rows.size());
  std::ranges::move(array.read_texts(rows), out.begin());
  return out;
}

Column plain_column(const NodePtr& node, Index rows) {
  const NodePtr values = array_of(node, rows);
  const NodePtr mask = node->find("mask") ? array_of(node->at("mask"), rows) : nullptr;
  const ColumnType type{.values = values->type().value_or(ValueType::text),
                        .nullable = mask != nullptr,
                        .missing_is_nan = mask && node->text_attribute("na-value") == "NaN"};
  return column_from(type, [values, mask, kind = kind_of(type.values)](Range wanted) {
    Values out = read_values(*values, kind, wanted);
    if (!mask) return out;
    std::vector<std::int32_t> missing(wanted.size());
    mask->read({wanted}, std::span(missing), nullptr);
    for (std::size_t i = 0; i < missing.size(); ++i) {
      if (missing[i] != 0) out[i].reset();
    }
    return out;
  });
}

// `column` is named in messages.
ColumnType read_categories(const NodePtr& labels, const Node& column) {
  const Range all{0, array_of(labels)->rows()};
  if (all.size() > max_stored_categories) {
    refuse("{}: {} has {} categories, and the limit is {}. Store it as text, or remove it.",
           column.file_name(), printable(column.path()), with_commas(all.size()),
           with_commas(max_stored_categories));
  }
  const Column stored = plain_column(labels, all.size());
  ColumnType type{.values = stored.type().values, .categorical = true};
  constexpr Index piece_rows = 1 << 14;
  for (Index i = 0; i < all.pieces(piece_rows); ++i) {
    for (auto& label : stored.read(all.piece(i, piece_rows))) {
      // Neighbours are enough to stop at once in an array that was sized and never written.
      if (!label || (!type.categories.empty() && *label == type.categories.back())) {
        refuse("{} is damaged: a category of {} is missing or repeated. Write it again.", column.file_name(),
               printable(column.path()));
      }
      type.categories.push_back(std::move(*label));
    }
  }
  return type;
}

// `described` is the node whose attribute says whether the categories are ordered.
Column categorical_column(const NodePtr& node, const NodePtr& labels, const Node& described, Index rows) {
  const NodePtr stored = array_of(node, rows);
  ColumnType type = read_categories(labels, *node);
  type.ordered = described.integers_attribute("ordered") == std::vector<Index>{1};
  if (rows > 0 && stored->kind() != ValueKind::integer)
    refuse("{} is damaged: the codes of {} are not integers. Write it again.", node->file_name(),
           printable(node->path()));
  auto read_codes = [stored, n = std::ssize(type.categories)](Range wanted, std::span<std::int32_t> codes) {
    stored->read({wanted}, codes, nullptr);
    for (std::int32_t& code : codes) {
      if (code == std::numeric_limits<std::int32_t>::min()) code = -1;  // R's NA
      if (code >= -1 && code < n) continue;
      refuse("{} is damaged: {} holds {}, and there are {}. Write it again.", stored->file_name(),
             printable(stored->path()), code, counted(n, "category", "categories"));
    }
  };
  return Column({std::move(type), nullptr, std::move(read_codes)});
}

Table table_of_records(const NodePtr& node, const NodePtr& uns) {
  node->require_readable();
  const std::vector<std::string> fields = node->fields();
  const Index rows = node->rows();
  const auto open = [=](const std::string& name) {
    const NodePtr values = node->field(name);
    const NodePtr labels =
        uns && values->kind() == ValueKind::integer ? uns->find(name + "_categories") : nullptr;
    return labels ? categorical_column(values, labels, *labels, rows) : plain_column(values, rows);
  };
  return Table({node->file_name(),
                node->path(),
                rows,
                fields[0],
                {fields.begin() + 1, fields.end()},
                open(fields[0]),
                open});
}

}  // namespace

Column stored_column(const NodePtr& node, Index rows) {
  const NodePtr labels = node->find("categories");
  return labels ? categorical_column(node, labels, *node, rows) : plain_column(node, rows);
}

Table anndata_table(const NodePtr& node, const NodePtr& uns) {
  if (!node->is_group() && node->shape().size() == 1 && !node->fields().empty())
    return table_of_records(node, uns);
  std::string index_name = node->text_attribute("_index");
  std::vector<std::string> columns = node->texts_attribute("column-order");
  std::erase(columns, "");  // how R writes an empty list
  std::vector<std::string> stored = columns;
  stored.insert(stored.begin(), index_name);
  node->will_open(stored, std::array<std::string_view, 4>{"categories", "codes", "mask", "values"});
  if (index_name.empty()) index_name = node->find("index") ? "index" : "_index";
  const NodePtr index = node->find(index_name);
  if (!index) {
    refuse(
        "{}: {} is not a table that syncyte knows: it has no index. Open the file with anndata and write it "
        "again.",
        node->file_name(), printable(node->path()));
  }
  const Index rows = array_of(index)->rows();
  const NodePtr old_categories = node->find("__categories");
  const auto open = [=](const std::string& name) {
    const NodePtr column = node->at(name);
    const NodePtr labels = column->is_group() || !old_categories ? nullptr : old_categories->find(name);
    return labels ? categorical_column(column, labels, *labels, rows) : stored_column(column, rows);
  };
  return Table(
      {node->file_name(), node->path(), rows, index_name, std::move(columns), open(index_name), open});
}

}  // namespace syncyte
