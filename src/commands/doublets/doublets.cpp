#include "commands/doublets/doublets.hpp"

#include <malloc.h>

#include "commands/doublets/classifier_fit.hpp"
#include "commands/doublets/doublet_outputs.hpp"
#include "commands/doublets/judging.hpp"
#include "inference/label_outputs.hpp"
#include "inference/model_job.hpp"
#include "io/write/h5ad_writer.hpp"
#include "job/watching.hpp"
#include "network/description.hpp"
#include "parallel/watchdog.hpp"
#include "report/page_frame.hpp"
#include "training/run/record_parts.hpp"

namespace syncyte {
namespace {

// docs/explanation/doublets.md has the reason.
constexpr double fast_thinned_share = 0.25;

void check_doublet_options(const DoubletsRequest& request) {
  const DoubletOptions& options = request.solo;
  require_between("--seed", request.seed, 0, std::numeric_limits<Index>::max());
  require_between("--threshold", options.threshold.value_or(0), 0, 1);
  require_between("--min-sample-cells", options.min_sample_cells, 10, max_file_cells);
  require_between("--doublet-ratio", options.doublet_ratio, 1, 100);
  check(TrainingOptions{.max_epochs = options.max_epochs, .lr = options.lr});
  if (!options.classifier.empty() && (options.save_classifiers || options.max_epochs || options.lr))
    refuse("With --classifier, none is trained. Leave out --save-classifiers, --max-epochs and --lr.");
}

Model open_classifier(const std::string& path, const Model& model) {
  Model classifier = open_model(std::filesystem::path(path));
  if (classifier.options.kind != ModelKind::solo)
    refuse(
        "{} is a model of {}, and not of SOLO. Give --classifier a folder that SOLO.save or "
        "--save-classifiers wrote.",
        printable(path), description_of(classifier.options).title);
  const Registry usual = new_classifier(model.options.n_latent + 1).registry;
  if (classifier.registry.continuous_keys.size() != usual.continuous_keys.size() ||
      classifier.registry.categorical[label_column].categories != usual.categorical[label_column].categories)
    refuse(
        "{} does not tell doublets from singlets by a latent of {} and a library size. Give the model that "
        "it was made from.",
        printable(path), counted(model.options.n_latent, "dimension"));
  if (model.layout().draws_library())
    refuse(
        "The model infers its library sizes, which scvi-tools' SOLO takes in place of the observed ones. "
        "Leave out --classifier.");
  return classifier;
}

// Passes on the warnings, and not what each sample's training would say.
class WarningsOnly final : public Reporter {
 public:
  explicit WarningsOnly(Reporter& reporter) : reporter_(reporter) {}
  void warn(std::string_view line) override { reporter_.warn(line); }

 private:
  Reporter& reporter_;
};

// A classifier is so small that only a user who asks for it trains it on the rank's GPU.
RunOptions options_of_classifiers(RunOptions running, const RankGpu& gpu) {
  if (running.engine == EngineKind::automatic) running.engine = EngineKind::cpu;
  running.device =
      gpu && running.engine != EngineKind::cpu ? std::to_string(gpu.info().value().ordinal) : "cpu";
  return running;
}

void require_memory_for_samples(const DoubletsRequest& request, const Samples& samples,
                                const SampleCells& cells, Index width, const DataContext& context) {
  const Index largest = samples.queue()[0];
  const Index of_features =
      context.team.size() * (1 + request.solo.doublet_ratio) * (width + 4) * Index{sizeof(float)};
  const Index need = samples.n_cells(largest) * (cells.bytes_per_cell() + of_features);
  const Index budget = 2 * table_budget(request.running, context.cluster);
  agree(context.cluster.world, [&] {
    if (need <= budget) return;
    refuse(
        "The {} of the sample {} need {} on a rank, which has {}. Give --sample-key the column that has each "
        "cell's lane, or give the job more memory.",
        counted(samples.n_cells(largest), "cell"), in_quotes(samples.name(largest)), format_bytes(need),
        format_bytes(budget));
  });
}

class DoubletRun {
 public:
  DoubletRun(DoubletsRequest request, std::shared_ptr<InputWatch> watch, const Cluster& cluster,
             Reporter& reporter)
      : request_(std::move(request)),
        watch_(std::move(watch)),
        cluster_(cluster),
        world_(cluster.world),
        reporter_(reporter),
        model_(open_model(request_.model, world_)) {
    DoubletOptions& options = request_.solo;
    agree(world_, [&] {
      if (model_.registry.proteins.size() > 0)
        refuse("SOLO adds up the counts of genes, and {} is a totalVI model. Train one without --model.",
               printable(request_.model));
      if (!options.classifier.empty()) classifier_ = open_classifier(options.classifier, model_);
    });
    if (options.schedule == ScheduleKind::automatic)
      options.schedule = options.max_epochs || options.lr ? ScheduleKind::scvi_tools : ScheduleKind::fast;
    // Where simulated doublets are twice as dense as cells, in place of scvi-tools' majority.
    const auto odds = static_cast<double>(is_own_method() ? 2 * options.doublet_ratio : 1);
    if (!options.threshold) options.threshold = odds / (1 + odds);
    request_.data = options_for(model_, request_.data, world_);
    request_.data.sample_key = options.sample_key;
  }

