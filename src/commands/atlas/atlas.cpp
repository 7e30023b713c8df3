#include "commands/atlas/atlas.hpp"

#include <malloc.h>

#include <fstream>

#include "atlas/inputs/input_list.hpp"
#include "commands/atlas/ledger.hpp"
#include "commands/atlas/marker_pictures.hpp"
#include "commands/doublets/doublets.hpp"
#include "job/output_file.hpp"
#include "parallel/agreement.hpp"
#include "parallel/watchdog.hpp"
#include "report/cluster_page.hpp"
#include "report/page_frame.hpp"
#include "training/run/record_parts.hpp"
#include "training/run/run_directory.hpp"

namespace syncyte {
namespace {

constexpr std::array atlas_files{"counts.pack", "qc",          "genes.csv",  "model",       "doublets",
                                 "clusters",    "markers.csv", "atlas.h5ad", "report.html", "run.json"};

std::vector<std::string> list_addresses(const AtlasRequest& request, const Communicator& world) {
  Bytes bytes;
  on_first_rank(world, [&] {
    Reporter silent;  // the packing says it all
    append_texts(bytes, list_inputs(request.inputs, silent, request.data.encoding));
  });
  world.broadcast(bytes);
  ByteReader in(bytes);
  return take_texts(in);
}

// Refuses a folder that holds something else, or that the inputs are among the files of.
void require_atlas_folder(const AtlasRequest& request, std::span<const std::string> reads) {
  const std::filesystem::path folder = request.out;
  require_no_model_in(folder);
  InputWatch inputs;
  for (const std::string& path : reads) inputs.protect(path);
  inputs.protect(request.running.config);
  std::error_code unseen;
  const bool may_replace =
      request.running.overwrite || std::filesystem::exists(folder / StepLedger::file_name, unseen);
  for (const char* const name : atlas_files) {
    inputs.require_not_read(folder / name);
    if (!may_replace && std::filesystem::exists(folder / name, unseen))
      refuse(
          "{} has a {} that syncyte atlas did not write. Give another --out, or --overwrite to replace it.",
          printable(request.out), name);
  }
}

class AtlasBuilder {
 public:
  AtlasBuilder(const AtlasRequest& request, const std::vector<std::string>& addresses, const Cluster& cluster,
               Reporter& reporter)
      : request_(request),
        steps_(request, addresses, request.out),
        portable_(request, addresses, ""),
        cluster_(cluster),
        world_(cluster.world),
        reporter_(reporter) {}

  void build() {
    agree(world_, [&] { steps_.check(); });
    on_first_rank(world_, [&] { require_atlas_folder(request_, steps_.pack().reads); });
    RunOptions replacing = request_.running;
    replacing.overwrite = true;
    RunDirectory out(request_.out, InputWatch(), replacing, world_, {{"run.json"}, {}});
    warn_of_misleading_name(out.path(), OutputKind::folder, reporter_);
    on_first_rank(world_, [&] { ledger_.emplace(out.path(), request_.running.overwrite); });
    run_steps();
    const bool is_described =
        world_.all(!world_.is_first() ||
                   (std::filesystem::exists(out.path() / "run.json") &&
                    (!request_.running.report || std::filesystem::exists(out.path() / "report.html"))));
    if (is_described && world_.all(!world_.is_first() || describes_these_steps()))
      return reporter_.say(fmt::format("The atlas in {} is up to date.", printable(request_.out)));
    describe(out);
  }

