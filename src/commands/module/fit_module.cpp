#include "commands/module/fit_module.hpp"

#include "commands/doublets/classifier_fit.hpp"
#include "commands/module/handover.hpp"
#include "parallel/agreement.hpp"
#include "parallel/watchdog.hpp"
#include "training/fit/schedule_choice.hpp"
#include "training/run/run_record.hpp"

namespace syncyte {
namespace {

// SOLO's cells, which have only features.
class RowsWithoutGenes final : public Rows {
 public:
  RowsWithoutGenes() : row_(CountCode::max_row_bytes(0)) {
    row_.resize(code_.encode({}, row_.data()) - row_.data());
    totals_.add_size(row_);
  }

  const CountCode& code() const override { return code_; }
  const CountTotals& totals() const override { return totals_; }
  std::span<const Index> empty_slots() const override { return {}; }
  Index node_bytes() const override { return 0; }
  void locate(CellList /*cells*/, std::span<ByteView> rows) override {
    std::ranges::fill(rows, ByteView(row_));
  }

 private:
  CountCode code_;
  CountTotals totals_;
  Bytes row_;
};

std::unique_ptr<Rows> load_counts(const ModuleRequest& request, Index n_rows, Index n_genes,
                                  const DataContext& context) {
  const Dataset dataset({request.counts}, {.allow_non_counts = true}, context);
  agree(context.cluster.world, [&] {
    if (dataset.n_cells() != n_rows || std::ssize(dataset.gene_names()) != n_genes)
      refuse("the counts do not have the model's shape");
  });
  return hold_counts(dataset, request.running, "", context);
}

// The fast schedule never takes more steps than the script asked for.
void settle_length(TrainingOptions& options, const AtlasView& view, ModelKind kind) {
  const Index per_epoch = steps_in_epoch(view.split(), view.sampler_options());
  if (per_epoch == 0) refuse("drop_last leaves no minibatch to train on");
  if (options.schedule != ScheduleKind::fast) return;
  const Index asked = per_epoch * std::exchange(options.max_epochs, std::nullopt).value_or(1);
  options.max_steps = std::min(asked, options.max_steps.value_or(asked));
  options.train_size =
      static_cast<double>(view.split().training().size()) / static_cast<double>(view.split().training().end);
  if (kind != ModelKind::solo) return;
  options.max_epochs = fast_solo_epochs(per_epoch);
  options.lr = fast_solo_rate;
}

}  // namespace

void fit_module(ModuleRequest request, const Cluster& cluster, Reporter& reporter) {
  const Stopwatch since_start;
  const Communicator& world = cluster.world;
  const std::filesystem::path folder = request.folder;
  TrainingOptions& options = request.training;
  request.running.checkpoint_every.reset();
  agree(world, [&] { check(options); });
  ThreadTeam team(choose_threads(request.running, cluster));
  Model model;
  agree(world, [&] { model = import_from_scvi(folder / "model.pt"); });
  Compute compute(request.running, model.options, !model.registry.size_factor_key.empty(), cluster, reporter);

  compute.suit_schedule(options.schedule);

  set_phase("loading");
  const Handover handover(folder / "handover.h5ad", options.seed, cluster);
  const RunStart start = handover.start_from(std::move(model), options, request.labelling);
  const Index n_cells = handover.shuffle().size();
  const Index n_genes = start.layout.data.n_genes;
  const SharedArray<Index> rows = handover.rows();
  const DataContext context{cluster, team, reporter, choose_scratch(request.running, folder, cluster)};
  const std::unique_ptr<Rows> all =
      n_genes == 0 ? nullptr : load_counts(request, handover.n_rows(), n_genes, context);
  const LoadedAtlas atlas(all == nullptr ? std::make_unique<RowsWithoutGenes>()
                                         : choose_rows(*all, n_genes, {rows.values()}, handover.shuffle(),
                                                       std::min(options.batch_size, n_cells), cluster),
                          n_genes, handover.shuffle(), cluster);

  options.validation_slots = handover.n_validating();
  settle_steps(options, start, compute.engine(), n_cells, team.size(), world);
  const AtlasView view(atlas, {options, start.columns}, cluster);
  agree(world, [&] { settle_length(options, view, start.model.options.kind); });
  Fit fit({options, request.running, view, start, compute, cluster, team, reporter, since_start});
  fit.start();
  fit.train([] {});
  on_first_rank(world, [&] {
    save_model(fit.model(), folder / "model.h5");
    write_text_file(folder / "history.csv",
                    history_csv(by_epoch(fit.state().progress.history, fit.schedule().rounds_per_epoch()),
                                start.model.is_scanvi()));
  });
}

}  // namespace syncyte
