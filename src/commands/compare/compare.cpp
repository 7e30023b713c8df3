#include "commands/compare/compare.hpp"

#include "atlas/columns/annotations.hpp"
#include "commands/compare/compared_cells.hpp"
#include "core/progress_meter.hpp"
#include "core/random.hpp"
#include "graph/scores/group_scores.hpp"
#include "job/output_file.hpp"
#include "job/watching.hpp"
#include "parallel/watchdog.hpp"
#include "report/page_frame.hpp"
#include "training/run/record_parts.hpp"
#include "training/run/run_directory.hpp"

namespace syncyte {
namespace {

using Score = std::pair<const char*, std::optional<double>>;

// Adds the scores to `row`, and returns the mean of those that there are.
std::optional<double> add_scores(Json& row, std::initializer_list<Score> scores) {
  double sum = 0;
  double n = 0;
  for (const auto& [name, value] : scores) {
    row[name] = option_json(value);
    sum += value.value_or(0);
    n += value ? 1 : 0;
  }
  return n == 0 ? std::nullopt : std::optional(sum / n);
}

ScoredCells as_scored(const ComparedEmbedding& embedding, const ComparedCells& cells) {
  return {embedding.values, embedding.width, cells.batches, cells.labels};
}

// The names, and the weights in the total, are those of scib-metrics' Benchmarker.
Json score_run(const ComparedEmbedding& embedding, const ComparedCells& cells, double unintegrated_variance,
               Index seed, const ReportWorkers& workers) {
  const ScoredCells scored = as_scored(embedding, cells);
  const IntegrationScores near = score_integration(scored, derive_key(seed, Purpose::embedding, 1), workers);
  const auto clusters = kmeans_agreement(scored, derive_key(seed, Purpose::embedding, 2), workers.team);
  std::optional<double> pcr;
  if (unintegrated_variance > 0 && near.ilisi)
    pcr = std::max(0.0, 1 - variance_of_batches(scored) / unintegrated_variance);

  Json row{{"run", without_secrets(embedding.name)}, {"dimensions", embedding.width}};
  const auto bio = add_scores(row, {{"isolated_labels", near.isolated_labels},
                                    {"kmeans_nmi", clusters ? std::optional(clusters->nmi) : std::nullopt},
                                    {"kmeans_ari", clusters ? std::optional(clusters->ari) : std::nullopt},
                                    {"silhouette_label", near.silhouette_label},
                                    {"clisi", near.clisi}});
  const auto batch = add_scores(row, {{"bras", bras(scored)},
                                      {"ilisi", near.ilisi},
                                      {"graph_connectivity", near.graph_connectivity},
                                      {"pcr_comparison", pcr}});
  add_scores(row, {{"silhouette_batch", near.silhouette_batch},
                   {"batch_correction", batch},
                   {"bio_conservation", bio},
                   {"total", bio && batch ? std::optional(0.4 * *batch + 0.6 * *bio) : std::nullopt}});
  return row;
}

std::string scores_csv(const Json& rows) {
  std::string csv;
  for (const auto& [name, value] : rows[0].items()) csv += (csv.empty() ? "" : ",") + name;
  for (const Json& row : rows) {
    for (const Json& value : row) {
      csv += value.is_string() ? '\n' + csv_field(value.get<std::string>())
                               : ',' + (value.is_null() ? "" : fmt::format("{:.6g}", value.get<double>()));
    }
  }
  return csv + '\n';
}

void tell_scores(const Json& rows, Reporter& reporter) {
  const auto text = [](const Json& value) {
    return value.is_null() ? "-" : fmt::format("{:.3f}", value.get<double>());
  };
  reporter.say("  Total  Batch    Bio  Run");
  for (const Json& row : rows) {
    reporter.say(fmt::format("{:>7}{:>7}{:>7}  {}", text(row["total"]), text(row["batch_correction"]),
                             text(row["bio_conservation"]), printable(row["run"].get<std::string>())));
  }
}

void score_and_write(const CompareRequest& request, const std::shared_ptr<InputWatch>& watch,
                     const Cluster& cluster, Reporter& reporter) {
  const Stopwatch since_start;
  const Communicator& world = cluster.world;
  const RunOptions& running = request.running;
  ThreadTeam team(choose_threads(running, cluster));
  std::vector<std::string> runs;
  agree(world, [&] {
    runs = expand_sweeps(request.runs);
    std::error_code unseen;
    if (table_at(request.out) != request.out && std::filesystem::is_directory(request.out, unseen))
      refuse("{} holds another command's results, whose report would be lost. Give another --out.",
             printable(request.out));
  });
  watch->protect(running.config);
  RunDirectory out(request.out, *watch, running, world, {{"scores.csv", "run.json"}, {}});
  warn_of_misleading_name(out.path(), OutputKind::folder, reporter);
  const DataContext context{
      cluster, team, reporter, choose_scratch(running, out.path(), cluster), running.max_memory, watch};

  set_phase("loading");
  DataOptions data = request.data;
  data.cells = data.layer = "";
  data.use_raw = false;
  data.only_describes = data.ignores_counts = true;
  const Dataset first({table_at(runs[0])}, data, context);
  ComparedCells cells = sample_shared_cells(request, runs, first, context);
  const Index n_scored = std::ssize(cells.rows);
  reporter.say(fmt::format("Scoring {} on {} of the {} that they share.", counted(std::ssize(runs), "run"),
                           n_scored < cells.n_shared ? with_commas(n_scored) : "all",
                           counted(cells.n_shared, "cell")));
  double unintegrated_variance = 0;
  if (auto baseline = request.baseline ? unintegrated_cells(request, runs[0], first, cells.rows, context)
                                       : std::nullopt) {
    unintegrated_variance = variance_of_batches(as_scored(*baseline, cells));
    cells.embeddings.push_back(std::move(*baseline));
  }
  finish_reading(*watch, world);
  out.require_not_read(*watch, world);
  Json facts{{"command", "compare"},
             {"runs", runs.size()},
             {"cells", n_scored},
             {"shared_cells", cells.n_shared},
             {"load_seconds", since_start.seconds()}};

  set_phase("scoring");
  const Stopwatch scoring;
  const ProgressMeter meter("Scoring", n_scored * std::ssize(cells.embeddings), reporter);
  Json rows = Json::array();
  for (const ComparedEmbedding& embedding : cells.embeddings) {
    rows.push_back(score_run(embedding, cells, unintegrated_variance, request.seed, {world, team}));
    meter.show(std::ssize(rows), std::ssize(cells.embeddings));
  }
  tell_scores(rows, reporter);
  facts.update(job_json(cluster, team.size()));
  facts.update({{"options",
                 {{"data", option_json(request.runs)},
                  {"out", request.out},
                  {"batch_key", request.data.batch_key},
                  {"labels_key", option_json(request.data.labels_key)},
                  {"obs", option_json(request.data.obs_tables())},
                  {"cells", option_json(request.data.cells)},
                  {"use_rep", option_json(request.use_rep)},
                  {"counts", option_json(request.counts)},
                  {"sample", request.sample},
                  {"seed", request.seed}}},
                {"score_seconds", scoring.seconds()},
                {"total_seconds", since_start.seconds()}});
  out.start_output(world);
  std::string page;
  on_first_rank(world, [&] {
    write_text_file(out.pending("scores.csv"), scores_csv(rows));
    write_text_file(out.pending("run.json"), json_text(facts, 2) + '\n');
    if (running.report) page = page_around({{"run", facts}, {"compared", rows}});
  });
  out.commit(world, page, reporter);
  reporter.say(fmt::format("Wrote {}: {}scores.csv and run.json.", printable(out.path().string()),
                           out.has_report() ? "report.html (for a browser), " : ""));
}

}  // namespace

void compare_runs(const CompareRequest& request, const Cluster& cluster, Reporter& reporter) {
  agree(cluster.world, [&] {
    if (request.data.batch_key.empty())
      refuse("--batch-key is missing. Give the column of obs with each cell's batch.");
    require_between("--sample", request.sample, 20, 1'000'000);
    require_between("--seed", request.seed, 0, std::numeric_limits<Index>::max());
  });
  const auto watch = std::make_shared<InputWatch>();
  while_reading(*watch, cluster.world, [&] { score_and_write(request, watch, cluster, reporter); });
}

}  // namespace syncyte
