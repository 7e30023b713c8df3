#include "training/run/latent_file.hpp"

#include <numeric>

#include "core/progress_meter.hpp"
#include "inference/label_outputs.hpp"
#include "io/write/h5ad_writer.hpp"
#include "network/description.hpp"
#include "store/record_sorter.hpp"

namespace syncyte {
namespace {

// Collective.
void write_rows(const LatentJob& job, const SharedOutput& out, Range cells, std::span<const float> latent) {
  out.write("obsm/" + latent_key(job.options), cells, latent);
  std::vector<std::int8_t> roles(cells.size());
  for (Index i = 0; i < cells.size(); ++i)
    roles[i] = static_cast<std::int8_t>(job.view.split().role(cells.begin + i));
  out.write<std::int8_t>("obs/split/codes", cells, roles);
}

// Shows one rank's progress as that of all.
class EmbeddingProgress {
 public:
  EmbeddingProgress(Index n_cells, int n_ranks, Reporter& reporter)
      : meter_("Embedding", n_cells, reporter), n_cells_(n_cells), n_ranks_(n_ranks) {}

  void add(CellList cells) {
    done_ = std::min(n_cells_, done_ + std::ssize(cells) * n_ranks_);
    meter_.show(done_, n_cells_);
  }

 private:
  ProgressMeter meter_;
  Index n_cells_;
  Index n_ranks_;
  Index done_ = 0;
};

// When every node has every cell, a rank takes one run of them.
void write_in_place(const LatentJob& job, const SharedOutput& out, const Communicator& ranks,
                    EmbeddingProgress& progress) {
  const Range all{0, job.view.split().n_cells()};
  const Range own = all.part(ranks.rank(), ranks.size());
  const Index block_cells =
      job.view.max_block_cells() * ranks.combine(job.encoder.blocks_at_once(), Combine::min);
  const Index slab_cells =
      round_up(std::max<Index>(1, (Index{1} << 16) / job.encoder.n_latent()), block_cells);
  std::vector<Index> cells;
  std::vector<float> latent;
  for (Index i = 0; i < all.part(0, ranks.size()).pieces(slab_cells); ++i) {
    const Range slab = own.piece(i, slab_cells);
    latent.clear();
    agree(ranks, [&] {
      for (Index j = 0; j < slab.pieces(block_cells); ++j) {
        const Range block = slab.piece(j, block_cells);
        cells.resize(block.size());
        std::iota(cells.begin(), cells.end(), block.begin);
        const auto rows = job.encoder.encode(cells);
        latent.insert(latent.end(), rows.begin(), rows.end());
        progress.add(cells);
      }
    });
    write_rows(job, out, slab, latent);
  }
}

// Otherwise a rank's cells lie all over the input, and the rows are sorted back into its order. The ranks
// take the sorted runs in turn.
void write_sorted(const LatentJob& job, const SharedOutput& out, const Communicator& ranks,
                  EmbeddingProgress& progress) {
  const Index n_cells = job.view.split().n_cells();
  const Index width = job.encoder.n_latent();
  const Index record_bytes = width * static_cast<Index>(sizeof(float)) + static_cast<Index>(sizeof(Record));
  const Index buffer_bytes =
      std::min<Index>(ranks.combine(job.view.atlas().plan().output_bytes, Combine::min) / 5, 2 << 20);
  std::unique_ptr<RecordSorter> sorter;
  agree(ranks, [&] {
    sorter = std::make_unique<RecordSorter>(job.scratch, n_cells, n_cells * record_bytes, buffer_bytes);
    job.view.for_each_own_block([&](CellList cells) {
      const auto rows = job.encoder.encode(cells);
      for (std::size_t i = 0; i < cells.size(); ++i)
        sorter->add({cells[i], bytes_of(rows.subspan(i * width, width))});
      progress.add(cells);
    });
  });

  std::vector<float> latent;
  for (Index bucket = 0; bucket < sorter->n_buckets(); ++bucket) {
    const auto writer = static_cast<int>(bucket % ranks.size());
    const std::vector<Record> rows = sorter->collect(bucket, ranks, writer);
    latent.resize(rows.size() * width);
    auto next = writable_bytes_of(std::span(latent)).begin();
    for (const Record& row : rows) next = std::ranges::copy(row.payload, next).out;
    write_rows(job, out, ranks.rank() == writer ? sorter->keys_of(bucket) : Range(), latent);
  }
}

}  // namespace

void lay_out_latent_file(const Hdf5Node& root, const Dataset& dataset, const ModelOptions& options,
                         Reporter& reporter) {
  const Index n_cells = dataset.n_cells();
  dataset.write_obs(root, reporter);
  const auto roles = names_of(Role{});
  add_label_column(root, "split", std::vector<Category>(roles.begin(), roles.end()), n_cells, reporter);
  dataset.write_var(root, false);
  add_dense(add_dictionary(root, "obsm"), latent_key(options), n_cells, options.n_latent);
}

void add_gene_arrays(const std::filesystem::path& path, const Model& model) {
  const auto make = description_of(model.options).gene_arrays;
  if (make == nullptr) return;
  Hdf5Node root = Hdf5Node::open_for_update(path);
  {
    const Hdf5Node varm = add_dictionary(root, "varm");
    for (const Tensor& array : make(model.options, model.tensors))
      set_encoding(varm.add_array<float>(array.name, array.shape, array.values), "array", "0.2.0");
  }
  root.close();
}

void fill_latent_file(const LatentJob& job, const Communicator& ranks, Reporter& reporter) {
  SharedOutput out(job.path, ranks);
  EmbeddingProgress progress(job.view.split().n_cells(), ranks.size(), reporter);
  (job.view.atlas().plan().placement == Placement::replicate ? write_in_place : write_sorted)(job, out, ranks,
                                                                                              progress);
  out.close();
}

}  // namespace syncyte
