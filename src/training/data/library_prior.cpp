#include "training/data/library_prior.hpp"

#include <cmath>

#include "parallel/agreement.hpp"

namespace syncyte {

// As in scvi-tools, an empty cell counts as ln(library) = 0, and a batch with no cells gets a standard
// normal.
LibraryPrior measure_library_prior(const AtlasView& view, const NetworkPlan& plan, const Communicator& ranks,
                                   ThreadTeam& team) {
  if (!plan.draws_library()) return {};
  CellSource& cells = view.cells();
  const Index n_batches = plan.data.n_categories[batch_column];
  std::vector<double> moments(3 * n_batches);  // by batch: cells, sum, sum of squares
  agree(ranks, [&] {
    Block block(plan.data, view.max_block_cells(), cells.max_nonzeros_per_cell());
    view.for_each_own_block([&](CellList own) {
      block.read(cells, own, team);
      for (Index i = 0; i < block.size(); ++i) {
        if (view.holds_cells_out() && view.split().role(own[i]) == Role::unused) continue;
        const double log_library = block.scale[i] > 0 ? std::log(block.scale[i]) : 0;
        const Index batch = block.codes[i * plan.data.n_code_columns() + batch_column];
        for (int power = 0; power < 3; ++power) moments[3 * batch + power] += std::pow(log_library, power);
      }
    });
  });
  ranks.combine_each(std::span(moments), Combine::sum);

  LibraryPrior prior;
  for (Index batch = 0; batch < n_batches; ++batch) {
    const double n = moments[3 * batch];
    const double mean = n > 0 ? moments[3 * batch + 1] / n : 0;
    const double variance = n > 0 ? moments[3 * batch + 2] / n - mean * mean : 0;
    prior.log_means.push_back(static_cast<float>(mean));
    // A batch of one cell has no variance, which would make the KL divergence infinite.
    prior.log_variances.push_back(variance > 1e-9 ? static_cast<float>(variance) : 1);
  }
  return prior;
}

}  // namespace syncyte
