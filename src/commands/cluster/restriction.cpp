#include "commands/cluster/restriction.hpp"

#include "atlas/labels/categories.hpp"
#include "inference/model_columns.hpp"
#include "io/bytes/digest.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {

Restriction::Restriction(const Obs& obs, const ClusterOptions& options, const Cluster& cluster)
    : groups_(load_groups(obs, options.restrict_to, "--restrict-to", Missing::allowed, cluster)),
      is_chosen_(groups_.column.categories.size()) {
  const std::vector<std::string> names = to_texts(groups_.column.categories);
  agree(cluster.world, [&] {
    for (const Index place :
         find_labels(options.restrict_categories, groups_.column.categories, "--restrict-categories",
                     "the categories of " + in_quotes(options.restrict_to))) {
      if (std::exchange(is_chosen_[place], 1) == 0) prefix_ += names[place] + '-';
    }
    prefix_.back() = ',';
    for (std::size_t place = 0; place < names.size(); ++place) {
      if (is_chosen_[place] != 0 || !names[place].starts_with(prefix_)) continue;
      refuse("Column {} already has the category {}, which a new cluster could be called too. Rename it.",
             in_quotes(options.restrict_to), in_quotes(names[place]));
    }
    Index cell = 0;
    while (cell < obs.rows() && !includes(cell)) ++cell;
    if (cell == obs.rows()) refuse("No cell is in the categories of --restrict-categories. Give others.");
  });
  first_chosen_ = std::ranges::find(is_chosen_, 1) - is_chosen_.begin();
  for (std::int32_t n = 0; const std::uint8_t is_chosen : is_chosen_)
    places_.push_back(is_chosen != 0 ? n : n++);
}

std::uint64_t Restriction::digest() const {
  return Digest().add(groups_.codes.values()).add(std::span(is_chosen_)).value();
}

std::vector<Category> Restriction::labels(Index n_clusters) const {
  std::vector<Category> labels;
  for (Index place = 0; place < std::ssize(is_chosen_); ++place) {
    for (Index i = 0; place == first_chosen_ && i < n_clusters; ++i)
      labels.emplace_back(prefix_ + std::to_string(i));
    if (is_chosen_[place] == 0) labels.emplace_back(to_text(groups_.column.categories[place]));
  }
  return labels;
}

std::int32_t Restriction::code(Index cell, PointId cluster, Index n_clusters) const {
  const std::int32_t old = groups_.codes[cell];
  if (old < 0) return -1;
  if (is_chosen_[old] != 0) return static_cast<std::int32_t>(first_chosen_ + cluster);
  return static_cast<std::int32_t>(places_[old] + (old > first_chosen_ ? n_clusters : 0));
}

}  // namespace syncyte
