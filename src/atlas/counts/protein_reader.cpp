#include "atlas/counts/protein_reader.hpp"

#include <cmath>

#include "core/text.hpp"
#include "io/bytes/digest.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

// A 10x file gives its genes along with its proteins, so this bounds the memory.
constexpr Index protein_piece_rows = 512;

}  // namespace

ProteinReader::ProteinReader(const Obs& obs, const DataOptions& options, const DataContext& context)
    : obs_(obs),
      panels_(obs.inputs(), options, context),
      place_(options.proteins),
      allows_fractions_(options.allow_non_counts),
      team_(context.team),
      reporter_(context.reporter) {
  // Values that were normalised are refused before any long work.
  const Range first = Range{0, obs.rows()}.piece(0, protein_piece_rows);
  std::vector<float> values(first.size() * n_proteins());
  on_first_rank(context.cluster.world, [&] { read(first, values); });
  close();
}

float ProteinReader::checked(float value, Index column) const {
  if (std::isnan(value)) return unmeasured;
  const bool is_in_range = value >= 0 && value <= max_count;
  if (is_in_range && (allows_fractions_ || value == std::rint(value))) return value;
  const ProteinCounts& counts = counts_.value();
  refuse(
      "{}: {} holds {} for the protein {}, and totalVI needs raw counts. Give the proteins as they were "
      "before CLR, dsb or any other "
      "normalisation{}.",
      obs_.inputs()[open_input_].name, counts.label, value,
      counts.names.empty() ? std::to_string(column) : in_quotes(counts.names[column]),
      is_in_range ? ", or --allow-non-counts if these are counts with the ambient part removed" : "");
}

void ProteinReader::read_of_input(Index input, Range cells, std::span<float> out) const {
  if (open_input_ != input) {
    close();
    counts_ = obs_.inputs().file(input).proteins();
    if (counts_) places_ = panels_.places(*counts_);
    open_input_ = input;
  }
  if (!counts_) return;
  const CellSelection& selection = obs_.selection();
  const Range rows = obs_.inputs()[input].rows;
  std::vector<float> stored;
  for (Index cell = cells.begin; cell < cells.end;) {
    const Range piece{selection.row(cell),
                      std::min(selection.row(cells.end - 1) + 1, selection.row(cell) + protein_piece_rows)};
    stored.resize(piece.size() * counts_->width);
    counts_->read({piece.begin - rows.begin, piece.end - rows.begin}, stored, team_);
    for (; cell < cells.end && piece.contains(selection.row(cell)); ++cell) {
      const Index row = selection.row(cell) - piece.begin;
      for (Index j = 0; j < counts_->width; ++j) {
        if (places_[j] >= 0)
          out[(cell - cells.begin) * n_proteins() + places_[j]] =
              checked(stored[row * counts_->width + j], j);
      }
    }
  }
}

std::uint64_t ProteinReader::read(Range cells, std::span<float> out) const {
  const CellSelection& selection = obs_.selection();
  const Index n = n_proteins();
  std::ranges::fill(out, unmeasured);
  for (Index cell = cells.begin; cell < cells.end;) {
    const Index input = obs_.inputs().input_of_row(selection.row(cell));
    const Index end = std::min(cells.end, selection.cells_in(obs_.inputs()[input].rows).end);
    read_of_input(input, {cell, end}, out.subspan((cell - cells.begin) * n));
    cell = end;
  }
  std::uint64_t digest = 0;
  for (Index i = 0; i < cells.size(); ++i)
    digest += Digest().add(cells.begin + i).add(out.subspan(i * n, n)).value();
  return digest;
}

}  // namespace syncyte
