#include <ranges>

#include "atlas/inputs/inputs.hpp"
#include "core/text.hpp"

namespace syncyte {

std::vector<std::string> split_key(std::string_view key) {
  if (key.starts_with('[') && key.ends_with(']')) key = key.substr(1, key.size() - 2);
  std::vector<std::string> columns;
  for (const auto part : std::views::split(key, ',')) {
    const std::string_view column = unquote(trim({part.begin(), part.end()}));
    if (!column.empty()) columns.emplace_back(column);
  }
  return columns;
}

ColumnValues StoredGenes::of_stored(ColumnValues all) const {
  if (rows_.empty()) return all;
  ColumnValues stored;
  for (const std::int32_t row : rows_) stored.push_back(all.at(row));
  return stored;
}

std::optional<ColumnType> StoredGenes::readable_type(const std::string& column) const {
  try {
    return var_.column(column, "").type();
  } catch (const InputError&) {
    return std::nullopt;
  }
}

ColumnValues StoredGenes::read(const std::string& column, std::string_view option) const {
  return of_stored(var_.column(column, option).read({0, var_.rows()}));
}

std::optional<std::string> StoredGenes::find_key(const std::string& keys) const {
  if (!keys.empty() && var_.has(keys)) return keys;
  for (const std::string& key : split_key(keys)) {
    if (var_.has(key) || key == var_.index_name()) return key;
  }
  return std::nullopt;
}

std::vector<std::string> StoredGenes::names(const std::string& keys) const {
  const ColumnValues index = of_stored(var_.index().read({0, var_.rows()}));
  const auto key = find_key(keys);
  const ColumnValues keyed = key && var_.has(*key) ? read(*key, "--gene-key") : ColumnValues(index.size());
  std::vector<std::string> names;
  for (std::size_t i = 0; i < index.size(); ++i) {
    const std::string name = to_text(keyed[i].value_or(std::string()));
    names.push_back(name.empty() ? to_text(index[i].value_or(std::string("nan"))) : name);
  }
  return names;
}

}  // namespace syncyte
