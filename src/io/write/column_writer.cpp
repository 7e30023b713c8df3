#include "io/write/column_writer.hpp"

#include <array>
#include <cmath>
#include <set>

#include "io/containers/hdf5/hdf5_support.hpp"
#include "io/tables/tables.hpp"
#include "io/write/h5ad_writer.hpp"

namespace syncyte {
namespace {

ScopedId half_type() {
  ScopedId type(H5Tcopy(H5T_NATIVE_FLOAT));
  H5Tset_fields(type, 15, 10, 5, 0, 10);
  H5Tset_precision(type, 16);
  H5Tset_size(type, 2);
  H5Tset_ebias(type, 15);
  return type;
}

ScopedId type_in_file(ValueType type) {
  if (type == ValueType::boolean) return flag_type();
  if (type == ValueType::text) return text_type();
  if (type == ValueType::float16) return half_type();
  if (type == ValueType::float32) return ScopedId(H5Tcopy(H5T_NATIVE_FLOAT));
  if (type == ValueType::float64) return ScopedId(H5Tcopy(H5T_NATIVE_DOUBLE));
  ScopedId integer(H5Tcopy(type < ValueType::uint8 ? H5T_NATIVE_INT64 : H5T_NATIVE_UINT64));
  H5Tset_size(integer, value_bytes(type));
  return integer;
}

Hdf5Node add_values(const Hdf5Node& parent, const std::string& name, ValueType type, Index rows) {
  const ScopedId creation = timeless(H5P_DATASET_CREATE);
  // Room is taken at once, so that ranks can fill in numbers together.
  if (type != ValueType::text) H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY);
  Hdf5Node array = parent.adopt(H5Dcreate2(parent.id(), name.c_str(), type_in_file(type), make_space({rows}),
                                           H5P_DEFAULT, creation, H5P_DEFAULT));
  set_encoding(array, type == ValueType::text ? "string-array" : "array", "0.2.0");
  return array;
}

template <class T>
void write_numbers(const Hdf5Node& array, hid_t memory_type, Index first_row,
                   std::span<const std::optional<Category>> values, T missing) {
  std::vector<T> numbers(values.size(), missing);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto& value = values[i];
    if (!value) continue;
    std::visit(
        [&]<class Value>(const Value& number) {
          if constexpr (std::is_arithmetic_v<Value>) {
            numbers[i] = static_cast<T>(number);
          } else {
            fail("Text was given for {}, which is a column of numbers.", array.name());
          }
        },
        *value);
  }
  const RowSelection selection(array, {first_row, first_row + std::ssize(values)}, values.size());
  array.checked(
      H5Dwrite(array.id(), memory_type, selection.in_memory, selection.in_file, H5P_DEFAULT, numbers.data()));
}

void write_values(const Hdf5Node& array, ValueType type, Index first_row,
                  std::span<const std::optional<Category>> values) {
  if (values.empty()) return;
  if (type == ValueType::boolean) return write_numbers<std::int8_t>(array, flag_type(), first_row, values, 0);
  if (kind_of(type) == ValueKind::real)
    return write_numbers<double>(array, H5T_NATIVE_DOUBLE, first_row, values, NAN);
  if (type != ValueType::text)
    return write_numbers<Index>(array, type == ValueType::uint64 ? H5T_NATIVE_UINT64 : H5T_NATIVE_INT64,
                                first_row, values, 0);
  std::vector<std::string> texts;
  texts.reserve(values.size());
  for (const auto& value : values) texts.push_back(value ? to_text(*value) : "");
  array.write_texts(first_row, texts);
}

void add_categories(const Hdf5Node& column, const ColumnType& type) {
  const Range all{0, std::ssize(type.categories)};
  const Hdf5Node labels = add_values(column, "categories", type.values, all.size());
  constexpr Index piece_rows = 1 << 14;
  for (Index i = 0; i < all.pieces(piece_rows); ++i) {
    const auto piece = slice(type.categories, all.piece(i, piece_rows));
    write_values(labels, type.values, i * piece_rows, Values(piece.begin(), piece.end()));
  }
}

