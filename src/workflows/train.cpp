#include "syncyte/workflows/train.hpp"

#include <malloc.h>

#include <cmath>

#include "latent_file.hpp"
#include "run_directory.hpp"
#include "run_record.hpp"
#include "syncyte/core/text.hpp"
#include "syncyte/model/model.hpp"
#include "syncyte/parallel/agreement.hpp"

namespace syncyte {
namespace {

EngineKind check_request(const TrainRequest& request, const Cluster& cluster) {
  EngineKind engine = EngineKind::cpu;
  agree(cluster.world, [&] {
    check(request.model);
    check(request.training);
    engine = choose_engine(request.running.engine, request.model, !request.data.size_factor_key.empty());
    if (!request.running.simd.empty()) use_simd_target(request.running.simd);
  });
  return engine;
}

void report_data(const TrainRequest& request, const Dataset& dataset, const TrainingData& data,
                 double seconds, Reporter& reporter) {
  const Rows& rows = data.rows();
  reporter.say(fmt::format(
      "Loaded {} x {} ({}) in {}: placement {}, {} on each node.", counted(dataset.n_cells(), "cell"),
      counted(std::ssize(dataset.gene_names()), "gene"), counted(rows.totals().nonzeros, "nonzero"),
      format_duration(seconds), name_of(data.plan().placement), format_bytes(rows.node_bytes())));
  if (const Index empty = std::ssize(rows.empty_slots()); empty > 0) {
    reporter.warn(fmt::format(
        "{} no counts in the model's genes: left out of training, still embedded, and marked \"unused\" in "
        "obs[\"split\"].",
        counted(empty, "cell has", "cells have")));
  }
  if (rows.totals().fractional > 0 && request.model.gene_likelihood != Likelihood::normal) {
    reporter.warn(fmt::format(
        "{} of the {} are not whole numbers. That is expected after removing ambient RNA; otherwise check "
        "that {} holds raw counts.",
        with_commas(rows.totals().fractional), counted(rows.totals().nonzeros, "nonzero"),
        dataset.matrix().label()));
  }
}

void report_plan(const TrainRequest& request, EngineKind engine, const Split& split, const Schedule& schedule,
                 const Cluster& cluster, int threads, Reporter& reporter) {
  const auto obstacle = beyond_cpu_engine(request.model, !request.data.size_factor_key.empty());
  if (obstacle && request.running.engine == EngineKind::automatic) {
    reporter.say(fmt::format(
        "The cpu engine does not cover {}; using the torch engine, which is several times slower.",
        *obstacle));
  }
  reporter.say(fmt::format(
      "Training on {}, validating on {}: {} of up to {} a step, {} engine, {} on {}, {} each.",
      counted(split.training().size(), "cell"), with_commas(split.validation().size()),
      counted(split.n_strata(), "block"), counted(request.training.batch_size, "cell"), name_of(engine),
      counted(cluster.world.size(), "rank"), counted(cluster.n_nodes(), "node"), counted(threads, "thread")));
  reporter.say(fmt::format("Schedule: {}.", schedule.describe()));
  if (split.n_strata() < cluster.world.size()) {
    reporter.warn(
        fmt::format("With {} a step, only {} of the {} ranks train. Run fewer ranks, with more threads.",
                    counted(split.n_strata(), "block"), split.n_strata(), cluster.world.size()));
  }
  if (const auto advice = schedule.too_few_steps()) reporter.warn(*advice);
  if (split.validation().empty() &&
      (request.training.early_stopping || request.training.reduce_lr_on_plateau)) {
    reporter.warn(
        "No cell is left to validate on, so there is no early stopping and no reduction of the learning "
        "rate.");
  }
}

// obs is not counted: it may be of any size, and the point is to catch a disk that is all but full.
Index least_output_bytes(const ParameterLayout& layout, Index n_cells) {
  return static_cast<Index>(sizeof(float)) * (n_cells * layout.options.n_latent + 2 * layout.n_weights);
}

}  // namespace

void train(const TrainRequest& request, const Cluster& cluster, Reporter& reporter) {
  const Stopwatch whole_run;
  const Communicator& world = cluster.world;
  const EngineKind engine_kind = check_request(request, cluster);
  ThreadTeam team(choose_threads(request.running, cluster));

  RunDirectory out(request.out, request.inputs, request.running.overwrite, world);
  const std::filesystem::path scratch = choose_scratch(request.running, out.path(), cluster);
  const Dataset dataset(request.inputs, request.data, {cluster, team, reporter, scratch});

  const CellColumns columns = load_cell_columns(dataset, request.data, cluster);
  const ParameterLayout layout(request.model, columns.registry.shape());
  const TrainingData data({request, dataset, columns, layout, engine_kind, scratch}, cluster, team, reporter);
  on_first_rank(world,
                [&] { require_room(out.path(), least_output_bytes(layout, dataset.n_cells()), "--out"); });
  Store store(columns, data.rows());
  const LibraryPrior prior = measure_library_prior(data, store, layout, world, team);
  const double load_seconds = whole_run.seconds();
  report_data(request, dataset, data, load_seconds, reporter);

  Reducer reducer(cluster, layout, Trainer::extras_for(layout));
  std::vector<float> statistics(layout.n_statistics);
  if (cluster.node.is_first()) initialize_weights(layout, request.training.seed, reducer.weights());
  initialize_statistics(layout, statistics);
  reducer.meet();
  std::unique_ptr<Engine> engine;
  const auto start_engine = [&] {
    agree(world, [&] {
      engine = make_engine(
          engine_kind, {layout, prior, reducer.weights(), statistics, store, data.max_block_cells(), team});
    });
  };
  start_engine();

  Sampler sampler(data.split(), data.sampler_options());
  const Schedule schedule(request.training, data.split().training().end, sampler.steps_per_epoch(),
                          data.split().n_strata());
  report_plan(request, engine_kind, data.split(), schedule, cluster, team.size(), reporter);
  MemoryUse after_training;
  const TrainingResult result = [&] {
    Trainer trainer(
        {request.training, schedule, data, sampler, *engine, reducer, statistics, world, team, reporter});
    TrainingResult trained = trainer.run();
    after_training = memory_use();
    return trained;
  }();
  reporter.say(fmt::format("Trained {} in {}, at {} cells/s.", counted(std::ssize(result.history), "epoch"),
                           format_duration(result.seconds),
                           with_commas(std::llround(result.cells / result.seconds))));

  const Stopwatch output;
  const std::vector<PhaseTime> phases = engine->phase_times();
  // What the first rank does alone, it does in the memory that the engine has given up.
  const auto stop_engine = [&] {
    engine.reset();
    malloc_trim(0);
  };
  stop_engine();
  const std::filesystem::path latent = out.pending("latent.h5ad");
  start_latent_file(latent, dataset, request.model.n_latent, world, reporter);
  malloc_trim(0);
  start_engine();
  LatentEncoder encoder(*engine, request.model, request.training.seed, team);
  fill_latent_file({latent, scratch, dataset, data, encoder}, world, reporter);
  stop_engine();
  on_first_rank(world, [&] {
    const Model model{request.model, columns.registry, prior, request.training.seed,
                      to_tensors(layout, reducer.weights(), statistics)};
    save_model(model, out.pending("model.h5"));
    export_to_scvi(model, out.pending("model.pt"));
    write_text_file(out.pending("history.csv"), history_csv(result.history));
  });
  malloc_trim(0);
  const std::string json =
      run_json({request, dataset, columns, data, schedule, result, reducer, engine_kind, phases, team.size(),
                after_training, load_seconds, output.seconds(), whole_run.seconds()},
               cluster);
  on_first_rank(world, [&] { write_text_file(out.pending("run.json"), json); });
  out.commit(world);
  reporter.say(fmt::format(
      "Wrote {}: latent.h5ad (for scanpy), model.pt (for scvi-tools), model.h5, history.csv and run.json.",
      printable(out.path().string())));
}

}  // namespace syncyte
