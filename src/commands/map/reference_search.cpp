#include "commands/map/reference_search.hpp"

#include <cmath>

#include "core/permutation.hpp"
#include "graph/search/neighbour_index.hpp"
#include "graph/umap/umap.hpp"

namespace syncyte {
namespace {

constexpr Index typical_cells = 1000;

}  // namespace

ReferenceSearch::ReferenceSearch(const ReferenceCells& reference, Index room, Crew& crew)
    : reference_(reference),
      n_slabs_(divide_up(reference.size() * 4 * (reference.width() + 1) +
                             NeighbourIndex::bytes_for(reference.size(), reference.width()),
                         room)),
      crew_(crew) {}

NearestCells ReferenceSearch::nearest(const Points& queries, Index k,
                                      std::span<const std::int32_t> codes) const {
  NearestCells nearest{k, crew_.filled(queries.size * k, NearPoint{INFINITY, 0})};
  const Index width = reference_.width();
  for (Index slab = 0; slab < n_slabs_; ++slab) {
    const Range cells = Range{0, reference_.size()}.part(slab, n_slabs_);
    const SharedArray<float> latent = reference_.latent(cells, crew_);
    const SharedArray<PointId> cell_of = crew_.array<PointId>(cells.size());
    const Index n = crew_.once([&] {
      Index kept = 0;
      for (Index cell = cells.begin; cell < cells.end; ++cell) {
        if (!codes.empty() && codes[cell] < 0) continue;
        std::memmove(&latent[kept * width], &latent[(cell - cells.begin) * width], 4 * width);
        cell_of[kept++] = static_cast<PointId>(cell);
      }
      return kept;
    });
    if (n == 0) continue;
    NeighbourIndex({&latent[0], n, width}, graph_key(0), crew_)
        .search(queries, std::min(k, n), [&](Index query, std::span<const NearPoint> found) {
          const std::span<NearPoint> best = nearest.of(query);
          std::vector<NearPoint> both(best.begin(), best.end());
          for (const auto [distance, point] : found) both.push_back({distance, cell_of[point]});
          std::ranges::inplace_merge(both, both.begin() + k, {}, &NearPoint::distance);
          std::copy_n(both.begin(), k, best.begin());
        });
  }
  return nearest;
}

float ReferenceSearch::typical_distance(Index k) const {
  const Index n = std::min(typical_cells, reference_.size());
  const Permutation shuffle(reference_.size(), graph_key(0));
  std::vector<Index> cells(n);
  for (Index i = 0; i < n; ++i) cells[i] = shuffle(i);
  const SharedArray<float> sample = reference_.latent_of(cells, crew_);
  const NearestCells found = nearest({&sample[0], n, reference_.width()}, std::min(k + 1, reference_.size()));
  std::vector<float> means(n);
  for (Index i = 0; i < n; ++i) means[i] = mean_distance(found.of(i).subspan(1));
  // Identical cells say nothing of the scale.
  std::erase(means, 0);
  std::ranges::sort(means);
  return means.empty() ? 1 : means[means.size() / 2];
}

float mean_distance(std::span<const NearPoint> neighbours) {
  double sum = 0;
  for (const NearPoint& neighbour : neighbours) sum += neighbour.distance;
  return static_cast<float>(sum / static_cast<double>(neighbours.size()));
}

}  // namespace syncyte
