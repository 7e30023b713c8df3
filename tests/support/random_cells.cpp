#include "support/random_cells.hpp"

#include <cmath>

#include "syncyte/core/random.hpp"

namespace syncyte::test {

void RandomCells::read(CellList cells, Block& block, ThreadTeam& /*team*/) {
  block.cells = cells;
  std::int32_t end = 0;
  for (Index i = 0; i < block.size(); ++i) {
    RandomStream stream(7, cells[i]);
    float library = 0;
    for (std::int32_t gene = 0; gene < shape_.n_genes; ++gene) {
      if (stream.uniform() > mix_.density && gene != cells[i] % shape_.n_genes) continue;
      float count = std::ceil(-2 * std::log(stream.uniform()));
      if (stream.uniform() < mix_.large_share) count = std::ceil(std::pow(1e5F, stream.uniform()));
      if (stream.uniform() < mix_.fractional_share) count *= stream.uniform();
      block.genes[end] = gene;
      block.counts[end++] = count;
      library += count;
    }
    block.offsets[i + 1] = end;
    block.scale[i] = shape_.has_size_factor ? 0.5F + stream.uniform() : library;
    for (Index j = 0; j < shape_.n_code_columns(); ++j) {
      block.codes[i * shape_.n_code_columns() + j] =
          static_cast<std::int32_t>(stream.bits() % shape_.n_categories[j]);
    }
    stream.fill_normal(slice(block.continuous, {i * shape_.n_continuous, (i + 1) * shape_.n_continuous}));
  }
}

}  // namespace syncyte::test
