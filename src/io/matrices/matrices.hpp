#pragma once

#include "io/containers/node.hpp"
#include "io/matrices/cell_sorter.hpp"

// The kinds of CellMatrix, which the formats choose among.
namespace syncyte {

// How many values CellMatrix::sample_values looks for.
inline constexpr Index sampled_values = 20'000;

// What a format knows of a matrix before it looks at it.
struct MatrixContext {
  std::string file;   // for messages
  std::string label;  // the same
  Index n_cells;
  Index n_genes;
  std::shared_ptr<Scratch> scratch;
  std::string key;  // tells it from all others in the scratch file
};

// A group with the arrays indptr, indices and data.
std::unique_ptr<CellMatrix> open_csr(const NodePtr& group, const MatrixContext& context);
std::unique_ptr<CellMatrix> open_csc(const NodePtr& group, const MatrixContext& context);
// A group with only indptr, whose rows come through a socket.
std::unique_ptr<CellMatrix> open_served(const NodePtr& group, const MatrixContext& context);
std::unique_ptr<CellMatrix> open_dense(const NodePtr& array, bool genes_in_rows,
                                       const MatrixContext& context);
// Each stored gene goes to its place among `n_genes`, which several may share, or at -1 is left out.
// With as many genes as before, they must be in their own places.
std::unique_ptr<CellMatrix> place_genes(std::unique_ptr<CellMatrix> all, std::vector<std::int32_t> places,
                                        Index n_genes);

// A matrix that is read from a sorted copy.
class SortedMatrix : public CellMatrix {
 public:
  explicit SortedMatrix(MatrixContext context) : context_(std::move(context)) {}

  Index n_cells() const override { return context_.n_cells; }
  Index n_genes() const override { return context_.n_genes; }
  void read_offsets(Range cells, std::span<Index> out) override;
  void read(Range cells, CsrRows& out, ThreadTeam& team) override;
  void share(const Cluster& cluster, ThreadTeam& team) override;

 protected:
  const MatrixContext& context() const { return context_; }

 private:
  // Gives the sorter every entry. `team` may be null.
  virtual void scan(CellSorter& sorter, ThreadTeam* team) = 0;
  SortedCopy sort_into(const std::shared_ptr<ScratchFile>& file, ThreadTeam* team);
  const SortedCopy& copy(ThreadTeam* team);

  MatrixContext context_;
  std::shared_ptr<const SortedCopy> copy_;
};

}  // namespace syncyte
