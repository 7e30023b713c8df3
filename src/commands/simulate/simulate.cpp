#include <limits>
#include <numeric>

#include "commands/simulate/simulated_atlas.hpp"
#include "core/progress_meter.hpp"
#include "core/text.hpp"
#include "io/bytes/files.hpp"
#include "io/containers/hdf5/long_array.hpp"
#include "io/write/h5ad_writer.hpp"
#include "job/output_file.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

// Padded with zeros, so that the names sort in the order of their numbers.
std::vector<std::string> numbered(std::string_view prefix, Range numbers, Index total) {
  const std::size_t digits = std::to_string(total - 1).size();
  std::vector<std::string> names;
  for (Index i = numbers.begin; i < numbers.end; ++i)
    names.push_back(fmt::format("{}_{:0{}}", prefix, i, digits));
  return names;
}

Hdf5Node add_labels(const Hdf5Node& obs, const std::string& name, std::string_view prefix, Index n_categories,
                    Index n_cells) {
  return add_categorical<std::int32_t>(obs, name, numbered(prefix, {0, n_categories}, n_categories), n_cells);
}

class AtlasWriter {
 public:
  AtlasWriter(const Hdf5Node& root, const SimulateRequest& request, Index n_libraries)
      : n_cells_(request.atlas.cells),
        matrix_(root.add_group("X")),
        genes_(matrix_, "indices", request.gzip),
        counts_(matrix_, "data", request.gzip),
        obs_(add_table(root, "obs", n_cells_)),
        batches_(add_labels(obs_, "batch", "batch", request.atlas.batches, n_cells_)),
        libraries_(add_labels(obs_, "library", "library", n_libraries, n_cells_)),
        types_(add_labels(obs_, "cell_type", "type", request.atlas.cell_types, n_cells_)),
        totals_(add_numbers<std::int32_t>(obs_, "total_counts", n_cells_)) {
    const Index n_genes = request.atlas.genes;
    set_encoding(matrix_, "csr_matrix", "0.1.0");
    matrix_.set_numbers("shape", std::array{n_cells_, n_genes});
    table_index(add_table(root, "var", n_genes)).write_texts(0, numbered("gene", {0, n_genes}, n_genes));
  }

  void add(Range rows, std::span<const SimulatedAtlas::Cell> cells, std::int32_t batch, std::int32_t library,
           ThreadTeam& team) {
    std::vector<std::int32_t> genes;
    std::vector<std::int32_t> counts;
    std::vector<std::int32_t> types;
    std::vector<std::int32_t> totals;
    for (const auto& cell : cells) {
      genes.insert(genes.end(), cell.genes.begin(), cell.genes.end());
      counts.insert(counts.end(), cell.counts.begin(), cell.counts.end());
      unwritten_offsets_.push_back(nonzeros_ += std::ssize(cell.genes));
      types.push_back(cell.type);
      totals.push_back(std::reduce(cell.counts.begin(), cell.counts.end()));
    }
    genes_.append(genes, team);
    counts_.append(counts, team);
    if (nonzeros_ > std::numeric_limits<std::int32_t>::max()) write_offsets<Index>(rows.end);
    table_index(obs_).write_texts(rows.begin, numbered("cell", rows, n_cells_));
    batches_.write<std::int32_t>(rows, std::vector(cells.size(), batch));
    libraries_.write<std::int32_t>(rows, std::vector(cells.size(), library));
    types_.write<std::int32_t>(rows, types);
    totals_.write<std::int32_t>(rows, totals);
  }

  // Returns the number of nonzeros.
  Index finish(ThreadTeam& team) {
    genes_.finish(team);
    counts_.finish(team);
    if (!offsets_) write_offsets<std::int32_t>(n_cells_);
    return nonzeros_;
  }

 private:
  // SciPy wants offsets of the indices' own type whenever they fit it, so they wait until that is known.
  template <class Offset>
  void write_offsets(Index n_rows) {
    if (!offsets_) offsets_ = matrix_.add_array<Offset>("indptr", {n_cells_ + 1});
    offsets_.value().write<Index>({n_rows + 1 - std::ssize(unwritten_offsets_), n_rows + 1},
                                  unwritten_offsets_);
    unwritten_offsets_.clear();
  }

  Index n_cells_;
  Index nonzeros_ = 0;
  Hdf5Node matrix_;
  std::optional<Hdf5Node> offsets_;
  std::vector<Index> unwritten_offsets_{0};
  LongArrayWriter genes_;
  LongArrayWriter counts_;
  Hdf5Node obs_;
  Hdf5Node batches_;
  Hdf5Node libraries_;
  Hdf5Node types_;
  Hdf5Node totals_;
};

Index write_atlas(const Hdf5Node& root, const SimulatedAtlas& atlas, const SimulateRequest& request,
                  ThreadTeam& team, Reporter& reporter) {
  const ProgressMeter meter("Simulating", request.atlas.cells, reporter);
  AtlasWriter writer(root, request, atlas.n_libraries());
  const Index slab_cells = std::clamp<Index>((8 << 20) / request.atlas.genes, 16, 4096);
  std::vector<SimulatedAtlas::Cell> cells(slab_cells);
  std::vector tallies(team.size(), std::vector<std::int32_t>(request.atlas.genes));
  for (std::int32_t number = 0; number < atlas.n_libraries(); ++number) {
    const SimulatedAtlas::Library library = atlas.library(number);
    for (Index i = 0; i < library.cells.pieces(slab_cells); ++i) {
      const Range slab = library.cells.piece(i, slab_cells);
      team.run([&](int thread) {
        const Range own = slab.part(thread, team.size());
        for (Index cell = own.begin; cell < own.end; ++cell)
          atlas.draw(library, cell, tallies[thread], cells[cell - slab.begin]);
      });
      writer.add(slab, slice(cells, {0, slab.size()}), library.batch, number, team);
      meter.show(slab.end, request.atlas.cells);
    }
  }
  return writer.finish(team);
}

}  // namespace

void simulate(const SimulateRequest& request, const Cluster& cluster, Reporter& reporter) {
  ThreadTeam team(choose_threads(request.running, cluster));
  OutputFile out(request.out, OutputKind::h5ad, request.running.overwrite, cluster.world, reporter);
  Index nonzeros = 0;
  on_first_rank(cluster.world, [&] {
    require_distinct(request.running.config, request.out);
    const SimulatedAtlas atlas(request.atlas);
    const double nonzeros_expected = static_cast<double>(request.atlas.cells) * atlas.nonzeros_per_cell();
    require_room(out.folder(), static_cast<Index>(nonzeros_expected * (request.gzip ? 2.5 : 8)), "--out");
    Hdf5Node root = create_h5ad(out.pending());
    nonzeros = write_atlas(root, atlas, request, team, reporter);
    root.close();
  });
  out.commit(cluster.world);
  reporter.say(fmt::format("Wrote {} x {} ({}) to {}.", counted(request.atlas.cells, "simulated cell"),
                           counted(request.atlas.genes, "gene"), counted(nonzeros, "nonzero"),
                           printable(request.out)));
}

}  // namespace syncyte
