#pragma once

#include <string>

namespace syncyte {

// Where a file has its cells' proteins. With neither an obsm key nor a modality, they are its Antibody
// Capture features.
struct ProteinPlace {
  std::string obsm_key;
  std::string names_key;  // in uns, for an array that is not a data frame
  std::string modality;
  std::string layer;  // of the modality

  template <class Self, class Visit>
  static void fields(Self& self, Visit&& visit) {
    visit("protein_expression_obsm_key", self.obsm_key);
    visit("protein_names_uns_key", self.names_key);
    visit("protein_modality", self.modality);
    visit("protein_layer", self.layer);
  }

  bool is_given() const { return !obsm_key.empty() || !modality.empty(); }
  friend bool operator==(const ProteinPlace&, const ProteinPlace&) = default;
};

// What stands for the count of a protein that was not measured in a cell.
inline constexpr float unmeasured = -1;

}  // namespace syncyte
