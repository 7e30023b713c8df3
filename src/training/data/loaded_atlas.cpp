#include "training/data/loaded_atlas.hpp"

#include <malloc.h>

#include <cmath>

#include "atlas/counts/held_counts.hpp"
#include "core/machine.hpp"
#include "core/text.hpp"
#include "dataset/packing.hpp"
#include "parallel/agreement.hpp"
#include "store/chosen_rows.hpp"

namespace syncyte {
namespace {

bool covers(std::span<const Holding> held, std::span<const Holding> needed) {
  return std::ranges::all_of(needed, [&](const Holding& need) {
    return std::ranges::any_of(held, [&](const Holding& have) {
      return have.node == need.node && have.slots.begin <= need.slots.begin &&
             need.slots.end <= have.slots.end;
    });
  });
}

// Each node's slots under a split, widened by `margin` and merged.
std::vector<Holding> holdings(const Split& split, const Cluster& cluster, Index margin) {
  std::vector<Holding> all;
  for (int node = 0; node < cluster.n_nodes(); ++node) {
    std::vector<Range> runs;
    for (const int rank : cluster.ranks_of_node[node]) {
      for (const Range slots : split.slots_of_rank(rank, cluster.world.size())) {
        if (!slots.empty())
          runs.push_back(
              {std::max<Index>(0, slots.begin - margin), std::min(split.n_cells(), slots.end + margin)});
      }
    }
    std::ranges::sort(runs, {}, &Range::begin);
    for (const Range run : runs) {
      if (!all.empty() && all.back().node == node && run.begin <= all.back().slots.end) {
        all.back().slots.end = std::max(all.back().slots.end, run.end);
      } else {
        all.push_back({run, node});
      }
    }
  }
  return all;
}

}  // namespace

LoadedAtlas::LoadedAtlas(const Source& source, const Cluster& cluster, ThreadTeam& team, Reporter& reporter)
    : cluster_(cluster),
      n_genes_(std::ssize(source.dataset.gene_names())),
      shuffle_(cell_shuffle(source.dataset.n_cells(), source.request.training.seed)) {
  const HeldCounts* const held = source.dataset.inputs().held();
  std::unique_ptr<CountReader> counts =
      held == nullptr ? source.dataset.open_counts(team) : choose_held(source, *held);
  // With only some genes, a row would have to be coded anew at each step, so those are copied.
  const bool borrows = held != nullptr && held->n_genes == n_genes_;
  Footprint footprint(source.request, source.network, source.engine, team.size(), counts->survey(),
                      counts->n_cells(), source.column_bytes);
  if (borrows) footprint.coded_bytes = 0;
  if (source.is_on_gpu) footprint.weight_copies += copies_in_check;
  plan_ = plan_memory(source.request, footprint,
                      source.request.training.blocks_per_step.value_or(cluster.world.size()), cluster);
  if (borrows) {
    rows_ = std::move(of_held_);
  } else if (plan_.placement == Placement::stream) {
    run_cells_ = footprint.run_cells;
    const auto packed = source.dataset.streamable();
    start_streaming(source, packed ? packed : pack_for_streaming(source, *counts, team, reporter));
  } else {
    load_resident(source, *counts, team, reporter);
  }
  read_method_ = counts->method();
  bytes_read_ = counts->bytes_read();
  counts.reset();
  of_held_.reset();
  malloc_trim(0);  // the reading buffers go back to the system
}

std::unique_ptr<CountReader> LoadedAtlas::choose_held(const Source& source, const HeldCounts& held) {
  const Dataset& dataset = source.dataset;
  if (dataset.n_cells() < held.cells.size()) {
    held_cells_ = SharedArray<Index>(cluster_, dataset.n_cells(), "the list of chosen cells");
    const Range own = Range{0, dataset.n_cells()}.part(cluster_.node.rank(), cluster_.node.size());
    for (Index cell = own.begin; cell < own.end; ++cell)
      held_cells_[cell] = held.cell_of_row(dataset.obs().selection().row(cell));
    held_cells_.publish();
  }
  std::vector<std::int32_t> genes;
  for (std::size_t gene = 0; n_genes_ < held.n_genes && gene < held.places.size(); ++gene) {
    if (dataset.genes().places[gene] >= 0) genes.push_back(held.places[gene]);
  }
  of_held_ = choose_rows(held.rows, held.n_genes, {held_cells_.values(), genes}, shuffle_,
                         std::min(source.request.training.batch_size, dataset.n_cells()), cluster_);
  return read_rows(*of_held_, dataset.n_cells());
}

CellSplit LoadedAtlas::split_for(const Source& source, std::span<const Index> empty_slots) const {
  return {shuffle_, empty_slots, source.dataset.training_marks(), source.request.training, cluster_};
}

// Which cells a shard needs depends on which are empty, and that is known only after reading. But empty cells
// fall evenly through the shuffle, so they move a shard's ends by only about the square root of their number.
// A margin covers that for all but raw droplet matrices, which are read a second time.
void LoadedAtlas::load_resident(const Source& source, CountReader& counts, ThreadTeam& team,
                                Reporter& reporter) {
  // A rank's share of a round also comes in from every other node.
  const Index bytes_per_nonzero =
      slab_bytes_per_nonzero + Index{4} * (cluster_.world.size() / cluster_.node.size() - 1);
  ResidentPlan plan{.shuffle = shuffle_,
                    .slab_nonzeros = std::min<Index>(plan_.reading_bytes, 48 << 20) / bytes_per_nonzero,
                    .max_node_bytes = plan_.max_row_bytes};
  const bool in_shards = plan_.placement == Placement::shard && cluster_.n_nodes() > 1;
  {
    // This also refuses too few cells, before they are read.
    const CellSplit expected = split_for(source, {});
    if (in_shards)
      plan.holdings = holdings(*expected, cluster_, 4 + std::llround(std::sqrt(counts.n_cells()) / 6));
  }
  rows_ = load_resident_rows(counts, plan, cluster_, team, reporter);
  if (!in_shards) return;
  const std::vector<Holding> needed = holdings(*split_for(source, rows_->empty_slots()), cluster_, 0);
  if (covers(plan.holdings, needed)) return;
  reporter.say("Reading again, now that the empty cells are known and the shards can be cut exactly.");
  plan.holdings = needed;
  rows_.reset();
  rows_ = load_resident_rows(counts, plan, cluster_, team, reporter);
}

std::shared_ptr<const PackedFile> LoadedAtlas::pack_for_streaming(const Source& source, CountReader& counts,
                                                                  ThreadTeam& team, Reporter& reporter) {
  const std::filesystem::path path =
      cluster_.world.broadcast((source.scratch / unique_name("counts")).string());
  const std::filesystem::path temporary = PendingFile::temporary_name(path);
  reporter.say(fmt::format(
      "Streaming needs a packed file; writing a temporary one in {}. To do this once for many runs, use "
      "syncyte pack.",
      printable(source.scratch.string())));
  on_first_rank(cluster_.world, [&] {
    require_room(source.scratch, 2 * counts.survey().coded_bytes, "--scratch");
    temporary_pack_ = std::make_unique<PendingFile>(path);
    write_text_file(temporary, "");
  });
  agree(cluster_.world, [&] {
    if (std::filesystem::exists(temporary)) return;
    refuse(
        "Every node must read the temporary packed file, and {} does not see it in {}. Give --scratch a "
        "folder that all "
        "nodes share.",
        host_name(), printable(temporary.parent_path().string()));
  });
  write_packed(source.dataset, counts,
               {temporary, source.scratch, source.request.training.seed, plan_.reading_bytes}, cluster_.world,
               team, reporter);
  auto file = std::make_shared<const PackedFile>(temporary, cluster_);
  // An open file outlives its name, though over NFS only on the node that removed it.
  if (cluster_.n_nodes() == 1) temporary_pack_.reset();
  return file;
}

// The file's own shuffle decides the split, because only then is a stratum one run of pages.
void LoadedAtlas::start_streaming(const Source& source, const std::shared_ptr<const PackedFile>& file) {
  const PackedDescription& description = file->description();
  shuffle_ = cell_shuffle(description.n_cells, description.seed);
  const CellSplit split = split_for(source, file->empty_slots());
  const Index own_strata = split->strata_of_rank(cluster_.world.rank(), cluster_.world.size()).size();
  const double share_with_counts =
      static_cast<double>(split->training().end) / static_cast<double>(description.n_cells);
  rows_ =
      stream_rows(file, pages_to_cache(run_cells_, own_strata, description.cells_per_page, share_with_counts),
                  std::min(source.request.training.batch_size, description.n_cells), cluster_.node.size());
}

std::unique_ptr<Rows> hold_counts(const Dataset& dataset, const RunOptions& running, std::string_view cure,
                                  const DataContext& context) {
  constexpr Index reading_bytes = 16 << 20;
  const Cluster& cluster = context.cluster;
  std::unique_ptr<CountReader> counts = dataset.open_counts(context.team);
  const Index need = counts->survey().coded_bytes + 11 * counts->n_cells();
  const Index budget = memory_budget(running, cluster, 0);
  agree(cluster.world, [&] {
    if (need > budget)
      refuse("The counts need {} on {}, which has {} for them. {}", format_bytes(need), host_name(),
             format_bytes(budget), cure);
  });
  auto rows = load_resident_rows(*counts,
                                 {.shuffle = cell_shuffle(dataset.n_cells(), 0),
                                  .slab_nonzeros = reading_bytes / slab_bytes_per_nonzero,
                                  .max_node_bytes = budget},
                                 cluster, context.team, context.reporter);
  counts.reset();
  malloc_trim(0);
  return rows;
}

}  // namespace syncyte
