#pragma once

#include <span>
#include <string>
#include <unordered_map>

#include "atlas/inputs/data_options.hpp"

namespace syncyte {

struct GeneOverlap {
  Index in_all = 0;
  Index in_any = 0;
  Index in_smallest = 0;              // the genes of the input with the fewest
  Index odd_input = 0;                // the one that has the least share in common with the first
  std::vector<std::string> repeated;  // names that some input has twice

  bool is_small() const { return 2 * (in_all + std::ssize(repeated)) < in_smallest; }
};

// The genes of several inputs, matched by name, in the order in which they first appear. A name that an input
// has twice cannot be matched, and is left out. A single input keeps all its genes.
class GeneJoin {
 public:
  // Inputs with the same list of names need to be added only once.
  void add(Index input, std::vector<std::string> names);
  void finish(Join join, Index n_inputs);

  const std::vector<std::string>& names() const { return names_; }
  const GeneOverlap& overlap() const { return overlap_; }
  // For each of an input's names, its place in names(), or -1.
  std::vector<std::int32_t> places(std::span<const std::string> names) const;

 private:
  struct Gene {
    std::int32_t place = 0;
    std::int32_t n_lists = 0;
    std::int32_t last_list = 0;
    bool is_repeated = false;
  };

  std::unordered_map<std::string, Gene> genes_;
  std::vector<std::string> first_list_;
  std::vector<std::string> names_;
  std::int32_t n_lists_ = 0;
  Index n_in_first_ = 0;
  double least_share_ = 1;
  GeneOverlap overlap_;
};

}  // namespace syncyte
