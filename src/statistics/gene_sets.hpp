#pragma once

#include "atlas/inputs/inputs.hpp"
#include "atlas/labels/gene_pattern.hpp"

namespace syncyte {

// The sets of genes whose share of each cell's counts is measured: mt, ribo, hb, and those of --qc-vars,
// which may replace them.
class GeneSets {
 public:
  // Collective over the world. Refuses a set of --qc-vars that has no gene.
  GeneSets(const Inputs& inputs, const DataOptions& options, const DataContext& context);

  static constexpr Index most_sets = 32;
  static constexpr Index mitochondrial = 0;

  const std::vector<std::string>& names() const { return names_; }
  // For each gene that an input stores, a bit for each set that has it.
  std::vector<std::uint32_t> of_input(Index input) const;
  // The same for each of the inputs' joined genes.
  const std::vector<std::uint32_t>& of_joined() const { return of_joined_; }
  // Whether any input has a gene of the set.
  bool has_genes(Index set) const { return (present_ >> set & 1U) != 0; }

 private:
  struct Set {
    NameTest has;        // it may know a gene by any of its names
    std::string column;  // or else, of var
  };

  void add(const std::string& given, const DataOptions& options, const DataContext& context);
  NameTest read_list(const std::string& path, const DataOptions& options, const DataContext& context) const;
  void survey(const Communicator& ranks);

  const Inputs& inputs_;
  std::string gene_key_;
  std::vector<std::string> names_;
  std::vector<Set> sets_;
  std::vector<std::uint32_t> of_joined_;
  std::uint32_t present_ = 0;
};

}  // namespace syncyte
