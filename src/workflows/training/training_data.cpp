#include "training_data.hpp"

#include <malloc.h>

#include <cmath>

#include "gpu/self_check.hpp"
#include "syncyte/core/machine.hpp"
#include "syncyte/core/text.hpp"
#include "syncyte/parallel/agreement.hpp"
#include "syncyte/store/packing.hpp"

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

}  // namespace

TrainingData::TrainingData(const Source& source, const Cluster& cluster, ThreadTeam& team, Reporter& reporter)
    : cluster_(cluster), training_marks_(source.dataset.training_marks()) {
  const TrainingOptions& options = source.request.training;
  split_options_ = {options.train_size, options.batch_size,
                    options.blocks_per_step.value_or(cluster.world.size())};
  sampler_options_ = {options.batch_size, options.seed, 0, cluster.world.rank(), cluster.world.size()};

  std::unique_ptr<CountReader> counts = source.dataset.open_counts(team);
  Footprint footprint(source.request, source.layout, source.engine, team.size(), counts->survey(),
                      counts->n_cells(), source.columns.bytes());
  if (source.is_on_gpu) footprint.weight_copies += copies_in_check;
  plan_ = plan_memory(source.request, footprint, split_options_.blocks_per_step, cluster);
  if (plan_.placement == Placement::stream) {
    sampler_options_.run_cells = footprint.run_cells;
    const auto packed = source.dataset.streamable();
    start_streaming(packed ? packed : pack_for_streaming(source, *counts, team, reporter));
  } else {
    load_resident(*counts, team, reporter);
  }
  read_method_ = counts->method();
  bytes_read_ = counts->bytes_read();
  counts.reset();
  malloc_trim(0);  // the reading buffers go back to the system
}

void TrainingData::make_split(const Permutation& shuffle, std::span<const Index> empty_slots) {
  std::span<const Index> unused = empty_slots;
  if (!training_marks_.empty()) {
    const CellMarks is_unused(cluster_, shuffle.size(), "marks on the cells");
    const Range own = Range{0, shuffle.size()}.part(cluster_.node.rank(), cluster_.node.size());
    for (Index slot = own.begin; slot < own.end; ++slot)
      is_unused[slot] =
          training_marks_[shuffle(slot)] == 0 || std::ranges::binary_search(empty_slots, slot) ? 1 : 0;
    is_unused.publish();
    unused_slots_ = list_marked(is_unused, cluster_, "the list of unused cells");
    unused = unused_slots_.values();
  }
  agree(cluster_.world, [&] { split_ = std::make_unique<Split>(shuffle, unused, split_options_); });
}

