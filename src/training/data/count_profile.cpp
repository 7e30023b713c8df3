#include "training/data/count_profile.hpp"

#include <cmath>

#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

constexpr Index most_profiled_cells = 8192;

// Whole numbers add up alike in any order, so genes that tie do so on any ranks.
Index activity_of(float count) {
  const float logarithm = std::log(1 + count);
  return static_cast<Index>(1024 * logarithm * logarithm);
}

}  // namespace

CountProfile profile_counts(const AtlasView& view, const DataShape& shape, const Communicator& ranks,
                            ThreadTeam& team) {
  const Split& split = view.split();
  CellSource& cells = view.cells();
  const EvenSample sample(split.training(), most_profiled_cells);
  const Range strata = split.strata_of_rank(ranks.rank(), ranks.size());
  const Range own =
      strata.empty() ? Range{}
                     : sample.within({split.stratum(strata.begin).begin, split.stratum(strata.end - 1).end});
  CountProfile profile{std::vector<double>(shape.n_genes), std::vector<Index>(shape.n_genes),
                       static_cast<double>(sample.size())};
  agree(ranks, [&] {
    Block block(shape, view.max_block_cells(), cells.max_nonzeros_per_cell());
    std::vector<Index> wanted;
    for (Index number = 0; number < own.pieces(view.max_block_cells()); ++number) {
      const Range piece = own.piece(number, view.max_block_cells());
      wanted.clear();
      for (Index i = piece.begin; i < piece.end; ++i) wanted.push_back(split.cell_at(sample(i)));
      block.read(cells, wanted, team);
      for (Index e = 0; e < block.offsets[block.size()]; ++e) {
        profile.counts[block.genes[e]] += block.counts[e];
        profile.activity[block.genes[e]] += activity_of(block.counts[e]);
      }
      for (const float scale : slice(block.scale, {0, block.size()})) {
        profile.scale += scale;
        profile.log_scale += std::log(scale);
      }
    }
  });
  ranks.combine_each(std::span(profile.counts), Combine::sum);
  ranks.combine_each(std::span(profile.activity), Combine::sum);
  for (double* sum : {&profile.scale, &profile.log_scale}) *sum = ranks.combine(*sum, Combine::sum);
  return profile;
}

}  // namespace syncyte
