#include "io/write/h5ad_writer.hpp"

#include "io/containers/hdf5/hdf5_support.hpp"
#include "io/write/table_writer.hpp"

namespace syncyte {
namespace {

template <class T>
void add_scalar(const Hdf5Node& parent, const std::string& name, T number) {
  const Hdf5Node scalar = parent.add_array<T>(name, {});
  scalar.write<T>({0, 1}, std::span(&number, 1));
  set_encoding(scalar, "numeric-scalar", "0.2.0");
}

}  // namespace

void list_column(const Hdf5Node& table, const std::string& name) {
  auto order = table.texts_attribute("column-order");
  order.push_back(name);
  table.set_texts("column-order", order);
}

void set_encoding(const Hdf5Node& node, const std::string& type, const std::string& encoding_version) {
  node.set_text("encoding-type", type);
  node.set_text("encoding-version", encoding_version);
}

Hdf5Node create_h5ad(const std::filesystem::path& path, Index user_block_bytes) {
  Hdf5Node root = Hdf5Node::create(path, user_block_bytes);
  set_encoding(root, "anndata", "0.1.0");
  return root;
}

Hdf5Node add_dictionary(const Hdf5Node& parent, const std::string& name) {
  Hdf5Node group = parent.add_group(name);
  set_encoding(group, "dict", "0.1.0");
  return group;
}

void add_entry(const Hdf5Node& parent, const std::string& name, const std::string& text) {
  set_encoding(parent.add_text(name, text), "string", "0.2.0");
}

void add_entry(const Hdf5Node& parent, const std::string& name, Index number) {
  add_scalar(parent, name, number);
}

void add_entry(const Hdf5Node& parent, const std::string& name, double number) {
  add_scalar(parent, name, number);
}

Hdf5Node add_table(const Hdf5Node& parent, const std::string& name, Index rows) {
  Hdf5Node table = parent.add_group(name);
  set_encoding(table, "dataframe", "0.2.0");
  table.set_text("_index", "_index");
  table.set_texts("column-order", {});
  set_encoding(table.add_texts("_index", rows), "string-array", "0.2.0");
  return table;
}

Hdf5Node table_index(const Hdf5Node& table) {
  return table["_index"];
}

template <class Code>
Hdf5Node add_categorical(const Hdf5Node& table, const std::string& name,
                         std::span<const std::string> categories, Index rows) {
  list_column(table, name);
  const Hdf5Node column = table.add_group(name);
  set_encoding(column, "categorical", "0.2.0");
  column.set_flag("ordered", false);
  set_encoding(column.add_texts("categories", categories), "string-array", "0.2.0");
  Hdf5Node codes = column.add_array<Code>("codes", {rows});
  set_encoding(codes, "array", "0.2.0");
  return codes;
}
template Hdf5Node add_categorical<std::int8_t>(const Hdf5Node&, const std::string&,
                                               std::span<const std::string>, Index);
template Hdf5Node add_categorical<std::int32_t>(const Hdf5Node&, const std::string&,
                                                std::span<const std::string>, Index);

template <class T>
Hdf5Node add_numbers(const Hdf5Node& table, const std::string& name, Index rows) {
  list_column(table, name);
  Hdf5Node values = table.add_array<T>(name, {rows});
  set_encoding(values, "array", "0.2.0");
  return values;
}
template Hdf5Node add_numbers<std::int32_t>(const Hdf5Node&, const std::string&, Index);

std::optional<std::string> free_column_name(const Hdf5Node& table, const std::string& name) {
  const Renamings renamings = make_room_for(table, name);
  return renamings.empty() ? std::nullopt : std::optional(renamings.begin()->second);
}

}  // namespace syncyte
