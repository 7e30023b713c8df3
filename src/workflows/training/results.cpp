#include <malloc.h>

#include <nlohmann/json.hpp>

#include "outputs/latent_file.hpp"
#include "report/page.hpp"
#include "run.hpp"
#include "syncyte/core/text.hpp"
#include "syncyte/model/model.hpp"
#include "syncyte/parallel/agreement.hpp"
#include "syncyte/parallel/watchdog.hpp"

namespace syncyte {
namespace {

// Makes the report and run.json, and gives all the files their names.
void finish_run(const Run& run, const RunOutput& output, RunRecord& record) {
  const Communicator& world = run.cluster.world;
  const Stopwatch watch;
  const bool reports = run.request.running.report;
  CellSurvey survey;
  if (reports) {
    set_phase("the making of the report");
    survey = survey_cells(output, run.request.training.seed);
    record.report_seconds = watch.seconds();
  }
  record.total_seconds = run.since_start.seconds();
  Json facts = run_json(record, run.cluster);
  std::string page;
  on_first_rank(world, [&] {
    try {
      if (reports) {
        add_findings(facts, record, survey);
        page = report_page(facts, record, survey);
        facts["report_seconds"] = watch.seconds();
        facts["total_seconds"] = run.since_start.seconds();
      }
    } catch (const std::exception& error) {
      run.reporter.warn(fmt::format("The report could not be made: {}", error.what()));
    }
    write_text_file(run.out.pending("run.json"), json_text(facts, 2) + '\n');
  });
  run.out.commit(world, page, run.reporter);
  run.reporter.say(fmt::format(
      "Wrote {}: {}latent.h5ad (for scanpy), model.pt (for scvi-tools), model.h5, history.csv and run.json.",
      printable(run.out.path().string()), run.out.has_report() ? "report.html (for a browser), " : ""));
}

}  // namespace

// What the first rank does alone, it does while there is no engine, so that it needs no more than the others.
void write_results(const Run& run, const TrainingState& state, RunRecord& record) {
  set_phase("the writing of the results");
  const Stopwatch watch;
  const Communicator& world = run.cluster.world;
  const ModelOptions& options = run.layout.options;
  const Index seed = run.start.model.seed;
  const Snapshot& trained = state.last.view();
  const std::filesystem::path latent = run.out.pending("latent.h5ad");
  malloc_trim(0);
  {
    const auto engine = run.compute.make_engine({run.layout, run.prior, trained.weights, trained.statistics,
                                                 run.store, run.data.max_block_cells(), run.team},
                                                most_own_blocks(run), first_used_block(run));
    LatentEncoder encoder(*engine, options, seed, run.team);
    fill_latent_file({latent, run.scratch, options, run.data, encoder}, world, run.reporter);
  }
  malloc_trim(0);
  const auto trained_model = [&] {
    Model model = run.start.model;
    model.library_prior = run.prior;
    model.data_identity = run.data_identity.text();
    model.tensors = to_tensors(run.layout, trained.weights, trained.statistics);
    return model;
  };
  const DataContext context{run.cluster, run.team, run.reporter, run.scratch, run.request.running.max_memory};
  if (run.recipe.add_outputs)
    run.recipe.add_outputs({latent, run.start, trained_model(), run.data.split(), context, record.labels});
  on_first_rank(world, [&] {
    const Model model = trained_model();
    record.identities = Identities::of(run.data_identity, model);
    record_identities(latent, record.identities);
    save_model(model, run.out.pending("model.h5"));
    export_to_scvi(model, run.out.pending("model.pt"));
    write_text_file(
        run.out.pending("history.csv"),
        history_csv(by_epoch(state.progress.history, record.schedule.rounds_per_epoch()), model.is_scanvi()));
  });
  malloc_trim(0);
  record.after_output = memory_use();
  record.output_seconds = watch.seconds();
  finish_run(run, {latent, run.start, run.start.model, run.data.split(), context, record.labels}, record);
}

}  // namespace syncyte
