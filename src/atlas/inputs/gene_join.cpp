#include "atlas/inputs/gene_join.hpp"

#include <utility>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/matrices/matrix.hpp"

namespace syncyte {

void GeneJoin::add(Index input, std::vector<std::string> names) {
  ++n_lists_;
  Index in_first = 0;
  for (const std::string& name : names) {
    const auto [entry, is_new] =
        genes_.try_emplace(name, Gene{.place = static_cast<std::int32_t>(names_.size())});
    Gene& gene = entry->second;
    if (is_new) names_.push_back(name);
    if (gene.last_list == n_lists_) {
      gene.is_repeated = true;
      continue;
    }
    gene.last_list = n_lists_;
    ++gene.n_lists;
    in_first += gene.place < n_in_first_ ? 1 : 0;
  }
  if (std::ssize(names_) > max_genes) {
    refuse(
        "The inputs have over {} genes between them, which is the limit. Check that they name genes alike.",
        with_commas(max_genes));
  }
  const Index n = std::ssize(names);
  if (n_lists_ == 1) {
    n_in_first_ = std::ssize(names_);
    overlap_.in_smallest = n;
    first_list_ = std::move(names);
    return;
  }
  overlap_.in_smallest = std::min(overlap_.in_smallest, n);
  const double share =
      static_cast<double>(in_first) / static_cast<double>(std::max<Index>(1, std::min(n, n_in_first_)));
  if (share >= least_share_) return;
  least_share_ = share;
  overlap_.odd_input = input;
}

void GeneJoin::finish(Join join, Index n_inputs) {
  for (std::string& name : std::exchange(names_, {})) {
    Gene& gene = genes_.at(name);
    const bool is_in_all = gene.n_lists == n_lists_;
    gene.place = -1;
    if (gene.is_repeated) {
      overlap_.repeated.push_back(std::move(name));
      continue;
    }
    ++overlap_.in_any;
    overlap_.in_all += is_in_all ? 1 : 0;
    if (join == Join::inner && !is_in_all) continue;
    gene.place = static_cast<std::int32_t>(names_.size());
    names_.push_back(std::move(name));
  }
  std::vector<std::string> first = std::exchange(first_list_, {});
  if (n_inputs > 1) return;
  names_ = std::move(first);
  overlap_.in_all = overlap_.in_any = std::ssize(names_);
  genes_ = decltype(genes_)();
}

std::vector<std::int32_t> GeneJoin::places(std::span<const std::string> names) const {
  std::vector<std::int32_t> places;
  for (const std::string& name : names) {
    const auto found = genes_.find(name);
    places.push_back(found == genes_.end() ? -1 : found->second.place);
  }
  return places;
}

}  // namespace syncyte
