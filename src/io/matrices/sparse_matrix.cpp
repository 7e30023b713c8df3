// Compressed sparse matrices, by cell or by gene, and the choice of some genes of any matrix.
#include "core/text.hpp"
#include "io/matrices/matrices.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

// The three arrays, with every read checked. A line is a row of CSR, or a column of CSC.
class SparseArrays {
 public:
  SparseArrays(const Node& group, const MatrixContext& context, bool by_cell)
      : file_(context.file),
        label_(context.label),
        by_cell_(by_cell),
        n_lines_(by_cell ? context.n_cells : context.n_genes),
        line_length_(by_cell ? context.n_genes : context.n_cells),
        offsets_(group.vector_at("indptr")),
        indices_(group.vector_at("indices")),
        values_(group.vector_at("data")),
        n_entries_(values_->rows()) {
    const auto require = [&](bool holds, std::string_view fault) {
      if (!holds) refuse("{} is damaged: {} {}. Write it again.", file_, label_, fault);
    };
    require(offsets_->rows() == n_lines_ + 1, fmt::format("has {} offsets (indptr) for {}", offsets_->rows(),
                                                          counted(n_lines_, by_cell ? "cell" : "gene")));
    require(indices_->rows() == n_entries_,
            fmt::format("has {} indices for {} values", indices_->rows(), n_entries_));
    require(
        offsets_->kind() == ValueKind::integer && (n_entries_ == 0 || indices_->kind() == ValueKind::integer),
        "has offsets or indices that are not integers");
    require(values_->kind() != ValueKind::text && values_->kind() != ValueKind::other,
            "does not hold real numbers");
    // An index may be repeated within a line, but not without end.
    require(n_entries_ / 16 <= n_lines_ * line_length_,
            fmt::format("claims {} values, far more than its shape holds", with_commas(n_entries_)));
    values_->expect_no_gaps();
    if (line_length_ > 1) indices_->expect_no_gaps();
  }

  Index n_entries() const { return n_entries_; }
  Index bytes_read() const { return indices_->bytes_read() + values_->bytes_read(); }
  std::string_view method() const { return values_->method(); }

  void read_offsets(Range lines, std::span<Index> out) const {
    if (lines.empty()) return;
    // Starting from the one before checks the seam between two ranks' parts.
    Index previous = 0;
    if (lines.begin > 0) offsets_->read({{lines.begin - 1, lines.begin}}, std::span(&previous, 1), nullptr);
    offsets_->read({lines}, out, nullptr);
    const auto refuse_offsets = [&](const std::string& fault) {
      refuse("{} is damaged: the offsets (indptr) of {} {}. Write it again.", file_, label_, fault);
    };
    if (lines.begin == 0 && out[0] != 0) refuse_offsets(fmt::format("start at {}, not 0", out[0]));
    for (Index line = lines.begin; line < lines.end; ++line) {
      const Index offset = out[line - lines.begin];
      if (std::max(offset, previous) > n_entries_)
        refuse_offsets(
            fmt::format("overrun its {} at {} {}", counted(n_entries_, "value"), line_name(), line - 1));
      if (offset < previous || previous < 0)
        refuse_offsets(fmt::format("fall to {} at {} {}", std::min(offset, previous), line_name(), line - 1));
      if (offset - previous > 16 * line_length_ + 4096)
        refuse_offsets(fmt::format("give {} {} {} values, far more than it holds", line_name(), line - 1,
                                   with_commas(offset - previous)));
      previous = offset;
    }
    if (lines.end > n_lines_ && previous < n_entries_)
      refuse_offsets(fmt::format("end at {}, short of its {}", previous, counted(n_entries_, "value")));
  }

