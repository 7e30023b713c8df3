#pragma once

#include "atlas/inputs/inputs.hpp"

namespace syncyte {

// The most proteins in a model.
inline constexpr Index max_proteins = 5'000;

// The proteins of all inputs, matched by name: a model's, or else all that any input has.
class ProteinPanels {
 public:
  // Collective over the world. Each input is looked at by one rank. It says which lack some or all.
  ProteinPanels(const Inputs& inputs, const DataOptions& options, const DataContext& context);

  const std::vector<std::string>& names() const { return names_; }
  bool any_input_has_some() const { return n_with_proteins_ > 0; }
  // For each protein of an input, its place among those, or -1.
  std::vector<std::int32_t> places(const ProteinCounts& counts) const;

 private:
  struct Panel {
    Index first_input = 0;
    Index n_inputs = 0;
    Index width = 0;
    std::vector<std::string> names;  // none if they are unnamed
  };

  bool is_matched_by_order(Index width, std::span<const std::string> names) const;
  void take_names(const Inputs& inputs, std::span<const Panel> panels);
  void report(const Inputs& inputs, const Panel& panel, Reporter& reporter) const;

  std::vector<std::string> names_;
  std::map<std::string, std::int32_t> place_of_name_;
  Index n_with_proteins_ = 0;
};

// How to tell where the first input has its proteins, as a sentence.
std::string point_to_proteins(const Inputs& inputs);

}  // namespace syncyte
