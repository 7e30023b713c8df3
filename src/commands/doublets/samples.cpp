#include "commands/doublets/samples.hpp"

#include "core/text.hpp"
#include "inference/model_columns.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

// Past what the largest lanes of droplets give.
constexpr Index most_cells_in_lane = 100'000;

}  // namespace

Samples::Samples(const Obs& obs, const DoubletOptions& options, const DataContext& context)
    : names_{"all"}, sizes_{obs.rows(), 0} {
  const Communicator& world = context.cluster.world;
  if (!options.sample_key.empty()) {
    names_ = to_texts(groups_.emplace(obs, options.sample_key, "--sample-key", world).categories());
    sizes_ = count_groups(*groups_, obs.rows(), world);
  }
  const Index n_missing = sizes_.back();
  sizes_.pop_back();
  for (Index sample = 0; sample < size(); ++sample) {
    if (sizes_[sample] >= options.min_sample_cells) queue_.push_back(sample);
  }
  std::ranges::stable_sort(queue_, std::greater(), [this](Index sample) { return sizes_[sample]; });
  place_of_sample_.assign(size(), -1);
  for (std::int32_t place = 0; const Index sample : queue_) place_of_sample_[sample] = place++;
  agree(world, [&] {
    if (!queue_.empty()) return;
    refuse(
        "No sample has the {} of --min-sample-cells: the largest has {}. Give --sample-key the column that "
        "says which lane of "
        "droplets each cell was in, or give more cells.",
        counted(options.min_sample_cells, "cell"), sizes_.empty() ? 0 : std::ranges::max(sizes_));
  });
  if (n_missing > 0)
    context.reporter.warn(fmt::format("{} no value for {}, and so no score.",
                                      counted(n_missing, "cell has", "cells have"),
                                      in_quotes(options.sample_key)));
  if (const Index largest = queue_[0]; sizes_[largest] > most_cells_in_lane)
    context.reporter.warn(fmt::format(
        "The sample {} has {}, which is more than a lane of droplets gives. Doublets form only within "
        "a lane, so give --sample-key the column that has each cell's.",
        in_quotes(names_[largest]), counted(sizes_[largest], "cell")));
}

void Samples::read_places(Range cells, std::span<std::int32_t> places) const {
  std::ranges::fill(places, 0);
  if (groups_ && !cells.empty()) groups_->read_codes(cells, places);
  for (std::int32_t& place : places) place = place < 0 ? -1 : place_of_sample_[place];
}

}  // namespace syncyte
