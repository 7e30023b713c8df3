#include "io/write/table_writer.hpp"

#include <set>

namespace syncyte {
namespace {

constexpr const char* renamed_ending = "_input";

// `names` are all those of the table.
bool can_be_stored(const std::string& name, const std::set<std::string>& names) {
  const std::string enclosed = '/' + name + '/';
  // anndata keeps two names for itself.
  if (enclosed.starts_with("/_index/") || enclosed.starts_with("/__categories/") ||
      enclosed.find("//") != std::string::npos || enclosed.find("/./") != std::string::npos ||
      name.find('\0') != std::string::npos)
    return false;
  for (auto slash = name.find('/'); slash != std::string::npos; slash = name.find('/', slash + 1)) {
    if (names.contains(name.substr(0, slash))) return false;
  }
  return true;
}

// Whether a name is among these, or one of them lies inside it.
bool is_in_use(const std::string& name, const std::set<std::string>& names) {
  const auto next = names.lower_bound(name + '/');
  return names.contains(name) || (next != names.end() && next->starts_with(name + '/'));
}

}  // namespace

TableWriter::TableWriter(const Hdf5Node& parent, const std::string& name, std::string index_name,
                         std::span<const std::string> columns, Index rows)
    : table_(add_bare_table(parent, name)), index_name_(std::move(index_name)), rows_(rows) {
  std::set<std::string> names(columns.begin(), columns.end());
  if (!can_be_stored(index_name_, names)) index_name_ = "_index";
  names.insert(index_name_);
  std::set<std::string> in_use = names;
  std::vector<std::string> order;
  for (const std::string& column : columns) {
    std::string& stored = order.emplace_back(column);
    if (can_be_stored(column, names)) continue;
    std::ranges::replace_if(stored, [](char letter) { return letter == '/' || letter == '\0'; }, '_');
    while (is_in_use(stored, in_use) || !can_be_stored(stored, names)) stored += renamed_ending;
    in_use.insert(renamings_[column] = stored);
  }
  // Once, since each writing of the list leaves the one before it in the file.
  table_.set_texts("column-order", order);
}

const std::string& TableWriter::stored_name(const std::string& column) const {
  const auto renamed = renamings_.find(column);
  return renamed == renamings_.end() ? column : renamed->second;
}

ColumnWriter TableWriter::index(const ColumnType& type) const {
  return ColumnWriter::index(table_, index_name_, type, rows_);
}

ColumnWriter TableWriter::column(const std::string& name, const ColumnType& type) const {
  return {table_, stored_name(name), type, rows_, ColumnWriter::Unlisted()};
}

void TableWriter::write_column(const std::string& name, ColumnType type,
                               std::span<const std::optional<Category>> values) const {
  if (!type.nullable && !type.categorical && std::ranges::count(values, std::optional<Category>()) > 0)
    type.nullable = type.is_made_nullable = true;
  type = portable_type(type, [&](const auto& take) { take(values); }).value_or(ColumnType());
  const ColumnWriter writer = column(name, type);
  if (!type.categorical) return writer.write(0, values);
  std::map<std::optional<Category>, std::int32_t> code_of{{std::nullopt, -1}};
  for (std::int32_t code = 0; const Category& category : type.categories) code_of[category] = code++;
  std::vector<std::int32_t> codes;
  for (const auto& value : values) codes.push_back(code_of.at(value));
  writer.write_codes(0, codes);
}

Renamings make_room_for(const Hdf5Node& table, const std::string& name) {
  if (!table.has(name)) return {};
  std::string other = name;
  while (table.has(other)) other += renamed_ending;
  table.rename(name, other);

  Renamings renamings;
  const auto follow = [&](std::string& column) {
    if (column != name && !column.starts_with(name + '/')) return;
    std::string& renamed = renamings[column];
    renamed = column = other + column.substr(name.size());
  };
  std::vector<std::string> order = table.texts_attribute("column-order");
  std::ranges::for_each(order, follow);
  table.set_texts("column-order", order);
  std::string index = table.text_attribute("_index");
  follow(index);
  table.set_text("_index", index);
  return renamings;
}

}  // namespace syncyte