  void run() {
    const RunOptions& running = request_.running;
    ThreadTeam team(choose_threads(running, cluster_));
    for (const std::string& file : request_.inputs) watch_->protect(file);
    watch_->protect(running.config);
    on_first_rank(world_, [&] { require_no_model_in(request_.out); });
    RunDirectory out(request_.out, *watch_, running, world_,
                     {{"latent.h5ad", "samples.csv", "run.json"}, {doublets_checkpoint_name}});
    warn_of_misleading_name(out.path(), OutputKind::folder, reporter_);
    RankGpu gpu(running, cluster_, reporter_);
    const Cluster alone(Communicator::self());
    WarningsOnly warnings(reporter_);
    std::optional<Compute> compute;
    agree(world_, [&] {
      compute.emplace(options_of_classifiers(running, gpu), defaults_of(ModelKind::solo), false, alone,
                      warnings);
    });

    set_phase("loading");
    const DataContext context{
        cluster_, team, reporter_, choose_scratch(running, out.path(), cluster_), running.max_memory, watch_};
    const Dataset dataset(request_.inputs, request_.data, context);
    out.require_not_read(*watch_, world_);
    settle_sample_key(dataset.obs());
    const Samples samples(dataset.obs(), request_.solo, context);
    const bool encodes = model_.options.encode_covariates;
    const ModelColumns columns(dataset.obs(), model_, request_.data,
                               {.batch = encodes, .covariates = encodes}, world_);
    if (running.resume && out.is_finished())
      return confirm_finished(out, dataset.identify(CountTotals(), team, reporter_));

    Evaluators evaluators(model_, team);
    try_gpu(gpu, 0, evaluators, context);
    SampleCells cells(
        {dataset, model_, columns, samples, evaluators, context, is_own_method() ? fast_thinned_share : 0});
    require_memory_for_samples(request_, samples, cells, model_.options.n_latent + 1, context);
    const DataIdentity data = embed_cells(out, dataset, cells);
    const Identity identity = identify(data);
    facts_ = {{"command", "doublets"},
              {"cells", dataset.n_cells()},
              {"load_seconds", since_start_.seconds()},
              {"engine", name_of(compute.value().engine())},
              {"identity", identity}};

    std::optional<VerdictLog> log;
    if (!running.resume) out.remove_checkpoints(world_);
    on_first_rank(world_, [&] { log.emplace(context.scratch).restore(out.path(), identity); });
    const Stopwatch scoring;
    judge_samples(
        {request_, samples, cells, classifier_, compute.value(), log, identity, context, since_start_});
    facts_["score_seconds"] = scoring.seconds();
    write_results(out, samples, log, Identities::of(data, model_), context);
  }

 private:
  bool is_own_method() const { return request_.solo.schedule == ScheduleKind::fast && !classifier_; }

  void settle_sample_key(const Obs& obs) {
    std::string& key = request_.solo.sample_key;
    if (!key.empty()) return;
    key = has_key(obs, request_.data.batch_key) && !request_.data.batch_key.empty() ? request_.data.batch_key
                                                                                    : obs.source_column();
    reporter_.say(
        key.empty() ? "All cells are taken as one sample. If they are from several lanes, give --sample-key."
                    : fmt::format("Each category of {} is taken as a sample. If a lane of droplets is "
                                  "something else, give --sample-key.",
                                  in_quotes(key)));
  }