  // `offsets` are those of the lines from `first_line`, and cover `entries`.
  void read(Range entries, Index first_line, std::span<const Index> offsets, std::span<std::int32_t> indices,
            std::span<float> values, ThreadTeam* team) const {
    values_->will_read({entries});
    indices_->read({entries}, indices, team);
    values_->read({entries}, values, team);
    // A negative index wraps to a large one.
    const auto is_bad = [length = static_cast<std::uint32_t>(line_length_)](std::uint32_t index) {
      return index >= length;
    };
    const int n_threads = team == nullptr ? 1 : team->size();
    std::atomic<bool> is_sound = true;
    const auto check = [&](int thread) {
      int faults = 0;
      for (const std::int32_t index : slice(indices, Range{0, entries.size()}.part(thread, n_threads)))
        faults |= static_cast<int>(is_bad(index));
      if (faults != 0) is_sound = false;
    };
    team == nullptr ? check(0) : team->run(check);
    if (is_sound) return;
    const Index bad = std::ranges::find_if(indices, is_bad) - indices.begin();
    const Index line =
        first_line + (std::ranges::upper_bound(offsets, entries.begin + bad) - offsets.begin()) - 1;
    const std::string_view noun = by_cell_ ? "gene" : "cell";
    refuse("{} is damaged: {} {} of {} has {} index {}, which is out of range for {}. Write it again.", file_,
           line_name(), line, label_, noun, indices[bad], counted(line_length_, noun));
  }

  void expect(Range entries) const {
    indices_->expect_rows(entries);
    values_->expect_rows(entries);
  }

  std::vector<float> sample_values() const {
    std::vector<float> values(std::min(n_entries_, sampled_values));
    values_->read({{0, std::ssize(values)}}, std::span(values), nullptr);
    return values;
  }

 private:
  std::string_view line_name() const { return by_cell_ ? "row" : "column"; }

  std::string file_;
  std::string label_;
  bool by_cell_;
  Index n_lines_;
  Index line_length_;
  NodePtr offsets_;
  NodePtr indices_;
  NodePtr values_;
  Index n_entries_;
};

// Slabs differ by a cell or so. Some spare room avoids growing twice, and the old contents are not wanted.
template <class T>
void resize_slab(std::vector<T>& values, Index size) {
  if (std::cmp_greater(size, values.capacity())) {
    values = std::vector<T>();
    values.reserve(size + size / 64);
  }
  values.resize(size);
}

class CsrMatrix final : public CellMatrix {
 public:
  CsrMatrix(NodePtr group, MatrixContext context)
      : group_(std::move(group)), context_(std::move(context)), plain_(*group_, context_, true) {}

  Index n_cells() const override { return context_.n_cells; }
  Index n_genes() const override { return context_.n_genes; }
  std::string_view layout() const override { return "csr"; }
  Index n_entries() const override { return plain_.n_entries(); }
  void read_offsets(Range cells, std::span<Index> out) override { plain_.read_offsets(cells, out); }
  std::vector<float> sample_values() override { return plain_.sample_values(); }
  Index bytes_read() const override {
    return plain_.bytes_read() + (parallel_ ? parallel_->bytes_read() : 0);
  }
  std::string_view method() const override {
    return parallel_ && !parallel_failed_ ? parallel_->method() : plain_.method();
  }

  void read(Range cells, CsrRows& out, ThreadTeam& team) override {
    out.offsets.resize(cells.size() + 1);
    plain_.read_offsets({cells.begin, cells.end + 1}, out.offsets);
    const Range entries{out.offsets.front(), out.offsets.back()};
    resize_slab(out.genes, entries.size());
    resize_slab(out.values, entries.size());
    const auto read_with = [&](const SparseArrays& arrays) {
      arrays.read(entries, cells.begin, out.offsets, out.genes, out.values, &team);
      for (Index& offset : out.offsets) offset -= entries.begin;
    };
    if (parallel_ && !parallel_failed_) {
      try {
        return read_with(*parallel_);
      } catch (const InputError&) {
        // Some mounts let MPI-IO open a file and not read it. If the file is at fault, plain reads fail too.
        parallel_failed_ = true;
      }
    }
    read_with(plain_);
  }

  void expect(Range cells) override {
    Range entries;
    plain_.read_offsets({cells.begin, cells.begin + 1}, std::span(&entries.begin, 1));
    plain_.read_offsets({cells.end, cells.end + 1}, std::span(&entries.end, 1));
    plain_.expect(entries);
  }

  void share(const Cluster& cluster, ThreadTeam& /*team*/) override {
    if (parallel_ || cluster.world.size() == 1) return;
    if (const NodePtr root = group_->open_together(cluster.world))
      agree(cluster.world, [&] { parallel_.emplace(*root->at(group_->path()), context_, true); });
  }

