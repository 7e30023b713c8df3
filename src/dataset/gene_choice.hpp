#pragma once

#include "atlas/columns/obs.hpp"
#include "statistics/variable_genes.hpp"

namespace syncyte {

struct GeneChoice {
  std::vector<std::string> names;
  std::vector<std::int32_t> places;  // for each of the inputs' joined genes, its place in `names`, or -1
  Index n_found = 0;                 // of a model's genes, those that the inputs have; otherwise all

  // With --n-top-genes, the genes that were ranked, by their place among the joined, and their figures.
  std::vector<std::int32_t> ranked;
  std::vector<GeneFigures> figures;
  std::uint64_t ranked_digest = 0;  // of their counts, if the options ask for it
};

// Applies the options that choose genes. Both calls are collective over the world.
class GeneChooser {
 public:
  // Does all that needs no counts.
  GeneChooser(const Inputs& inputs, const DataOptions& options, const DataContext& context);

  // Genes are ranked on the marked cells, or on all if there are no marks.
  GeneChoice choose(const Obs& obs, std::span<const std::uint8_t> marks) const;

 private:
  void match_model();
  Bytes read_mask() const;
  Bytes read_list(const std::string& path, std::string_view option, bool needs_a_match) const;

  void match_pattern(const std::string& pattern, std::string_view option, bool needs_a_match,
                     Bytes& marks) const;
  Bytes detected_candidates(const Obs& obs) const;

  const Inputs& inputs_;
  const DataOptions& options_;
  const DataContext& context_;
  Bytes is_candidate_;  // by joined gene
  Bytes is_included_;
  GeneChoice of_model_;
};

// A value for --gene-key under which many more genes would match; empty if there is none.
struct GeneKeyAdvice {
  std::string key;
  Index n_matches = 0;

  // A sentence that gives it, after a space; or nothing.
  std::string cure() const;
};
GeneKeyAdvice advise_on_overlap(const Inputs& inputs, const std::string& present_key);
GeneKeyAdvice advise_on_names(const Inputs& inputs, std::span<const std::string> wanted,
                              Index present_matches);

// Collective over the world. Says how well the inputs' genes match, and refuses if they hardly do.
void report_overlap(const Inputs& inputs, const DataOptions& options, const DataContext& context);

// A column of True and False in `from`, for the genes of `to` by name, and False for the others. Nothing if a
// marked gene does not have exactly one match.
std::optional<ColumnValues> marks_by_name(const StoredGenes& from, const std::string& column,
                                          const StoredGenes& to);

}  // namespace syncyte
