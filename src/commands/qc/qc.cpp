#include "commands/qc/qc.hpp"

#include <fmt/ranges.h>

#include <cmath>

#include "commands/qc/sample_summary.hpp"
#include "inference/label_outputs.hpp"
#include "io/write/h5ad_writer.hpp"
#include "io/write/table_writer.hpp"
#include "job/output_file.hpp"
#include "job/watching.hpp"
#include "report/page_frame.hpp"
#include "training/run/record_parts.hpp"
#include "training/run/run_directory.hpp"

namespace syncyte {
namespace {

// As in scanpy's tutorials.
constexpr Index default_min_cells = 3;

void add_cell_metrics(const Hdf5Node& root, const CellQuality& quality, Index n_cells, Reporter& reporter) {
  const Range all{0, n_cells};
  constexpr Index cells_at_once = 4 * piece_rows;
  for (const CellQuality::Column& column : quality.columns()) {
    const ColumnWriter writer = add_own_column(root, column.name, {.values = column.type}, n_cells, reporter);
    for (Index i = 0; i < all.pieces(cells_at_once); ++i)
      writer.write(i * cells_at_once, CellQuality::read(column, all.piece(i, cells_at_once)));
  }
  const auto flaws = names_of(Flaw{});
  ColumnType type{.categorical = true};
  for (const char* const name : std::span(flaws).subspan(1)) type.categories.emplace_back(std::string(name));
  const ColumnWriter reasons = add_own_column(root, "outlier_reason", type, n_cells, reporter);
  std::vector<std::int32_t> codes;
  for (Index i = 0; i < all.pieces(cells_at_once); ++i) {
    const Range cells = all.piece(i, cells_at_once);
    codes.clear();
    for (Index cell = cells.begin; cell < cells.end; ++cell)
      codes.push_back(static_cast<std::int32_t>(quality.flaw(cell)) - 1);
    reasons.write_codes(cells.begin, codes);
  }
}

void add_gene_metrics(const Hdf5Node& var, const GeneSets& sets, const GeneTotals& totals, Index n_cells,
                      Index min_cells) {
  const Index n_genes = std::ssize(totals.counts);
  const auto add = [&](const std::string& name, ValueType type, const auto& value_of) {
    ColumnValues values;
    for (Index gene = 0; gene < n_genes; ++gene) values.emplace_back(value_of(gene));
    make_room_for(var, name);
    ColumnWriter(var, name, {.values = type}, n_genes).write(0, values);
  };
  for (std::uint32_t set = 0; set < sets.names().size(); ++set)
    add(sets.names()[set], ValueType::boolean,
        [&](Index gene) { return (sets.of_joined()[gene] >> set & 1U) != 0; });
  const auto n = static_cast<double>(n_cells);
  add("n_cells_by_counts", ValueType::int64, [&](Index gene) { return totals.n_cells[gene]; });
  add("mean_counts", ValueType::float64, [&](Index gene) { return totals.counts[gene] / n; });
  add("log1p_mean_counts", ValueType::float64,
      [&](Index gene) { return std::log1p(totals.counts[gene] / n); });
  add("pct_dropout_by_counts", ValueType::float64,
      [&](Index gene) { return 100 * (1 - static_cast<double>(totals.n_cells[gene]) / n); });
  add("total_counts", ValueType::float64, [&](Index gene) { return totals.counts[gene]; });
  add("log1p_total_counts", ValueType::float64, [&](Index gene) { return std::log1p(totals.counts[gene]); });
  add("outlier", ValueType::boolean, [&](Index gene) { return totals.n_cells[gene] < min_cells; });
}

Json tell_of_sets(const GeneSets& sets, Reporter& reporter) {
  Json sizes = Json::object();
  std::vector<std::string> phrases;
  for (std::uint32_t set = 0; set < sets.names().size(); ++set) {
    const Index n = std::ranges::count_if(sets.of_joined(),
                                          [set](std::uint32_t bits) { return (bits >> set & 1U) != 0; });
    sizes[sets.names()[set]] = n;
    phrases.push_back(fmt::format("{} in {}", with_commas(n), printable(sets.names()[set])));
  }
  reporter.say(fmt::format("The sets of genes have {}.", fmt::join(phrases, ", ")));
  if (!sets.has_genes(GeneSets::mitochondrial))
    reporter.warn(
        "No gene is known to be mitochondrial, so pct_counts_mt is 0. If the data has such genes, name them "
        "with --qc-vars mt=FILE or a pattern.");
  return sizes;
}

Json qc_options_json(const QcRequest& request) {
  Json options = input_options_json(request.inputs, request.out, request.data);
  for (const char* const unused : {"span", "hvg_flavor"}) options.erase(unused);
  options["n_mads"] = request.n_mads;
  return options;
}

void measure_and_write(const QcRequest& request, const std::shared_ptr<InputWatch>& watch,
                       const Cluster& cluster, Reporter& reporter) {
  const Stopwatch since_start;
  const Communicator& world = cluster.world;
  const RunOptions& running = request.running;
  ThreadTeam team(choose_threads(running, cluster));
  for (const std::string& file : request.inputs) watch->protect(file);
  watch->protect(running.config);
  on_first_rank(world, [&] { require_no_model_in(request.out); });
  RunDirectory out(request.out, *watch, running, world, {{"qc.h5ad", "samples.csv", "run.json"}, {}});
  warn_of_misleading_name(out.path(), OutputKind::folder, reporter);
  const DataContext context{
      cluster, team, reporter, choose_scratch(running, out.path(), cluster), running.max_memory, watch};
  DataOptions unlimited = request.data;
  unlimited.min_genes = unlimited.max_genes = unlimited.min_cells = std::nullopt;
  unlimited.min_counts = unlimited.max_counts = std::nullopt;
  const Dataset dataset(request.inputs, unlimited, context);
  CellQuality quality(dataset.obs(), request.data, context);
  out.require_not_read(*watch, world);
  Json facts{{"command", "qc"},
             {"cells", dataset.n_cells()},
             {"cells_in_inputs", dataset.inputs().n_rows()},
             {"genes", dataset.gene_names().size()},
             {"gene_sets", tell_of_sets(quality.sets(), reporter)}};
  quality.find_samples();
  GeneTotals genes;
  std::uint64_t digest = 0;
  quality.measure(&genes, &digest);
  dataset.warn_of_mixed_values(reporter);
  quality.judge(request.n_mads);
  facts["measure_seconds"] = since_start.seconds();

  const Stopwatch writing;
  out.start_output(world);
  on_first_rank(world, [&] {
    Hdf5Node root = create_h5ad(out.pending("qc.h5ad"));
    dataset.write_obs(root, reporter);
    add_cell_metrics(root, quality, dataset.n_cells(), reporter);
    add_gene_metrics(dataset.write_var(root, true), quality.sets(), genes, dataset.n_cells(),
                     request.data.min_cells.value_or(default_min_cells));
    root.close();
  });
  const Identities identities{dataset.identify(digest).text()};
  finish_reading(*watch, world);
  facts.update(job_json(cluster, team.size()));
  std::string page;
  on_first_rank(world, [&] {
    record_identities(out.pending("qc.h5ad"), identities);
    const SampleSummary samples(quality, dataset.n_cells());
    write_text_file(out.pending("samples.csv"), samples.csv());
    samples.tell(reporter);
    facts.update(samples.totals());
    facts.update({{"options", qc_options_json(request)},
                  {"data_identity", identities.data},
                  {"output_seconds", writing.seconds()},
                  {"total_seconds", since_start.seconds()}});
    write_text_file(out.pending("run.json"), json_text(facts, 2) + '\n');
    if (running.report) page = page_around({{"run", facts}, {"qc", samples.pictures()}});
  });
  out.commit(world, page, reporter);
  reporter.say(fmt::format("Wrote {}: {}qc.h5ad (for scanpy), samples.csv and run.json.",
                           printable(out.path().string()),
                           out.has_report() ? "report.html (for a browser), " : ""));
}

}  // namespace

void check(const QcRequest& request) {
  check_data_options(request.data);
  require_between("--n-mads", request.n_mads, 0.1, 1e6);
  DataOptions data = request.data;
  data.min_cells.reset();
  if (data.chooses_genes()) refuse("qc measures every gene. Leave out the options that choose genes.");
}

void control_quality(const QcRequest& request, const Cluster& cluster, Reporter& reporter) {
  agree(cluster.world, [&] { check(request); });
  const auto watch = std::make_shared<InputWatch>();
  while_reading(*watch, cluster.world, [&] { measure_and_write(request, watch, cluster, reporter); });
}

}  // namespace syncyte
