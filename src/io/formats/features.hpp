#pragma once

#include "io/formats/formats.hpp"

namespace syncyte {

// Whether it is a type of feature that some pipeline writes, and not a biotype, a chromosome or "NA".
bool is_feature_type(std::string_view text);

// The features of a 10x file or the like. Columns that it lacks are empty.
struct Features {
  std::vector<std::string> ids;
  std::vector<std::string> names;
  std::vector<std::string> types;
  std::vector<std::string> genomes;
  std::vector<std::string> symbols;  // from a list of their own, where `names` are the identifiers
};

// A file's var and matrices: its features of gene expression, and of `genome` if that is given. A gene's
// spliced and unspliced counts, where they are features of their own, are layers, and X is their sum.
// `open_all` gives the matrix of all the features. The antibodies are its proteins, if those are wanted.
void take_features(Features features, const std::string& genome,
                   std::function<std::unique_ptr<CellMatrix>()> open_all, FileParts& parts,
                   bool wants_proteins = false);

}  // namespace syncyte
