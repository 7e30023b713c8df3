#include "training/run/run_record.hpp"

#include <fmt/ranges.h>

#include "core/text.hpp"
#include "core/version.hpp"
#include "io/formats/data_file.hpp"
#include "model/model.hpp"
#include "network/description.hpp"
#include "parallel/session.hpp"
#include "training/run/record_parts.hpp"

namespace syncyte {
namespace {

std::vector<std::string> recorded(std::vector<std::string> inputs) {
  std::ranges::transform(inputs, inputs.begin(), without_secrets);
  return inputs;
}

Json options_json(const TrainRequest& request) {
  Json options{{"data", recorded(request.inputs)}, {"out", request.out}};
  const auto add = [&](const char* name, const auto& value) { options[name] = option_json(value); };
  DataOptions::fields(request.data, add);
  add("model", request.model.kind);
  for_each_option(request.model, add);
  TrainingOptions::fields(request.training, add);
  add("init_from", request.init_from);
  RunOptions::fields(request.running, add);
  return options;
}

Json device_json(const RunRecord& run) {
  const std::optional<GpuInfo>& gpu = run.compute.gpu().info();
  if (!gpu) return {};
  return {{"ordinal", gpu->ordinal},
          {"name", gpu->name},
          {"uuid", fmt::format("{:02x}", fmt::join(bytes_of(std::span<const char>(gpu->uuid)), ""))},
          {"planned_bytes", run.fit.learner_facts().device_planned_bytes},
          {"peak_bytes", run.fit.learner_facts().device_peak_bytes},
          {"holds_counts", run.fit.learner_facts().counts_on_device}};
}

Json rank_json(const RunRecord& run, const Cluster& cluster) {
  Json phases;
  for (const PhaseTime& phase : run.fit.learner_facts().phases) phases[phase.name] = phase.seconds;
  phases["validation"] = run.fit.state().progress.validation_seconds;

  return {{"rank", cluster.world.rank()},
          {"node", cluster.node_index},
          {"host", host_name()},
          {"cpus", allowed_cpus().size()},
          {"threads", run.threads},
          {"device", device_json(run)},
          {"read_method", run.view.atlas().read_method()},
          {"bytes_read", run.view.atlas().bytes_read()},
          {"bytes_sent", run.fit.learner_facts().bytes_sent},
          {"node_store_bytes", run.view.rows().node_bytes()},
          {"node_planned_bytes", run.view.atlas().plan().need.total()},
          {"peak_resident_bytes", memory_use().peak_resident_bytes},
          {"private_bytes_after_training", run.fit.memory_in_training().private_bytes},
          {"private_bytes_after_output", run.after_output.private_bytes},
          {"phase_seconds", phases}};
}

}  // namespace

std::string json_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

std::string history_csv(std::span<const RoundRecord> history, bool has_classes) {
  std::string csv =
      "epoch,elbo_train,elbo_validation,reconstruction_loss_train,reconstruction_loss_validation,"
      "kl_local_train,kl_local_validation,kl_global_train,kl_global_validation,"
      "train_loss,validation_loss,kl_weight,lr,seconds";
  const bool classifies_validation = std::ranges::any_of(
      history, [](const RoundRecord& record) { return record.validation.classified > 0; });
  if (has_classes) csv += ",train_classification_loss,train_accuracy";
  if (classifies_validation) csv += ",validation_classification_loss,validation_accuracy";
  csv += '\n';
  const auto classes_text = [](const LossTerms& terms) {
    if (terms.classified == 0) return std::string(",,");
    return fmt::format(",{:.9g},{:.9g}", terms.classification / terms.classified,
                       terms.correct / terms.classified);
  };
  Index epoch = 0;
  for (const RoundRecord& record : history) {
    const LossTerms& train = record.train;
    const LossTerms& validation = record.validation;
    csv += std::to_string(epoch++);
    for (const auto& [of_train, of_validation] : {std::pair{train.loss(1), validation.loss(1)},
                                                  {train.reconstruction, validation.reconstruction},
                                                  {train.kl(), validation.kl()},
                                                  {0.0, 0.0},
                                                  {record.train_loss, validation.loss(record.kl_weight)}}) {
      csv += fmt::format(",{:.9g},", of_train / train.cells);
      if (validation.cells > 0) csv += fmt::format("{:.9g}", of_validation / validation.cells);
    }
    csv += fmt::format(",{:.9g},{:.9g},{:.6f}", record.kl_weight, record.learning_rate, record.seconds);
    if (has_classes) csv += classes_text(train);
    if (classifies_validation) csv += classes_text(validation);
    csv += '\n';
  }
  return csv;
}

Json run_json(const RunRecord& run, const Cluster& cluster) {
  const Json ranks = gather_json(rank_json(run, cluster), cluster.world);
  const Split& split = run.view.split();
  const TrainingProgress& result = run.fit.state().progress;
  const CountTotals& totals = run.view.rows().totals();
  Json json{
      {"command", run.recipe.command},
      {"cells", split.n_cells()},
      {"genes", run.dataset.gene_names().size()},
      {"nonzeros", totals.nonzeros},
      {"total_counts", totals.total_counts},
      {"train_cells", split.training().size()},
      {"validation_cells", split.validation().size()},
      {"empty_cells", run.view.rows().empty_slots().size()},
      {"placement", name_of(run.view.atlas().plan().placement)},
      {"store_bytes", cluster.world.combine(run.view.rows().node_bytes(), Combine::max)},
      {"column_bytes", run.columns.bytes()},
      {"ranks", cluster.world.size()},
      {"nodes", cluster.n_nodes()},
      {"threads", run.threads},
      {"engine", name_of(run.compute.engine())},
      {"reducer", run.fit.learner_facts().reducer},
      {"simd", run.request.running.simd.empty() ? simd_targets()[0] : run.request.running.simd},
      {"precision", name_of(run.compute.precision())},
      {"processor", processor_name()},
      {"model_class", description_of(run.fit.layout().options).scvi_class},
      {"weights", run.fit.layout().n_weights},
      {"blocks_per_step", split.n_strata()},
      {"schedule", name_of(run.fit.schedule().is_fast() ? ScheduleKind::fast : ScheduleKind::scvi_tools)},
      {"epochs", divide_up(std::ssize(result.history), run.fit.schedule().rounds_per_epoch())},
      {"steps", result.steps},
      {"kept_epoch", result.kept_round / run.fit.schedule().rounds_per_epoch()},
      {"stopped_early", result.stopped_early},
      {"retreats", result.retreats},
      {"statistics_recomputed", result.statistics_recomputed},
      {"learning_rate", run.fit.schedule().peak_learning_rate()},
      {"epsilon", run.fit.schedule().epsilon()},
      {"share_of_genes_per_step", run.fit.share_of_genes()},
      {"final_kl_weight", result.history[result.kept_round].kl_weight},
      {"load_seconds", run.load_seconds},
      {"train_seconds", result.seconds},
      {"output_seconds", run.output_seconds},
      {"report_seconds", run.report_seconds},
      {"total_seconds", run.total_seconds},
      {"cells_per_second", result.cells / result.seconds},
      {"options", options_json(run.request)},
      {"versions",
       {{"syncyte", version},
        {"model_format", format_version_for(run.fit.layout().options)},
        {"mpi", MpiSession::library_version()},
        {"hdf5", Hdf5Node::library_version()},
        {"gpu", option_json(run.compute.gpu_versions())}}},
      {"data_identity", run.identities.data},
      {"model_identity", run.identities.model},
      {"latent_space_identity", run.identities.latent_space},
      {"identity", run.identity},
      {"layout", ranks}};
  if (const Index n = run.columns.proteins.n_proteins(); n > 0)
    json.update({{"proteins", n}, {"adversarial_classifier", run.fit.layout().options.has_adversary}});
  if (!run.recipe.other_inputs.empty()) json["options"]["model"] = run.recipe.other_inputs[0];
  for (const auto& [label, cells] : run.labels.predicted)
    json["predicted_labels"].push_back(
        {{"label", std::visit([](const auto& value) { return Json(value); }, label)}, {"cells", cells}});
  if (run.labels.validation_accuracy) json["validation_accuracy"] = *run.labels.validation_accuracy;
  return json;
}

FinishedRun read_finished_run(const std::filesystem::path& folder, const TrainingOptions& training,
                              const Communicator& ranks) {
  const auto as_json = [](const TrainingOptions& options) {
    Json json;
    TrainingOptions::fields(options,
                            [&](const char* name, const auto& value) { json[name] = option_json(value); });
    return json;
  };
  FinishedRun run;
  read_record(folder, ranks, [&](const Json& json) {
    run.identity = json.at("identity").get<Identity>();
    const Json usual = as_json({});
    const Json now = as_json(training);
    for (const auto& [name, value] : now.items()) {
      if (value == usual[name] || value == json.at("options").value(name, value)) continue;
      std::ranges::replace(run.unmet_options.emplace_back("--" + name), '_', '-');
    }
  });
  bring_up_to_date(run.identity);
  return run;
}

}  // namespace syncyte
