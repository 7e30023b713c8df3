#include <numeric>

#include "io/matrices/matrices.hpp"

namespace syncyte {
namespace {

// The most values read at once.
constexpr Index tile_values = 4 << 20;

// A band is the cells that share chunks. Where one fits in a tile the array is read in place, a band at a
// time. Otherwise each slab would decompress a whole band again, so the array is read once, into a sorted
// copy.
class DenseMatrix final : public SortedMatrix {
 public:
  DenseMatrix(NodePtr array, bool genes_in_rows, const MatrixContext& context)
      : SortedMatrix(context),
        array_(std::move(array)),
        genes_in_rows_(genes_in_rows),
        shape_(array_->shape()),
        chunk_(array_->chunk_shape()) {
    if (chunk_.empty()) chunk_ = {1, shape_[1]};
    for (const int axis : {0, 1}) chunk_[axis] = std::max<Index>(1, std::min(chunk_[axis], shape_[axis]));
    const Index band = chunk_[genes_in_rows ? 1 : 0];
    const Index width = std::max<Index>(1, n_genes());
    if (band == 1 || band <= tile_values / width)
      band_cells_ = round_up(divide_up(tile_values / 16, width), band);
  }

  std::string_view layout() const override { return "dense"; }
  Index n_entries() const override { return n_cells() * n_genes(); }
  Index bytes_read() const override { return array_->bytes_read(); }
  std::string_view method() const override { return array_->method(); }

  void read_offsets(Range cells, std::span<Index> out) override {
    for (Index i = 0; i < cells.size(); ++i) out[i] = (cells.begin + i) * n_genes();
  }

  void share(const Cluster& cluster, ThreadTeam& team) override {
    if (band_cells_ == 0) SortedMatrix::share(cluster, team);
  }

  void expect(Range cells) override {
    if (band_cells_ > 0 && !genes_in_rows_) array_->expect_rows(cells);
  }

  void read(Range cells, CsrRows& out, ThreadTeam& team) override {
    if (band_cells_ == 0) return SortedMatrix::read(cells, out, team);
    out.offsets.assign(1, 0);
    out.genes.clear();
    out.values.clear();
    const Range genes{0, n_genes()};
    for (Index cell = cells.begin; cell < cells.end; ++cell) {
      if (!band_.contains(cell)) {
        const Range band = Range{0, n_cells()}.piece(cell / band_cells_, band_cells_);
        read_tile(genes_in_rows_ ? Box{genes, band} : Box{band, genes}, &team);
        band_ = band;
      }
      const Index first = (cell - band_.begin) * (genes_in_rows_ ? 1 : genes.size());
      const Index step = genes_in_rows_ ? band_.size() : 1;
      for (std::int32_t gene = 0; gene < genes.end; ++gene) {
        const float value = tile_[first + gene * step];
        if (value == 0) continue;
        out.genes.push_back(gene);
        out.values.push_back(value);
      }
      out.offsets.push_back(std::ssize(out.genes));
    }
  }

  std::vector<float> sample_values() override {
    const Index columns = std::min(shape_[1], sampled_values);
    read_tile({{0, std::min(shape_[0], divide_up(10 * sampled_values, columns + 1))}, {0, columns}}, nullptr);
    std::vector<float> values = std::exchange(tile_, {});
    std::erase(values, 0.0F);
    return values;
  }

 private:
  void read_tile(Box box, ThreadTeam* team) {
    band_ = {};
    tile_.resize(box.size());
    array_->read(box, std::span(tile_), team);
  }

  void scan(CellSorter& sorter, ThreadTeam* team) override {
    // Blocks are whole chunks. One that is larger than a tile is a single chunk, which the array keeps.
    const Index wanted = tile_values / 4;
    const Index block_columns = std::min(shape_[1], round_up(divide_up(wanted, chunk_[0]), chunk_[1]));
    const Index block_rows = round_up(divide_up(wanted, block_columns), chunk_[0]);
    const Range all_rows{0, shape_[0]};
    const Range all_columns{0, shape_[1]};
    for (Index i = 0; i < all_rows.pieces(block_rows); ++i) {
      for (Index j = 0; j < all_columns.pieces(block_columns); ++j) {
        const Range rows = all_rows.piece(i, block_rows);
        const Index tile_rows = divide_up(tile_values, block_columns);
        for (Index k = 0; k < rows.pieces(tile_rows); ++k)
          scan_tile({rows.piece(k, tile_rows), all_columns.piece(j, block_columns)}, sorter, team);
      }
    }
    tile_ = std::vector<float>();
  }

  void scan_tile(Box box, CellSorter& sorter, ThreadTeam* team) {
    read_tile(box, team);
    const float* value = tile_.data();
    for (Index row = box.rows.begin; row < box.rows.end; ++row) {
      for (Index column = box.columns.begin; column < box.columns.end; ++column, ++value) {
        if (*value != 0) sorter.add(genes_in_rows_ ? column : row, genes_in_rows_ ? row : column, *value);
      }
    }
  }

  NodePtr array_;
  bool genes_in_rows_;
  std::vector<Index> shape_;
  std::vector<Index> chunk_;
  Index band_cells_ = 0;  // 0 if it is read from a sorted copy
  Range band_;            // the cells in `tile_`
  std::vector<float> tile_;
};

}  // namespace

std::unique_ptr<CellMatrix> open_dense(const NodePtr& array, bool genes_in_rows,
                                       const MatrixContext& context) {
  const auto expected = genes_in_rows ? std::vector{context.n_genes, context.n_cells}
                                      : std::vector{context.n_cells, context.n_genes};
  if (array->shape() != expected) {
    refuse("{} is damaged: {} does not have the shape of its cells and genes, {} by {}. Write it again.",
           context.file, context.label, expected[0], expected[1]);
  }
  if (array->kind() == ValueKind::text || array->kind() == ValueKind::other)
    refuse("{} is damaged: {} does not hold real numbers. Write it again.", context.file, context.label);
  array->require_readable();
  return std::make_unique<DenseMatrix>(array, genes_in_rows, context);
}

}  // namespace syncyte
