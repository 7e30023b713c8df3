#pragma once

#include "dataset/cell_columns.hpp"
#include "dataset/dataset.hpp"

// Which cells are compared with which, in `de` and `markers`.
namespace syncyte {

struct ComparisonOptions {
  std::string groupby;
  std::string within;
  std::vector<std::string> groups;  // by default every group
  std::string reference;            // by default all other cells
  Index least_cells = 1;            // on each side
  // The command's names for `groups` and `reference`.
  std::string_view groups_option;
  std::string_view reference_option;
};

struct Comparison {
  Index stratum;  // its first side
  std::string group;
  std::string reference;  // empty for the rest
  std::optional<std::string> within;
};

// The cells are cut into parts, one for each category of --within. In a part, each group that is compared is
// a stratum. Then comes the reference, if there is one, and last all other cells. No stratum is empty.
class ComparisonPlan {
 public:
  // Collective over the world. Refuses options that leave nothing to compare.
  ComparisonPlan(const Obs& obs, const ComparisonOptions& options, const DataContext& context);

  const std::vector<Comparison>& comparisons() const { return comparisons_; }
  bool is_against_rest() const { return is_against_rest_; }
  // The strata of its second side.
  std::vector<Index> second_side(const Comparison& comparison) const;

  Index n_cells() const { return stratum_of_.size(); }
  Index n_strata() const { return std::ssize(strata_); }
  Index n_parts() const { return std::ssize(parts_); }
  Index stratum_of(Index cell) const { return stratum_of_[cell]; }
  Index size(Index stratum) const { return strata_[stratum].size; }
  Index part_of(Index stratum) const { return strata_[stratum].part; }
  Range strata_of(Index part) const { return parts_[part]; }
  bool is_reference(Index stratum) const { return strata_[stratum].role == reference_role_; }

 private:
  struct Stratum {
    Index part;
    Index role;  // a place among the groups that are named, or past them for the other cells
    Index size;
  };

  std::vector<Index> find_roles(const ComparisonOptions& options, const CellGroups& groups);
  std::vector<std::int32_t> cut_strata(const CellGroups& groups, std::span<const Index> role_of_group,
                                       const CellGroups& parts, const Cluster& cluster);
  void list_comparisons(const ComparisonOptions& options, const CellGroups& parts,
                        std::span<const std::int32_t> codes_of_parts, Reporter& reporter);

  bool is_against_rest_;
  std::vector<std::string> names_;  // by role
  Index reference_role_ = -1;
  std::vector<Stratum> strata_;
  std::vector<Range> parts_;
  SharedArray<std::int32_t> stratum_of_;
  std::vector<Comparison> comparisons_;
};

}  // namespace syncyte
