#include "store/chosen_rows.hpp"

#include "parallel/agreement.hpp"
#include "store/cell_selection.hpp"
#include "store/records.hpp"
#include "store/row_coder.hpp"

namespace syncyte {
namespace {

class ChosenRows final : public Rows {
 public:
  ChosenRows(Rows& whole, Index n_genes, const RowSubset& subset, Index max_block_cells)
      : whole_(whole),
        n_genes_(n_genes),
        cells_(subset.cells),
        places_(subset.genes.empty() ? 0 : n_genes, -1),
        wanted_(max_block_cells),
        genes_(whole.totals().max_cell_nonzeros),
        counts_(genes_.size()) {
    for (std::int32_t place = 0; const std::int32_t gene : subset.genes) places_[gene] = place++;
  }

  // Collective over the world.
  void survey(const Permutation& shuffle, const Cluster& cluster) {
    const Communicator& world = cluster.world;
    const CellMarks is_empty(cluster, shuffle.size(), "marks on the cells");
    is_empty.fill(cluster.node, 0);
    RowCoder coder;
    CountTotals own;
    agree(world, [&] {
      const Range slots = Range{0, shuffle.size()}.part(world.rank(), world.size());
      Bytes unused;
      for (Index slot = slots.begin; slot < slots.end; ++slot) {
        const Index cell = shuffle(slot);
        ByteView coded;
        locate_whole({&cell, 1}, {&coded, 1});
        const CountRow row = narrowed(coded);
        if (row.genes.empty()) is_empty[slot] = 1;
        coder.add(cell, row, code());
        unused.clear();
        own += coder.flush(unused);
      }
    });
    for (const CountTotals& part : world.gather_all(own)) totals_ += part;
    unite_marks(is_empty, cluster);
    empty_slots_ = list_marked(is_empty, cluster, "the list of empty cells");
    if (!places_.empty())
      recoded_.resize(wanted_.size() * totals_.max_cell_bytes +
                      CountCode::max_row_bytes(totals_.max_cell_nonzeros));
  }

  const CountCode& code() const override { return whole_.code(); }
  const CountTotals& totals() const override { return totals_; }
  std::span<const Index> empty_slots() const override { return empty_slots_.values(); }
  Index node_bytes() const override { return whole_.node_bytes(); }

  void locate(CellList cells, std::span<ByteView> rows) override {
    locate_whole(cells, rows);
    if (places_.empty()) return;
    std::uint8_t* next = recoded_.data();
    for (ByteView& row : rows) {
      std::uint8_t* const begin = std::exchange(next, code().encode(narrowed(row), next));
      row = {begin, next};
    }
  }

 private:
  void locate_whole(CellList cells, std::span<ByteView> rows) {
    if (cells_.empty()) return whole_.locate(cells, rows);
    std::ranges::transform(cells, wanted_.begin(), [&](Index cell) { return cells_[cell]; });
    whole_.locate(CellList(wanted_).first(cells.size()), rows);
  }

  // It lasts until the next call.
  CountRow narrowed(ByteView coded) {
    code().decode(coded, n_genes_, genes_.data(), counts_.data());
    Index kept = 0;
    for (Index i = 0, n = CountCode::nonzeros(coded); i < n; ++i) {
      genes_[kept] = places_.empty() ? genes_[i] : places_[genes_[i]];
      counts_[kept] = counts_[i];
      kept += genes_[kept] < 0 ? 0 : 1;
    }
    return {slice(genes_, {0, kept}), slice(counts_, {0, kept})};
  }

  Rows& whole_;
  Index n_genes_;
  std::span<const Index> cells_;
  std::vector<std::int32_t> places_;  // by gene of the whole; -1 if it is left out
  CountTotals totals_;
  SharedArray<Index> empty_slots_;
  std::vector<Index> wanted_;
  std::vector<std::int32_t> genes_;
  std::vector<float> counts_;
  Bytes recoded_;
};

// Rows that are in memory, as the source of a copy.
class RowsReader final : public CountReader {
 public:
  RowsReader(Rows& rows, Index n_cells)
      : rows_(rows),
        n_cells_(n_cells),
        survey_{rows.code(), rows.totals().coded_bytes, rows.totals().max_cell_nonzeros} {}

  Index n_cells() const override { return n_cells_; }
  const CountSurvey& survey() const override { return survey_; }
  Index work() const override { return rows_.totals().nonzeros + n_cells_; }
  Index bytes_read() const override { return 0; }
  std::string_view method() const override { return "memory"; }

  // Only one slab gives the totals, which are those of all.
  CountTotals read(Index slab, Index n_slabs, Bytes& records, ThreadTeam& /*team*/) override {
    const Range cells = Range{0, n_cells_}.part(slab, n_slabs);
    for (Index cell = cells.begin; cell < cells.end; ++cell) {
      ByteView coded;
      rows_.locate({&cell, 1}, {&coded, 1});
      append_record(records, {cell, coded});
    }
    return slab == 0 ? rows_.totals() : CountTotals();
  }

 private:
  Rows& rows_;
  Index n_cells_;
  CountSurvey survey_;
};

}  // namespace

std::unique_ptr<CountReader> read_rows(Rows& rows, Index n_cells) {
  return std::make_unique<RowsReader>(rows, n_cells);
}

std::unique_ptr<Rows> choose_rows(Rows& whole, Index n_genes, const RowSubset& subset,
                                  const Permutation& shuffle, Index max_block_cells, const Cluster& cluster) {
  auto rows = std::make_unique<ChosenRows>(whole, n_genes, subset, max_block_cells);
  rows->survey(shuffle, cluster);
  return rows;
}

}  // namespace syncyte