 private:
  NodePtr group_;
  MatrixContext context_;
  SparseArrays plain_;
  std::optional<SparseArrays> parallel_;
  bool parallel_failed_ = false;
};

class CscMatrix final : public SortedMatrix {
 public:
  CscMatrix(const Node& group, const MatrixContext& context)
      : SortedMatrix(context), arrays_(group, context, false) {}

  std::string_view layout() const override { return "csc"; }
  Index n_entries() const override { return arrays_.n_entries(); }
  std::vector<float> sample_values() override { return arrays_.sample_values(); }
  Index bytes_read() const override { return arrays_.bytes_read(); }
  std::string_view method() const override { return arrays_.method(); }

 private:
  void scan(CellSorter& sorter, ThreadTeam* team) override {
    std::vector<Index> offsets(n_genes() + 1);
    arrays_.read_offsets({0, n_genes() + 1}, offsets);
    constexpr Index piece_entries = 1 << 19;
    const Range all{0, n_entries()};
    arrays_.expect(all);
    std::vector<std::int32_t> cells;
    std::vector<float> values;
    for (Index i = 0, gene = 0; i < all.pieces(piece_entries); ++i) {
      const Range piece = all.piece(i, piece_entries);
      cells.resize(piece.size());
      values.resize(piece.size());
      arrays_.read(piece, 0, offsets, cells, values, team);
      for (Index j = 0; j < piece.size(); ++j) {
        while (offsets[gene + 1] <= piece.begin + j) ++gene;
        sorter.add(cells[j], gene, values[j]);
      }
    }
  }

  SparseArrays arrays_;
};

class KeptGenes final : public CellMatrix {
 public:
  KeptGenes(std::unique_ptr<CellMatrix> all, std::vector<std::int32_t> places, Index n_kept)
      : all_(std::move(all)), n_kept_(n_kept), places_(std::move(places)) {}

  Index n_cells() const override { return all_->n_cells(); }
  Index n_genes() const override { return n_kept_; }
  std::string_view layout() const override { return all_->layout(); }
  Index n_entries() const override { return all_->n_entries(); }
  void read_offsets(Range cells, std::span<Index> out) override { all_->read_offsets(cells, out); }
  void share(const Cluster& cluster, ThreadTeam& team) override { all_->share(cluster, team); }
  void expect(Range cells) override { all_->expect(cells); }
  std::vector<float> sample_values() override { return all_->sample_values(); }
  Index bytes_read() const override { return all_->bytes_read(); }
  std::string_view method() const override { return all_->method(); }

  void read(Range cells, CsrRows& out, ThreadTeam& team) override {
    all_->read(cells, out, team);
    Index kept = 0;
    for (Index cell = 0, entry = 0; cell < cells.size(); ++cell) {
      for (; entry < out.offsets[cell + 1]; ++entry) {
        const std::int32_t place = places_[out.genes[entry]];
        out.genes[kept] = place;
        out.values[kept] = out.values[entry];
        kept += place >= 0 ? 1 : 0;
      }
      out.offsets[cell + 1] = kept;
    }
    out.genes.resize(kept);
    out.values.resize(kept);
  }

 private:
  std::unique_ptr<CellMatrix> all_;
  Index n_kept_;
  std::vector<std::int32_t> places_;  // by stored gene, or -1
};

}  // namespace

std::unique_ptr<CellMatrix> open_csr(const NodePtr& group, const MatrixContext& context) {
  group->will_open({"indptr", "indices", "data"}, {});
  return std::make_unique<CsrMatrix>(group, context);
}

std::unique_ptr<CellMatrix> open_csc(const NodePtr& group, const MatrixContext& context) {
  group->will_open({"indptr", "indices", "data"}, {});
  return std::make_unique<CscMatrix>(*group, context);
}

std::unique_ptr<CellMatrix> place_genes(std::unique_ptr<CellMatrix> all, std::vector<std::int32_t> places,
                                        Index n_genes) {
  if (n_genes == all->n_genes()) return all;
  return std::make_unique<KeptGenes>(std::move(all), std::move(places), n_genes);
}

}  // namespace syncyte