 private:
  void run_steps() {
    run(&AtlasSteps::pack);
    const Json qc = record_of(run(&AtlasSteps::qc));
    const Index n_sound = qc.at("cells").get<Index>() - qc.at("outliers").get<Index>();
    agree(world_, [&] {
      if (n_sound < request_.graph.n_neighbors)
        refuse(
            "{} of the {} pass the quality control, which is too few to cluster. See {}, and give wider "
            "limits, such as a lower --min-genes.",
            with_commas(n_sound), counted(qc.at("cells"), "cell"),
            printable((steps_.qc().out / "report.html").string()));
    });
    note_removal(qc.at("cells_in_inputs").get<Index>() - qc.at("cells").get<Index>(), "left out by --cells");
    for (const Json& reason : qc.at("reasons")) note_removal(reason.at("cells"), reason.at("phrase"));
    facts_ = {{"command", "atlas"},
              {"cells_in_inputs", qc.at("cells_in_inputs")},
              {"genes", qc.at("genes")},
              {"samples", qc.at("samples")}};
    run(&AtlasSteps::genes);
    const Json model = record_of(run(&AtlasSteps::train));
    facts_.update({{"model_genes", model.at("genes")}, {"advice", model.value("advice", Json::array())}});
    const Index least_cells = DoubletOptions().min_sample_cells;
    const bool finds_doublets =
        request_.doublets && qc.at("most_kept_in_a_sample").get<Index>() >= least_cells;
    if (finds_doublets) {
      note_removal(record_of(run(&AtlasSteps::doublets)).at("doublets"), "called doublets");
    } else if (request_.doublets) {
      reporter_.warn(
          fmt::format("No sample has {}, so doublets are not looked for.", counted(least_cells, "cell")));
    }
    clusters_ = record_of(run([&](const AtlasSteps& steps) { return steps.cluster(finds_doublets); }));
    has_markers_ = clusters_.at("clusterings")[0].at("clusters").get<Index>() > 1;
    if (has_markers_) {
      run(&AtlasSteps::markers);
    } else {
      reporter_.warn("All cells are in one cluster, so there are no markers. Give a higher --resolution.");
      on_first_rank(world_, [&] { std::filesystem::remove(steps_.markers().out); });
    }
    run(&AtlasSteps::export_counts);
  }

  AtlasStep run(const std::function<AtlasStep(const AtlasSteps&)>& make) {
    using enum StepLedger::State;
    AtlasStep step = make(steps_);
    StepLedger::State state = absent;
    RunOptions running = request_.running;
    running.overwrite = true;
    running.resume = false;
    on_first_rank(world_, [&] {
      const std::string signature = StepLedger::signature_of(step, make(portable_));
      state = ledger_.value().state_of(step, signature);
      if (state == current) return;
      if (state == outdated && step.name == "pack" && !request_.running.resume)
        refuse(
            "{} holds the atlas of other inputs, or the inputs have changed. Give --overwrite to replace it, "
            "or another --out.",
            printable(request_.out));
      // Until it is whole again, the folder must not pass for an atlas with these options.
      for (const char* const name : {"run.json", "report.html"})
        std::filesystem::remove(std::filesystem::path(request_.out) / name);
      running.resume = state == interrupted && step.checkpoint != nullptr &&
                       std::filesystem::exists(step.out / step.checkpoint);
      ledger_.value().start(step, signature);
    });
    std::tie(state, running.resume) = std::pair{world_.gather_all(state)[0], !world_.all(!running.resume)};
    running.overwrite = !running.resume;
    if (running.max_time) running.max_time = std::max(0.0, *running.max_time - since_start_.seconds());
    reporter_.say(
        fmt::format("Step {}{}: {}", record_.size() + 1, state == current ? " is kept" : "", step.command()));
    const Stopwatch watch;
    if (state != current) step.run(running, cluster_, reporter_);
    malloc_trim(0);
    record_.push_back({{"name", step.name},
                       {"command", step.command()},
                       {"out", step.out.filename().string()},
                       {"removed", Json::array()}});
    on_first_rank(world_, [&] {
      if (state != current) ledger_.value().finish(step, watch.seconds());
      record_.back()["seconds"] = ledger_.value().seconds_of(step);
    });
    return step;
  }

  Json record_of(const AtlasStep& step) const {
    Json record;
    read_record(step.out, world_, [&](const Json& read) { record = read; });
    return record;
  }

  void note_removal(Index n_cells, const std::string& phrase) {
    if (n_cells > 0) record_.back()["removed"].push_back({{"cells", n_cells}, {"phrase", phrase}});
  }

