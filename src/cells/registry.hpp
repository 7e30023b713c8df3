#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "cells/data_shape.hpp"
#include "core/category.hpp"
#include "core/protein_place.hpp"

namespace syncyte {

struct CategoricalColumn {
  std::string key;                                    // empty when the user gave none
  std::vector<Category> categories{std::int64_t{0}};  // a cell's code is a position here

  friend bool operator==(const CategoricalColumn&, const CategoricalColumn&) = default;
};

struct ProteinRegistry {
  ProteinPlace place;
  std::vector<std::string> names;
  std::vector<std::uint8_t> measured;  // [batches, proteins]: whether the batch had the protein in training

  Index size() const { return std::ssize(names); }
  bool is_measured(Index batch, Index protein) const { return measured[batch * size() + protein] != 0; }
  friend bool operator==(const ProteinRegistry&, const ProteinRegistry&) = default;
};

// What a model's inputs mean in the data that it was trained on.
struct Registry {
  std::string layer;  // empty for X
  Index n_cells = 0;
  std::vector<std::string> genes;
  std::vector<CategoricalColumn> categorical{{}, {}};  // by column of codes: batch, labels, covariates
  std::vector<std::string> continuous_keys;
  std::string size_factor_key;
  bool use_raw = false;
  // If a key has the column `source`: the name of each input there, and a digest of that input's cells.
  std::map<std::string, std::string> sources;
  ProteinRegistry proteins;

  DataShape shape() const {
    DataShape result{
        std::ssize(genes), {}, std::ssize(continuous_keys), !size_factor_key.empty(), proteins.size()};
    for (const auto& column : categorical) result.n_categories.push_back(std::ssize(column.categories));
    return result;
  }

  friend bool operator==(const Registry&, const Registry&) = default;
};

}  // namespace syncyte
