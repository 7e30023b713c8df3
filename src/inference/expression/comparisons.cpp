#include "inference/expression/comparisons.hpp"

#include <numeric>

#include "atlas/labels/gene_list.hpp"
#include "core/text.hpp"
#include "inference/model_columns.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {

ComparisonPlan::ComparisonPlan(const Obs& obs, const ComparisonOptions& options, const DataContext& context)
    : is_against_rest_(options.reference.empty()) {
  const Cluster& cluster = context.cluster;
  const CellGroups groups = load_groups(obs, options.groupby, "--groupby", Missing::allowed, cluster);
  const CellGroups parts = options.within.empty()
                               ? CellGroups()
                               : load_groups(obs, options.within, "--within", Missing::allowed, cluster);
  std::vector<Index> role_of_group;
  agree(cluster.world, [&] { role_of_group = find_roles(options, groups); });
  const std::vector<std::int32_t> codes_of_parts = cut_strata(groups, role_of_group, parts, cluster);
  agree(cluster.world, [&] { list_comparisons(options, parts, codes_of_parts, context.reporter); });
  if (groups.n_missing > 0 && is_against_rest_) {
    context.reporter.warn(fmt::format("{} no value for {}. They are in no group, and count among the rest.",
                                      counted(groups.n_missing, "cell has", "cells have"),
                                      in_quotes(options.groupby)));
  }
  if (parts.n_missing > 0) {
    context.reporter.warn(fmt::format("{} no value for {}, and so no part in any comparison.",
                                      counted(parts.n_missing, "cell has", "cells have"),
                                      in_quotes(options.within)));
  }
}

// By a group's code plus one.
std::vector<Index> ComparisonPlan::find_roles(const ComparisonOptions& options, const CellGroups& groups) {
  std::vector<Category> present = groups.column.categories;
  Bytes is_used(present.size());
  for (const std::int32_t code : groups.codes.values()) {
    if (code >= 0) is_used[code] = 1;
  }
  const std::vector<std::int32_t> place_of_group = drop_unused(present, is_used);
  if (present.size() < 2) {
    refuse("Column {} has {}, and a comparison needs two. Give --groupby another column.",
           in_quotes(options.groupby),
           present.empty() ? "no group" : "the single group " + in_quotes(to_text(present[0])));
  }
  const std::string what = fmt::format("the groups of {} that have cells", in_quotes(options.groupby));
  std::vector<Index> chosen = find_labels(options.groups, present, options.groups_option, what);
  if (options.groups.empty()) {
    chosen.resize(present.size());
    std::iota(chosen.begin(), chosen.end(), 0);
  }
  if (!is_against_rest_) {
    const Index second = find_labels({&options.reference, 1}, present, options.reference_option, what)[0];
    if (std::erase(chosen, second) > 0 && !options.groups.empty())
      refuse("{} and {} both have {}. Give two different groups.", options.groups_option,
             options.reference_option, in_quotes(options.reference));
    reference_role_ = std::ssize(chosen);
    chosen.push_back(second);
  }
  std::vector<Index> role_of_place(present.size(), std::ssize(chosen));
  for (const Index place : chosen) {
    role_of_place[place] = std::ssize(names_);
    names_.push_back(to_text(present[place]));
  }
  std::vector<Index> roles{std::ssize(chosen)};
  for (const std::int32_t place : place_of_group)
    roles.push_back(place < 0 ? std::ssize(chosen) : role_of_place[place]);
  return roles;
}

// Returns each part's code in `parts`.
std::vector<std::int32_t> ComparisonPlan::cut_strata(const CellGroups& groups,
                                                     std::span<const Index> role_of_group,
                                                     const CellGroups& parts, const Cluster& cluster) {
  const Index n_roles = std::ssize(names_) + 1;
  const auto key_of = [&](Index cell) {
    const Index part = parts.codes.size() == 0 ? 0 : parts.codes[cell];
    return part < 0 ? n_roles - 1 : (part + 1) * n_roles + role_of_group[groups.codes[cell] + 1];
  };
  std::map<Index, Index> by_key;  // first the cells, and then the stratum
  for (Index cell = 0; cell < groups.codes.size(); ++cell) ++by_key[key_of(cell)];
  std::vector<std::int32_t> codes;
  for (auto& [key, value] : by_key) {
    const auto code = static_cast<std::int32_t>(key / n_roles - 1);
    if (codes.empty() || codes.back() != code) {
      codes.push_back(code);
      parts_.push_back({n_strata(), n_strata()});
    }
    strata_.push_back({n_parts() - 1, key % n_roles, value});
    value = parts_.back().end++;
  }
  stratum_of_ = SharedArray<std::int32_t>(cluster, groups.codes.size(), "a column of obs");
  const Range own = Range{0, n_cells()}.part(cluster.node.rank(), cluster.node.size());
  for (Index cell = own.begin; cell < own.end; ++cell)
    stratum_of_[cell] = static_cast<std::int32_t>(by_key[key_of(cell)]);
  stratum_of_.publish();
  return codes;
}

void ComparisonPlan::list_comparisons(const ComparisonOptions& options, const CellGroups& parts,
                                      std::span<const std::int32_t> codes_of_parts, Reporter& reporter) {
  std::vector<std::string> left_out;
  for (Index part = 0; part < n_parts(); ++part) {
    if (codes_of_parts[part] < 0) continue;
    std::optional<std::string> within;
    if (!options.within.empty()) within = to_text(parts.column.categories[codes_of_parts[part]]);
    Index n_others = 0;
    for (Index stratum = parts_[part].begin; stratum < parts_[part].end; ++stratum)
      n_others += is_against_rest_ || is_reference(stratum) ? size(stratum) : 0;
    for (Index stratum = parts_[part].begin; stratum < parts_[part].end; ++stratum) {
      if (is_reference(stratum) || strata_[stratum].role == std::ssize(names_)) continue;
      const std::string& group = names_[strata_[stratum].role];
      if (std::min(size(stratum), n_others - (is_against_rest_ ? size(stratum) : 0)) >= options.least_cells) {
        comparisons_.push_back({stratum, group, is_against_rest_ ? "" : names_.back(), within});
      } else {
        left_out.push_back(within ? fmt::format("{} within {}", group, *within) : group);
      }
    }
  }
  const std::string fault =
      options.least_cells == 1 ? "no cell" : "fewer than " + counted(options.least_cells, "cell");
  if (comparisons_.empty())
    refuse("Every comparison has {} on one side. Give --groupby a column with larger groups{}.", fault,
           options.within.empty() ? "" : ", or --within one whose categories each have several of them");
  if (!left_out.empty())
    reporter.warn(fmt::format("{} {} on one side, and {} left out: {}.",
                              counted(std::ssize(left_out), "comparison has", "comparisons have"), fault,
                              left_out.size() == 1 ? "is" : "are", list_some(left_out)));
}

// The cells of no named group come first.
std::vector<Index> ComparisonPlan::second_side(const Comparison& comparison) const {
  const Range all = parts_[part_of(comparison.stratum)];
  std::vector<Index> side;
  for (Index stratum = all.begin; stratum < all.end; ++stratum) {
    if (is_against_rest_ ? stratum != comparison.stratum : is_reference(stratum))
      side.insert(strata_[stratum].role == std::ssize(names_) ? side.begin() : side.end(), stratum);
  }
  return side;
}

}  // namespace syncyte
