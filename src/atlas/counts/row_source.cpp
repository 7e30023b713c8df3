#include "atlas/counts/row_source.hpp"

#include <ranges>

#include "store/records.hpp"

namespace syncyte {

void decode_rows(std::span<const ByteView> coded, const CountCode& code, Index n_genes, CsrRows& out,
                 ThreadTeam& team) {
  out.offsets.assign(1, 0);
  for (const ByteView row : coded) out.offsets.push_back(out.offsets.back() + CountCode::nonzeros(row));
  out.genes.resize(out.offsets.back());
  out.values.resize(out.offsets.back());
  team.run([&](int thread) {
    const Range own = Range{0, std::ssize(coded)}.part(thread, team.size());
    for (Index i = own.begin; i < own.end; ++i)
      code.decode(coded[i], n_genes, out.genes.data() + out.offsets[i], out.values.data() + out.offsets[i]);
  });
}

RowReader::Source::Source(const Inputs& inputs, Index input) : input_(inputs[input]) {
  if (input_.is_packed) {
    packed_ = inputs.packed(input);
  } else {
    matrix_ = inputs.file(input).matrix(input_.matrix);
    if (matrix_->n_cells() != input_.rows.size() || matrix_->n_genes() != input_.n_genes)
      refuse_changed(input_.name);
  }
}

void RowReader::Source::share(const Cluster& cluster, ThreadTeam& team) {
  if (matrix_) matrix_->share(cluster, team);
}

// Offsets are held a block at a time, so that no rank has them all.
Index RowReader::Source::work_before(Index row) {
  const Index block = block_ >= 0 && row == (block_ + 1) * block_rows ? block_ : row / block_rows;
  if (block != block_) {
    const Range rows{block * block_rows, std::min(input_.rows.size(), (block + 1) * block_rows) + 1};
    block_ = -1;
    block_offsets_.resize(rows.size());
    matrix_->read_offsets(rows, block_offsets_);
    block_ = block;
  }
  return block_offsets_[row - block * block_rows] + work_per_cell * row;
}

Index RowReader::Source::first_row_from(Index work) {
  const Range all{0, input_.rows.size()};
  if (work <= 0) return 0;
  if (work >= input_.work.size()) return all.end;
  const auto later_blocks = std::views::iota(Index{1}, all.pieces(block_rows));
  const Index block = std::ranges::partition_point(later_blocks,
                                                   [&](Index later) {
                                                     if (!block_starts_.contains(later))
                                                       block_starts_[later] = work_before(later * block_rows);
                                                     return block_starts_[later] < work;
                                                   }) -
                      later_blocks.begin();
  const Range rows = all.piece(block, block_rows);
  const auto inside = std::views::iota(rows.begin, rows.end);
  return rows.begin + static_cast<Index>(std::ranges::partition_point(
                                             inside, [&](Index row) { return work_before(row) < work; }) -
                                         inside.begin());
}

Range RowReader::Source::chosen_cells(Range work, const CellSelection& cells) {
  const Index begin = first_row_from(work.begin);
  return cells.cells_in({input_.rows.begin + begin, input_.rows.begin + first_row_from(work.end)});
}

void RowReader::Source::expect(Range work, const CellSelection& cells) {
  if (!matrix_ || std::exchange(is_told_, true)) return;
  const Range chosen = chosen_cells(work, cells);
  if (!chosen.empty())
    matrix_->expect(
        {cells.row(chosen.begin) - input_.rows.begin, cells.row(chosen.end - 1) + 1 - input_.rows.begin});
}

void RowReader::Source::read(Range work, const CellSelection& cells, RowSlab& slab,
                             std::vector<Index>& places, CsrRows& stored, ThreadTeam& team) {
  if (packed_) {
    read_pages(work, cells, slab, stored, team);
    for (Index i = 0; i < std::ssize(slab.cells); ++i) places.push_back(i);
    return;
  }
  const Range chosen = chosen_cells(work, cells);
  if (chosen.empty()) return;
  const Index first = cells.row(chosen.begin);
  const Range rows{first - input_.rows.begin, cells.row(chosen.end - 1) + 1 - input_.rows.begin};
  matrix_->read(rows, stored, team);
  slab.work = -work_before(rows.begin);
  slab.work += work_before(rows.end);
  for (Index cell = chosen.begin; cell < chosen.end; ++cell) {
    slab.cells.push_back(cell);
    places.push_back(cells.row(cell) - first);
  }
}

void RowReader::Source::read_pages(Range work, const CellSelection& cells, RowSlab& slab, CsrRows& stored,
                                   ThreadTeam& team) {
  const PackedDescription& description = packed_->description();
  const Index page_work = divide_up(input_.work.size(), description.n_pages());
  const Range pages{divide_up(work.begin, page_work),
                    work.end == input_.work.size() ? description.n_pages() : divide_up(work.end, page_work)};
  if (pages.empty()) return;
  pages_.resize(packed_->bytes_of_pages(pages).size());
  packed_->read_pages(pages, pages_);
  packed_bytes_read_ += std::ssize(pages_);

  const Permutation shuffle = cell_shuffle(description.n_cells, description.seed);
  std::vector<ByteView> coded;
  ByteReader in(pages_);
  for (Index slot = description.slots_of(pages.begin).begin; slot < description.slots_of(pages.end).begin;
       ++slot) {
    const ByteView bytes = take_sized(in);
    const Index row = input_.rows.begin + shuffle(slot);
    const Range cell = cells.cells_in({row, row + 1});
    if (cell.empty()) continue;
    if (CountCode::nonzeros(bytes) > std::ssize(bytes)) throw MalformedBytes();
    slab.cells.push_back(cell.begin);
    coded.push_back(bytes);
  }
  decode_rows(coded, description.code, std::ssize(description.gene_rows), stored, team);
  slab.work = stored.offsets.back() + work_per_cell * std::ssize(coded);
}

void RowReader::Source::measure(Range work, const CellSelection& cells, Extent& extent) {
  if (packed_) {
    const double share =
        static_cast<double>(cells.cells_in(input_.rows).size()) / static_cast<double>(input_.rows.size());
    extent.work += static_cast<Index>(share * static_cast<double>(work.size()));
    extent.most_entries = std::max(extent.most_entries, packed_->description().totals.max_cell_nonzeros);
    return;
  }
  const Range chosen = chosen_cells(work, cells);
  for (Index cell = chosen.begin; cell < chosen.end; ++cell) {
    const Index row = cells.row(cell) - input_.rows.begin;
    const Index before = work_before(row);
    const Index own = work_before(row + 1) - before;
    extent.work += own;
    extent.most_entries = std::max(extent.most_entries, own - work_per_cell);
  }
}

}  // namespace syncyte
