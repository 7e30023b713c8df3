#include "latent_file.hpp"

#include <numeric>

#include "syncyte/core/progress_meter.hpp"
#include "syncyte/core/text.hpp"
#include "syncyte/io/h5ad_writer.hpp"
#include "syncyte/parallel/agreement.hpp"
#include "syncyte/store/record_sorter.hpp"

namespace syncyte {
namespace {

void lay_out(const Hdf5Node& root, const Dataset& dataset, Index n_latent, Reporter& reporter) {
  const Index n_cells = dataset.n_cells();
  const Hdf5Node obs = dataset.write_obs(root, reporter);
  if (const auto renamed = free_column_name(obs, "split")) {
    reporter.say(fmt::format("The input's obs column \"split\" is kept as {}.", in_quotes(*renamed)));
  }
  const auto roles = names_of(Role{});
  add_categorical<std::int8_t>(obs, "split", std::vector<std::string>(roles.begin(), roles.end()), n_cells);

  dataset.write_var(root, false);
  set_encoding(add_dictionary(root, "obsm").add_array<float>("X_scVI", {n_cells, n_latent}), "array",
               "0.2.0");
}

class RowWriter {
 public:
  RowWriter(const Hdf5Node& root, const Split& split)
      : latent_(root["obsm/X_scVI"]), roles_(root["obs/split/codes"]), split_(split) {}

  void write(Range cells, std::span<const float> latent) const {
    latent_.write(cells, latent);
    std::vector<std::int8_t> roles(cells.size());
    for (Index i = 0; i < cells.size(); ++i)
      roles[i] = static_cast<std::int8_t>(split_.role(cells.begin + i));
    roles_.write<std::int8_t>(cells, roles);
  }

 private:
  Hdf5Node latent_;
  Hdf5Node roles_;
  const Split& split_;
};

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
void write_in_place(const LatentJob& job, const Hdf5Node& root, const Communicator& ranks,
                    EmbeddingProgress& progress) {
  const RowWriter writer(root, job.data.split());
  const Range own = Range{0, job.dataset.n_cells()}.part(ranks.rank(), ranks.size());
  const Index block_cells = job.data.max_block_cells();
  const Index slab_cells =
      round_up(std::max<Index>(1, (Index{1} << 16) / job.encoder.n_latent()), block_cells);
  std::vector<Index> cells;
  std::vector<float> latent;
  for (Index i = 0; i < own.pieces(slab_cells); ++i) {
    const Range slab = own.piece(i, slab_cells);
    latent.clear();
    for (Index j = 0; j < slab.pieces(block_cells); ++j) {
      const Range block = slab.piece(j, block_cells);
      cells.resize(block.size());
      std::iota(cells.begin(), cells.end(), block.begin);
      const auto rows = job.encoder.encode(cells);
      latent.insert(latent.end(), rows.begin(), rows.end());
      progress.add(cells);
    }
    writer.write(slab, latent);
  }
}

// Otherwise a rank's cells lie all over the input, and the rows are sorted back into its order. The first
// `n_writers` ranks have the file open, and take the sorted runs in turn.
void write_sorted(const LatentJob& job, const std::optional<Hdf5Node>& root, int n_writers,
                  const Communicator& ranks, EmbeddingProgress& progress) {
  const Index n_cells = job.dataset.n_cells();
  const Index width = job.encoder.n_latent();
  const Index record_bytes = width * static_cast<Index>(sizeof(float)) + static_cast<Index>(sizeof(Record));
  const Index buffer_bytes =
      std::min<Index>(ranks.combine(job.data.plan().output_bytes, Combine::min) / 5, 2 << 20);
  std::unique_ptr<RecordSorter> sorter;
  agree(ranks, [&] {
    sorter = std::make_unique<RecordSorter>(job.scratch, n_cells, n_cells * record_bytes, buffer_bytes);
    job.data.for_each_own_block([&](CellList cells) {
      const auto rows = job.encoder.encode(cells);
      for (std::size_t i = 0; i < cells.size(); ++i)
        sorter->add({cells[i], bytes_of(rows.subspan(i * width, width))});
      progress.add(cells);
    });
  });

  std::vector<float> latent;
  for (Index bucket = 0; bucket < sorter->n_buckets(); ++bucket) {
    const auto writer = static_cast<int>(bucket % n_writers);
    const std::vector<Record> rows = sorter->collect(bucket, ranks, writer);
    agree(ranks, [&] {
      if (ranks.rank() != writer || !root) return;
      latent.resize(rows.size() * width);
      auto out = writable_bytes_of(std::span(latent)).begin();
      for (const Record& row : rows) out = std::ranges::copy(row.payload, out).out;
      RowWriter(*root, job.data.split()).write(sorter->keys_of(bucket), latent);
    });
  }
}

}  // namespace

void start_latent_file(const std::filesystem::path& path, const Dataset& dataset, Index n_latent,
                       const Communicator& ranks, Reporter& reporter) {
  on_first_rank(ranks, [&] {
    Hdf5Node root = create_h5ad(path);
    lay_out(root, dataset, n_latent, reporter);
    root.close();
  });
}

void fill_latent_file(const LatentJob& job, const Communicator& ranks, Reporter& reporter) {
  // Where the nodes do not share the folder, or MPI-IO fails on it, the first rank writes for all.
  std::optional<Hdf5Node> root;
  if (ranks.size() > 1 && ranks.all(std::filesystem::exists(job.path)))
    root = Hdf5Node::open_together(job.path, ranks, true);
  const int n_writers = root ? ranks.size() : 1;
  if (!root) on_first_rank(ranks, [&] { root = Hdf5Node::open_for_update(job.path); });

  EmbeddingProgress progress(job.dataset.n_cells(), ranks.size(), reporter);
  if (job.data.plan().placement == Placement::replicate && n_writers == ranks.size()) {
    agree(ranks, [&] { write_in_place(job, root.value(), ranks, progress); });
  } else {
    write_sorted(job, root, n_writers, ranks, progress);
  }
  // The one collective call inside an agreement: every rank with the file open reaches it.
  agree(ranks, [&] {
    if (root) root->close();
  });
}

}  // namespace syncyte
