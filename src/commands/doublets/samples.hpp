#pragma once

#include "commands/doublets/doublets.hpp"
#include "dataset/dataset.hpp"

namespace syncyte {

// The samples within which doublets are sought. It holds nothing that grows with the cells.
class Samples {
 public:
  // Collective over the world. With no key, all cells are one sample. Refuses if none is large enough.
  Samples(const Obs& obs, const DoubletOptions& options, const DataContext& context);

  Index size() const { return std::ssize(names_); }
  const std::string& name(Index sample) const { return names_[sample]; }
  Index n_cells(Index sample) const { return sizes_[sample]; }
  // Those that are large enough to judge, the largest first, so that samples which are judged together take
  // as long.
  const std::vector<Index>& queue() const { return queue_; }
  // Each cell's sample as a place in the queue, or -1.
  void read_places(Range cells, std::span<std::int32_t> places) const;

 private:
  std::optional<Grouping> groups_;
  std::vector<std::string> names_;
  std::vector<Index> sizes_;
  std::vector<Index> queue_;
  std::vector<std::int32_t> place_of_sample_;
};

}  // namespace syncyte