// Each node's slots under the present split, widened by `margin` and merged.
std::vector<Holding> TrainingData::holdings(Index margin) const {
  std::vector<Holding> all;
  for (int node = 0; node < cluster_.n_nodes(); ++node) {
    std::vector<Range> runs;
    for (const int rank : cluster_.ranks_of_node[node]) {
      for (const Range slots : split_->slots_of_rank(rank, cluster_.world.size())) {
        if (!slots.empty())
          runs.push_back(
              {std::max<Index>(0, slots.begin - margin), std::min(split_->n_cells(), slots.end + margin)});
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

// Which cells a shard needs depends on which are empty, and that is known only after reading. But empty cells
// fall evenly through the shuffle, so they move a shard's ends by only about the square root of their number.
// A margin covers that for all but raw droplet matrices, which are read a second time.
void TrainingData::load_resident(CountReader& counts, ThreadTeam& team, Reporter& reporter) {
  // A rank's share of a round also comes in from every other node.
  const Index bytes_per_nonzero =
      slab_bytes_per_nonzero + Index{4} * (cluster_.world.size() / cluster_.node.size() - 1);
  ResidentPlan plan{.shuffle = cell_shuffle(counts.n_cells(), sampler_options_.seed),
                    .slab_nonzeros = std::min<Index>(plan_.reading_bytes, 48 << 20) / bytes_per_nonzero,
                    .max_node_bytes = plan_.max_row_bytes};
  make_split(plan.shuffle, {});
  const bool in_shards = plan_.placement == Placement::shard && cluster_.n_nodes() > 1;
  if (in_shards) plan.holdings = holdings(4 + std::llround(std::sqrt(counts.n_cells()) / 6));
  while (true) {
    rows_ = load_resident_rows(counts, plan, cluster_, team, reporter);
    make_split(plan.shuffle, rows_->empty_slots());
    if (!in_shards || covers(plan.holdings, holdings(0))) return;
    reporter.say("Reading again, now that the empty cells are known and the shards can be cut exactly.");
    plan.holdings = holdings(0);
    rows_.reset();
  }
}

std::shared_ptr<const PackedFile> TrainingData::pack_for_streaming(const Source& source, CountReader& counts,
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
               {temporary, source.scratch, sampler_options_.seed, plan_.reading_bytes}, cluster_.world, team,
               reporter);
  auto file = std::make_shared<const PackedFile>(temporary, cluster_);
  // An open file outlives its name, though over NFS only on the node that removed it.
  if (cluster_.n_nodes() == 1) temporary_pack_.reset();
  return file;
}

// The file's own shuffle decides the split, because only then is a stratum one run of pages.
void TrainingData::start_streaming(const std::shared_ptr<const PackedFile>& file) {
  const PackedDescription& description = file->description();
  make_split(cell_shuffle(description.n_cells, description.seed), file->empty_slots());
  const Index own_strata = split_->strata_of_rank(cluster_.world.rank(), cluster_.world.size()).size();
  const double share_with_counts =
      static_cast<double>(split_->training().end) / static_cast<double>(description.n_cells);
  rows_ = stream_rows(
      file,
      pages_to_cache(sampler_options_.run_cells, own_strata, description.cells_per_page, share_with_counts),
      max_block_cells(), cluster_.node.size());
}

void TrainingData::for_each_own_block(const std::function<void(CellList)>& visit) const {
  const Communicator& world = cluster_.world;
  auto runs = split_->slots_of_rank(world.rank(), world.size());
  if (plan_.placement != Placement::shard)
    runs = {Range{0, split_->n_cells()}.part(world.rank(), world.size()), Range{}};
  split_->for_each_block(runs, max_block_cells(), visit);
}

// As in scvi-tools, an empty cell counts as ln(library) = 0, and a batch with no cells gets a standard
// normal.
LibraryPrior measure_library_prior(const TrainingData& data, bool holds_cells_out, CellSource& cells,
                                   const ParameterLayout& layout, const Communicator& ranks,
                                   ThreadTeam& team) {
  if (!layout.l_encoder) return {};
  const Index n_batches = layout.data.n_categories[batch_column];
  std::vector<double> moments(3 * n_batches);  // by batch: cells, sum, sum of squares
  agree(ranks, [&] {
    Block block(layout.data, data.max_block_cells(), cells.max_nonzeros_per_cell());
    data.for_each_own_block([&](CellList own) {
      block.read(cells, own, team);
      for (Index i = 0; i < block.size(); ++i) {
        if (holds_cells_out && data.split().role(own[i]) == Role::unused) continue;
        const double log_library = block.scale[i] > 0 ? std::log(block.scale[i]) : 0;
        const Index batch = block.codes[i * layout.data.n_code_columns() + batch_column];
        for (int power = 0; power < 3; ++power) moments[3 * batch + power] += std::pow(log_library, power);
      }
    });
  });
  ranks.combine_each(std::span(moments), Combine::sum);

  LibraryPrior prior;
  for (Index batch = 0; batch < n_batches; ++batch) {
    const double n = moments[3 * batch];
    const double mean = n > 0 ? moments[3 * batch + 1] / n : 0;
    const double variance = n > 0 ? moments[3 * batch + 2] / n - mean * mean : 0;
    prior.log_means.push_back(static_cast<float>(mean));
    // A batch of one cell has no variance, which would make the KL divergence infinite.
    prior.log_variances.push_back(variance > 1e-9 ? static_cast<float>(variance) : 1);
  }
  return prior;
}

}  // namespace syncyte