  bool describes_these_steps() const {
    const Json former =
        Json::parse(std::ifstream(std::filesystem::path(request_.out) / "run.json"), nullptr, false);
    return former.contains("steps") && former["steps"] == record_;
  }

  Json options_json() const {
    Json options = input_options_json(request_.inputs, request_.out, request_.data);
    options.update({{"n_mads", request_.n_mads},
                    {"doublets", request_.doublets},
                    {"umap", true},
                    {"seed", request_.training.seed}});
    return options;
  }

  // Returns the first rank's.
  std::string make_page() const {
    set_phase("the making of the report");
    ThreadTeam team(choose_threads(request_.running, cluster_));
    Reporter silent;
    const DataContext context{cluster_, team, silent,
                              choose_scratch(request_.running, request_.out, cluster_),
                              request_.running.max_memory};
    const Dataset dataset({steps_.counts()}, steps_.clustered_cells(), context);
    const CellGroups batches =
        steps_.batch_key().empty()
            ? CellGroups()
            : load_groups(dataset.obs(), steps_.batch_key(), "--batch-key", Missing::allowed, cluster_);
    std::optional<MarkerPictures> markers;
    if (has_markers_)
      markers.emplace(steps_.markers().out, dataset, steps_.cluster_key(), request_.markers.target_sum,
                      context);
    std::string page;
    on_first_rank(world_, [&] {
      Json data = cluster_page(facts_, steps_.clusters() / "latent.h5ad", batches, request_.training.seed,
                               markers ? markers->columns() : std::vector<NumberColumn>());
      if (markers) data["dots"] = markers->dot_plot();
      page = page_around(data);
    });
    return page;
  }

  void describe(RunDirectory& out) {
    double seconds = 0;
    for (const Json& step : record_) seconds += step.value("seconds", 0.0);
    for (const char* const name : {"cells", "clusterings", "batch_key"}) facts_[name] = clusters_.at(name);
    facts_.update({{"steps", record_}, {"total_seconds", seconds}, {"options", options_json()}});
    facts_.update(job_json(cluster_, choose_threads(request_.running, cluster_)));
    const Stopwatch watch;
    const std::string page = request_.running.report ? make_page() : "";
    facts_.update({{"report_seconds", watch.seconds()}, {"total_seconds", seconds + watch.seconds()}});
    out.start_output(world_);
    on_first_rank(world_, [&] { write_text_file(out.pending("run.json"), json_text(facts_, 2) + '\n'); });
    out.commit(world_, page, reporter_);
    reporter_.say(fmt::format(
        "The atlas has {} of the {}, in {}. Wrote {} in {}: {}atlas.h5ad (for scanpy){}.",
        with_commas(facts_["cells"]), counted(facts_["cells_in_inputs"], "cell"),
        counted(facts_["clusterings"][0]["clusters"], "cluster"), printable(request_.out),
        format_duration(since_start_.seconds()), out.has_report() ? "report.html (for a browser), " : "",
        has_markers_ ? ", markers.csv" : ""));
  }

  Stopwatch since_start_;
  const AtlasRequest& request_;
  AtlasSteps steps_;
  AtlasSteps portable_;
  const Cluster& cluster_;
  const Communicator& world_;
  Reporter& reporter_;
  std::optional<StepLedger> ledger_;  // on the first rank
  Json record_ = Json::array();       // of the steps so far
  Json facts_;
  Json clusters_;  // that step's run.json
  bool has_markers_ = false;
};

}  // namespace

AtlasRequest::AtlasRequest() {
  data.min_genes = 100;
  data.n_top_genes = 2000;
  data.hvg_flavor = HvgFlavor::seurat_v3_paper;
  model.n_layers = 2;
  model.n_latent = 30;
  model.gene_likelihood = Likelihood::nb;
}

void build_atlas(const AtlasRequest& request, const Cluster& cluster, Reporter& reporter) {
  AtlasBuilder(request, list_addresses(request, cluster.world), cluster, reporter).build();
}

}  // namespace syncyte
