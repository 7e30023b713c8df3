#include "commands/run/results.hpp"

#include <malloc.h>

#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "model/model.hpp"
#include "parallel/agreement.hpp"
#include "parallel/watchdog.hpp"
#include "report/page.hpp"
#include "training/run/latent_file.hpp"

namespace syncyte {
namespace {

// Makes the report and run.json, and gives all the files their names.
void finish_run(const RunEnd& run, const RunOutput& output, RunRecord& record) {
  const Communicator& world = run.context.cluster.world;
  const Stopwatch watch;
  const bool reports = record.request.running.report;
  CellSurvey survey;
  if (reports) {
    set_phase("the making of the report");
    survey = survey_cells(output, record.request.training.seed);
    record.report_seconds = watch.seconds();
  }
  record.total_seconds = run.since_start.seconds();
  Json facts = run_json(record, run.context.cluster);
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
      run.context.reporter.warn(fmt::format("The report could not be made: {}", error.what()));
    }
    write_text_file(run.out.pending("run.json"), json_text(facts, 2) + '\n');
  });
  run.out.commit(world, page, run.context.reporter);
  run.context.reporter.say(fmt::format(
      "Wrote {}: {}latent.h5ad (for scanpy), model.pt (for scvi-tools), model.h5, history.csv and run.json.",
      printable(run.out.path().string()), run.out.has_report() ? "report.html (for a browser), " : ""));
}

}  // namespace

// What the first rank does alone, it does while there is no engine, so that it needs no more than the others.
void write_results(const RunEnd& run, RunRecord& record) {
  set_phase("the writing of the results");
  const Stopwatch watch;
  const Communicator& world = run.context.cluster.world;
  const Fit& fit = record.fit;
  const DataContext& context = run.context;
  const ModelOptions& options = fit.layout().options;
  const std::filesystem::path latent = run.out.pending("latent.h5ad");
  malloc_trim(0);
  {
    const auto engine = fit.make_engine();
    LatentEncoder encoder(*engine, options, run.start.model.seed, context.team);
    fill_latent_file({latent, context.scratch, options, record.view, encoder}, world, run.context.reporter);
  }
  malloc_trim(0);
  const auto trained_model = [&] {
    Model model = fit.model();
    model.data_identity = run.data_identity.text();
    return model;
  };
  if (record.recipe.add_outputs)
    record.recipe.add_outputs(
        {latent, run.start, trained_model(), record.view, record.view.split(), context, record.labels});
  on_first_rank(world, [&] {
    const Model model = trained_model();
    record.identities = Identities::of(run.data_identity, model);
    record_identities(latent, record.identities);
    add_gene_arrays(latent, model);
    save_model(model, run.out.pending("model.h5"));
    export_to_scvi(model, run.out.pending("model.pt"));
    write_text_file(run.out.pending("history.csv"),
                    history_csv(by_epoch(fit.state().progress.history, fit.schedule().rounds_per_epoch()),
                                model.is_scanvi()));
  });
  malloc_trim(0);
  record.after_output = memory_use();
  record.output_seconds = watch.seconds();
  finish_run(run,
             {latent, run.start, run.start.model, record.view, record.view.split(), context, record.labels},
             record);
}

}  // namespace syncyte