// anndata has no mask for real numbers, whose NaN serves.
bool is_masked(const ColumnType& type) {
  return type.nullable && !type.categorical && kind_of(type.values) != ValueKind::real;
}

// Returns the array of its values or codes.
Hdf5Node add_column(const Hdf5Node& table, const std::string& name, const ColumnType& type, Index rows) {
  // HDF5 takes a slash in a name as a path.
  for (auto slash = name.find('/', 1); slash != std::string::npos; slash = name.find('/', slash + 1)) {
    if (!table.has(name.substr(0, slash))) table.add_group(name.substr(0, slash));
  }
  // The index may be listed as a column too, and is then stored once.
  if (table.has(name)) {
    const Hdf5Node column = table[name];
    return column.is_group() ? column[column.has("codes") ? "codes" : "values"] : column;
  }
  if (!type.categorical && !is_masked(type)) return add_values(table, name, type.values, rows);

  const Hdf5Node column = table.add_group(name);
  if (type.categorical) {
    set_encoding(column, "categorical", "0.2.0");
    column.set_flag("ordered", type.ordered);
    add_categories(column, type);
    const std::size_t n = type.categories.size();
    return add_values(column, "codes", integer_type(n < 127 ? 1 : n < 32767 ? 2 : 4, true), rows);
  }
  constexpr std::array encodings{"nullable-boolean", "nullable-integer", "", "nullable-string-array"};
  set_encoding(column, encodings.at(static_cast<std::size_t>(kind_of(type.values))), "0.1.0");
  if (type.values == ValueType::text) column.set_text("na-value", type.missing_is_nan ? "NaN" : "NA");
  add_values(column, "mask", ValueType::boolean, rows);
  return add_values(column, "values", type.values, rows);
}

}  // namespace

bool needs_portable_type(const ColumnType& type) {
  return type.values == ValueType::text && type.is_made_nullable && !type.categorical;
}

std::optional<ColumnType> portable_type(const ColumnType& type, const ScanValues& scan) {
  if (!needs_portable_type(type)) return type;
  bool has_gaps = false;
  scan([&](std::span<const std::optional<Category>> values) {
    has_gaps = has_gaps || std::ranges::count(values, std::optional<Category>()) > 0;
  });
  if (!has_gaps) return ColumnType();
  std::set<Category> distinct;
  scan([&](std::span<const std::optional<Category>> values) {
    for (const auto& value : values) {
      if (value && std::ssize(distinct) <= max_categories) distinct.insert(*value);
    }
  });
  if (std::ssize(distinct) > max_categories) return std::nullopt;
  return ColumnType{.categorical = true, .categories = {distinct.begin(), distinct.end()}};
}

Hdf5Node add_bare_table(const Hdf5Node& parent, const std::string& name) {
  Hdf5Node table = parent.add_group(name);
  set_encoding(table, "dataframe", "0.2.0");
  table.set_texts("column-order", {});
  return table;
}

ColumnWriter::ColumnWriter(const Hdf5Node& table, const std::string& name, const ColumnType& type, Index rows,
                           Unlisted /*tag*/)
    : type_(type.values), values_(add_column(table, name, type, rows)) {
  if (table[name].has("mask")) mask_ = table[name]["mask"];
}

ColumnWriter::ColumnWriter(const Hdf5Node& table, const std::string& name, const ColumnType& type, Index rows)
    : ColumnWriter(table, name, type, rows, Unlisted()) {
  list_column(table, name);
}

ColumnWriter ColumnWriter::index(const Hdf5Node& table, const std::string& name, const ColumnType& type,
                                 Index rows) {
  table.set_text("_index", name);
  return {table, name, type, rows, Unlisted()};
}

void ColumnWriter::write(Index first_row, std::span<const std::optional<Category>> values) const {
  write_values(values_, type_, first_row, values);
  if (!mask_) return;
  Values missing;
  missing.reserve(values.size());
  for (const auto& value : values) missing.emplace_back(!value);
  write_values(*mask_, ValueType::boolean, first_row, missing);
}

void ColumnWriter::write_codes(Index first_row, std::span<const std::int32_t> codes) const {
  values_.write({first_row, first_row + std::ssize(codes)}, codes);
}

}  // namespace syncyte