  Identity identify(const DataIdentity& data) const {
    Identity identity = identify_results(data);
    identity.insert({{"the command", "doublets"},
                     {"the identity of the model", model_identity(model_)},
                     {"--seed", std::to_string(request_.seed)}});
    DoubletOptions::fields(request_.solo, [&](std::string name, const auto& value) {
      std::ranges::replace(name, '_', '-');
      identity["--" + name] = json_text(option_json(value), -1);
    });
    identity["--classifier"] = classifier_ ? model_identity(*classifier_) : "not given";
    return identity;
  }

  void confirm_finished(const RunDirectory& out, const DataIdentity& data) const {
    read_record(out.path(), world_, [&](const Json& record) {
      require_same(identify(data), record.at("identity").get<Identity>(), out.path());
    });
    reporter_.say(
        fmt::format("The run in {} is finished; there is nothing to resume.", printable(request_.out)));
  }

  DataIdentity embed_cells(RunDirectory& out, const Dataset& dataset, SampleCells& cells) const {
    out.start_output(world_);
    on_first_rank(world_, [&] {
      require_room(out.path(), dataset.n_cells() * (model_.options.n_latent + 2) * Index{sizeof(float)},
                   "--out");
      Hdf5Node root = create_h5ad(out.pending("latent.h5ad"));
      dataset.write_obs(root, reporter_);
      dataset.write_var(root, false);
      add_dense(add_dictionary(root, "obsm"), latent_key(model_.options), dataset.n_cells(),
                model_.options.n_latent);
      root.close();
    });
    SharedOutput file(out.pending("latent.h5ad"), world_);
    const DataIdentity data = dataset.identify(cells.read(file));
    file.close();
    dataset.warn_of_empty_cells(reporter_);
    dataset.warn_of_mixed_values(reporter_);
    finish_reading(*watch_, world_);
    out.require_not_read(*watch_, world_);
    dataset.inputs().close();
    malloc_trim(0);
    return data;
  }

  Json options_json() const {
    Json options{{"model", request_.model}, {"seed", request_.seed}};
    options.update(input_options_json(request_.inputs, request_.out, request_.data));
    const auto add = [&](const char* name, const auto& value) { options[name] = option_json(value); };
    DoubletOptions::fields(request_.solo, add);
    RunOptions::fields(request_.running, add);
    for (const char* const unused : {"span", "hvg_flavor", "precision", "simd", "placement"})
      options.erase(unused);
    return options;
  }

  void write_results(RunDirectory& out, const Samples& samples, const std::optional<VerdictLog>& log,
                     const Identities& identities, const DataContext& context) {
    set_phase("the writing of the results");
    const Stopwatch writing;
    facts_.update(job_json(cluster_, context.team.size()));
    std::string page;
    on_first_rank(world_, [&] {
      const DoubletOutputs outputs(request_.solo, samples, log.value());
      outputs.add_scores(out.pending("latent.h5ad"), facts_["cells"], context);
      record_identities(out.pending("latent.h5ad"), identities);
      outputs.write_classifiers(out.path(), model_.options.n_latent + 1);
      write_text_file(out.pending("samples.csv"), outputs.samples_csv());
      outputs.tell(reporter_);
      facts_.update(outputs.totals());
      facts_.update({{"schedule", name_of(request_.solo.schedule)},
                     {"options", options_json()},
                     {"data_identity", identities.data},
                     {"model_identity", identities.model},
                     {"output_seconds", writing.seconds()},
                     {"total_seconds", since_start_.seconds()}});
      write_text_file(out.pending("run.json"), json_text(facts_, 2) + '\n');
      facts_.erase("identity");
      if (request_.running.report) page = page_around({{"run", facts_}, {"doublets", outputs.pictures()}});
    });
    out.commit(world_, page, reporter_);
    reporter_.say(fmt::format("Wrote {}: {}latent.h5ad (for scanpy), samples.csv and run.json.",
                              printable(out.path().string()),
                              out.has_report() ? "report.html (for a browser), " : ""));
  }

  Stopwatch since_start_;
  DoubletsRequest request_;
  std::shared_ptr<InputWatch> watch_;
  const Cluster& cluster_;
  const Communicator& world_;
  Reporter& reporter_;
  Model model_;
  std::optional<Model> classifier_;
  Json facts_;
};

}  // namespace

void find_doublets(const DoubletsRequest& request, const Cluster& cluster, Reporter& reporter) {
  agree(cluster.world, [&] { check_doublet_options(request); });
  const auto watch = std::make_shared<InputWatch>();
  while_reading(*watch, cluster.world, [&] { DoubletRun(request, watch, cluster, reporter).run(); });
}

}  // namespace syncyte
