// The warnings about what a pass over the counts showed of the cells.
#include "atlas/labels/gene_list.hpp"
#include "core/text.hpp"
#include "dataset/dataset.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {

void Dataset::warn_of_empty_cells(Reporter& reporter) const {
  Index n = cluster_.world.combine(inputs_.tally().n_empty, Combine::sum);
  for (const Input& input : inputs_.list())
    n -= input.is_minified ? obs_.selection().cells_in(input.rows).size() : 0;
  if (n > 0) {
    reporter.warn(fmt::format(
        "{} no counts in the genes that are used. --min-counts 1 leaves out cells with none at all.",
        counted(n, "cell has", "cells have")));
  }
}

void Dataset::warn_of_mixed_values(Reporter& reporter) const {
  const Communicator& world = cluster_.world;
  const CellTally& tally = inputs_.tally();
  const Index n_whole = world.combine(tally.n_whole, Combine::sum);
  const Index n_fractional = world.combine(tally.n_fractional, Combine::sum);
  // Counts that were shared out among genes give a few such cells by chance.
  if (std::min(n_whole, n_fractional) < std::max<Index>(3, (n_whole + n_fractional) / 1000)) return;
  const Bytes examples = world.join_all(bytes_of(std::span(tally.fractional_cells)));
  on_first_rank(world, [&] {
    std::set<Index> cells;
    for (ByteReader in(examples); !in.done();) cells.insert(in.value<Index>());
    const std::string column = obs_.can_read(batch_key_) ? batch_key_ : obs_.source_column();
    std::set<std::string> labels;
    for (const Index cell : cells) {
      if (column.empty()) break;
      if (const auto label = obs_.read(column, {cell, cell + 1})[0]) labels.insert(to_text(*label));
    }
    const Index first = *cells.begin();
    const std::string where =
        labels.empty()
            ? "the first is " + in_quotes(to_text(obs_.read_index({first, first + 1})[0].value_or("nan")))
            : fmt::format("their {} includes {}", in_quotes(column),
                          list_some(std::vector(labels.begin(), labels.end())));
    reporter.warn(fmt::format(
        "{}: {:.3g}% of the cells hold fractions, and the others whole counts; {}. If only those were "
        "normalised, the result is wrong. "
        "Get their raw counts, or leave them out with --cells.",
        inputs_.name(),
        100.0 * static_cast<double>(n_fractional) / static_cast<double>(n_whole + n_fractional), where));
    obs_.close();
  });
}

}  // namespace syncyte
