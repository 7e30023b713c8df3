#include "support/random_cells.hpp"

#include <cmath>

#include "core/protein_place.hpp"
#include "core/random.hpp"

namespace syncyte::test {

RandomCells::RandomCells(DataShape shape, CountMix mix)
    : shape_(std::move(shape)), mix_(mix), genes_(shape_.n_genes), counts_(shape_.n_genes) {
  PairHistogram histogram;
  for (Index cell = 0; cell < 8; ++cell) {
    RandomStream stream(7, cell);
    histogram.add(draw_counts(cell, stream));
  }
  code_ = CountCode(histogram);
}

CountRow RandomCells::draw_counts(Index cell, RandomStream& stream) {
  Index n = 0;
  for (std::int32_t gene = 0; gene < shape_.n_genes; ++gene) {
    if (stream.uniform() > mix_.density && gene != cell % shape_.n_genes) continue;
    float count = std::ceil(-2 * std::log(stream.uniform()));
    if (stream.uniform() < mix_.large_share) count = std::ceil(std::pow(1e5F, stream.uniform()));
    if (stream.uniform() < mix_.fractional_share) count *= stream.uniform();
    genes_[n] = gene;
    counts_[n++] = count;
  }
  return {slice(genes_, {0, n}), slice(counts_, {0, n})};
}

void RandomCells::locate(CodedBlock& block) {
  coded_.resize(std::max<std::size_t>(coded_.size(), block.size() * max_row_bytes()));
  std::uint8_t* end = coded_.data();
  for (Index i = 0; i < block.size(); ++i) {
    RandomStream stream(7, block.cells[i]);
    const std::uint8_t* const begin = end;
    end = code_.encode(draw_counts(block.cells[i], stream), end);
    block.rows[i] = {begin, end};
    if (shape_.has_size_factor) block.scale[i] = 0.5F + stream.uniform();
    for (Index j = 0; j < shape_.n_code_columns(); ++j) {
      block.codes[i * shape_.n_code_columns() + j] =
          static_cast<std::int32_t>(stream.bits() % shape_.n_categories[j]);
    }
    stream.fill_normal(slice(block.continuous, {i * shape_.n_continuous, (i + 1) * shape_.n_continuous}));
    for (float& count : slice(block.proteins, {i * shape_.n_proteins, (i + 1) * shape_.n_proteins}))
      count = stream.uniform() < 0.2F ? unmeasured : std::floor(std::pow(3000.0F, stream.uniform())) - 1;
  }
}

}  // namespace syncyte::test
