#include "dataset/dataset.hpp"

#include <numeric>

#include "atlas/counts/coded_counts.hpp"
#include "atlas/counts/held_counts.hpp"
#include "atlas/labels/gene_list.hpp"
#include "core/text.hpp"
#include "dataset/cell_choice.hpp"
#include "parallel/agreement.hpp"
#include "statistics/normalization.hpp"
#include "store/packed_counts.hpp"

namespace syncyte {
namespace {

// Before any input is opened.
const DataOptions* checked(const DataOptions& options, const Communicator& ranks) {
  agree(ranks, [&] { check_data_options(options); });
  return &options;
}

}  // namespace

void check_data_options(const DataOptions& options) {
  require_between("--min-genes", options.min_genes.value_or(0), 0, max_genes);
  require_between("--min-counts", options.min_counts.value_or(0), 0, 1e15);
  require_between("--max-genes", options.max_genes.value_or(max_genes), options.min_genes.value_or(0),
                  max_genes);
  require_between("--max-counts", options.max_counts.value_or(1e15), options.min_counts.value_or(0), 1e15);
  require_between("--min-cells", options.min_cells.value_or(0), 0, std::numeric_limits<Index>::max());
  require_between("--sample", options.sample.value_or(1), 1, std::numeric_limits<Index>::max());
  require_between("--seed", options.sample_seed, 0, std::numeric_limits<Index>::max());
  if (!options.stratify.empty() && !options.sample)
    refuse("--stratify is given without --sample. Give the number of cells to keep.");
  require_between("--n-top-genes", options.n_top_genes.value_or(1), 1, max_genes);
  require_between("--span", options.span, 0.01, 1);
  if (!options.hvg_batch_key.empty() && !options.n_top_genes)
    refuse("--hvg-batch-key is given without --n-top-genes. Give the number of genes to choose.");
  const ProteinPlace& place = options.proteins;
  if (place != ProteinPlace() && !options.takes_proteins)
    refuse(
        "Only totalVI takes proteins. Leave out the options that start with --protein, or train with "
        "--model totalvi.");
  if (!place.names_key.empty() && place.obsm_key.empty())
    refuse(
        "--protein-names-uns-key names the columns of an array in obsm. Give --protein-expression-obsm-key "
        "too.");
  if (!place.layer.empty() && place.modality.empty())
    refuse("--protein-layer names a layer of a modality. Give --protein-modality too.");
  if (options.chooses_genes() && !options.model_genes.empty())
    refuse("The model fixes the genes. Leave out --n-top-genes, --gene-mask and the lists of genes.");
}

Dataset::Dataset(const std::vector<std::string>& inputs, const DataOptions& options, const Context& context)
    : Dataset(inputs, options, context, nullptr) {}

Dataset::Dataset(const std::vector<std::string>& inputs, const DataOptions& options, const Context& context,
                 const HeldPart* part)
    : cluster_(context.cluster),
      scratch_(context.scratch),
      only_describes_(options.only_describes),
      inputs_(inputs, *checked(options, context.cluster.world), context),
      obs_(inputs_, options, context),
      batch_key_(options.batch_key) {
  const Communicator& world = cluster_.world;
  // What can be refused without reading the counts is refused first.
  if (!options.ignores_counts && part == nullptr) report_overlap(inputs_, options, context);
  const GeneChooser chooser(inputs_, options, context);
  agree(world, [&] {
    if (options.model_genes.empty()) require_columns(obs_, options);
  });
  check_labels(options, context);
  if (part != nullptr) {
    take_cells_of(*part);
    if (options.takes_proteins) proteins_.emplace(obs_, options, context);
  } else {
    CellChooser cell_chooser(obs_, options, context);
    if (options.takes_proteins) proteins_.emplace(obs_, options, context);
    if (!options.allow_non_counts && !only_describes_) require_raw_counts(inputs_, obs_.selection(), context);
    cell_chooser.choose_by_counts();
  }
  if (!options.train_cells.empty())
    training_marks_ = mark_cells(obs_, options.train_cells, "--train-cells", context);
  genes_ =
      part != nullptr && !part->chooses_genes ? part->whole.genes() : chooser.choose(obs_, training_marks());
  if (columns_of_key(obs_, batch_key_).size() > 1 && has_key(obs_, batch_key_))
    joined_batches_.emplace(obs_, batch_key_, "--batch-key", world);
  obs_.close();
}

void Dataset::take_cells_of(const HeldPart& part) {
  const Inputs& before = part.whole.inputs();
  agree(cluster_.world, [&] {
    const auto mark_of = [](const Input& input) {
      return std::tuple(input.work, input.rows, input.cells_digest);
    };
    if (!std::ranges::equal(inputs_.list(), before.list(), {}, mark_of, mark_of))
      refuse_changed(before.name());
  });
  inputs_.read_from(part.counts);
  const CellSelection& held = part.counts.cells;
  if (held.is_all() && part.codes.empty()) return;
  const CellMarks marks(cluster_, n_cells(), "marks on the cells");
  const Range own = Range{0, n_cells()}.part(cluster_.node.rank(), cluster_.node.size());
  for (Index cell = own.begin; cell < own.end; ++cell) {
    const Index row = obs_.selection().row(cell);
    const Range found = held.cells_in({row, row + 1});
    marks[cell] = !found.empty() && (part.codes.empty() || part.codes[found.begin] == part.code) ? 1 : 0;
  }
  marks.publish();
  obs_.keep(marks, cluster_);
}

// Warns of labels that would make one group of two, or two of one.
void Dataset::check_labels(const DataOptions& options, const Context& context) {
  std::set<std::string> columns;
  for (const std::string& key : label_keys(options)) {
    for (const std::string& column : columns_of_key(obs_, key)) columns.insert(column);
  }
  for (const std::string& column : columns) {
    if (!obs_.can_read(column) || obs_.type(column, "").values != ValueType::text) continue;
    const ColumnType& type = obs_.type(column, "");
    const auto read = [&](Range cells) { return obs_.read(column, cells); };
    const auto labels =
        type.categorical ? type.categories : gather_distinct(cluster_.world, {0, n_cells()}, read);
    if (labels) warn_of_lookalikes(*labels, column, context.reporter);
  }

  has_key_on_source_ = columns.contains(obs_.source_column());
  if (!has_key_on_source_) return;
  std::vector<std::string> strangers;
  for (const Input& input : inputs_.list()) {
    const auto known = options.known.sources.find(input.label);
    if (known != options.known.sources.end() && known->second != input.cells_digest)
      strangers.push_back(fmt::format("{} as {}", input.name, in_quotes(input.label)));
  }
  if (strangers.empty()) return;
  context.reporter.warn(
      fmt::format("{} the name of a sample that the model knows, but other cells, and will be corrected as "
                  "that sample: {}. "
                  "If it is another, give its file another name.",
                  counted(std::ssize(strangers), "input has", "inputs have"), list_some(strangers)));
}

void Dataset::register_in(Registry& registry) const {
  registry.layer.clear();
  registry.use_raw = std::ranges::any_of(inputs_.list(), [](const Input& input) { return input.matrix.raw; });
  // An input that lacks the layer uses X, and may be the first.
  for (const Input& input : inputs_.list()) {
    if (registry.layer.empty()) registry.layer = input.matrix.layer;
    if (has_key_on_source_) registry.sources.try_emplace(input.label, input.cells_digest);
  }
  registry.use_raw = registry.use_raw && registry.layer.empty();
  registry.n_cells = n_cells();
  if (!proteins_) return;
  registry.proteins.names = proteins_->panels().names();
  registry.proteins.place = proteins_->place();
}

DataIdentity Dataset::identify(const CountTotals& totals, ThreadTeam& team, Reporter& reporter) const {
  if (totals.digest != 0) return identify(totals.digest);
  std::uint64_t own = 0;
  RowReader(rows(), cluster_, team)
      .read_all(cached_slab_work(team), "Reading", reporter,
                [&](const RowSlab& slab) { own += slab.digest(); });
  return identify(sum_digests(own, cluster_.world));
}

std::unique_ptr<CountReader> Dataset::open_counts(ThreadTeam& team) const {
  if (const auto packed = streamable()) {
    inputs_.tally() = {};
    if (cluster_.world.is_first()) inputs_.tally().n_empty = std::ssize(packed->empty_slots());
    return std::make_unique<PackedCounts>(*packed);
  }
  return std::make_unique<CodedCounts>(rows(), cluster_, team);
}

std::shared_ptr<const PackedFile> Dataset::streamable() const {
  const bool is_whole = inputs_.size() == 1 && inputs_[0].is_packed && n_cells() == inputs_.n_rows() &&
                        genes_.names.size() == genes_.places.size() && genes_.places[0] == 0 &&
                        std::ranges::is_sorted(genes_.places);
  return is_whole ? inputs_.packed(0) : nullptr;
}

}  // namespace syncyte
