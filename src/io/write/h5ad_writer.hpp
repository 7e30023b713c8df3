#pragma once

#include "io/tables/table.hpp"

// The parts of an h5ad file, marked with the encodings that anndata looks for.
namespace syncyte {

void set_encoding(const Hdf5Node& node, const std::string& type, const std::string& encoding_version);

// An empty AnnData: the caller adds obs and var.
Hdf5Node create_h5ad(const std::filesystem::path& path, Index user_block_bytes = 0);
Hdf5Node add_dictionary(const Hdf5Node& parent, const std::string& name);

// Entries of a dictionary.
void add_entry(const Hdf5Node& parent, const std::string& name, const std::string& text);
void add_entry(const Hdf5Node& parent, const std::string& name, Index number);
void add_entry(const Hdf5Node& parent, const std::string& name, double number);

// A table with no columns yet. Its index is to be filled in with write_texts.
Hdf5Node add_table(const Hdf5Node& parent, const std::string& name, Index rows);
Hdf5Node table_index(const Hdf5Node& table);

// Adds a categorical column, and returns its array of codes for the caller to fill in.
template <class Code>
Hdf5Node add_categorical(const Hdf5Node& table, const std::string& name,
                         std::span<const std::string> categories, Index rows);

// The same for a column of numbers.
template <class T>
Hdf5Node add_numbers(const Hdf5Node& table, const std::string& name, Index rows);

// If the table has a column or index of this name, gives that another one, and returns it.
std::optional<std::string> free_column_name(const Hdf5Node& table, const std::string& name);

}  // namespace syncyte
