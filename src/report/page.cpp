#include "report/page.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "io/formats/data_file.hpp"
#include "job/command_line.hpp"
#include "report/advice.hpp"
#include "report/page_frame.hpp"

namespace syncyte {
namespace {

constexpr std::size_t most_confused_pairs = 20'000;
constexpr float picture_units = 4000;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

RankSeconds rank_seconds(const Json& rank) {
  RankSeconds sums{rank.at("host")};
  for (const auto& [phase, seconds] : rank.at("phase_seconds").items()) {
    // The host's wait for its GPU overlaps the GPU's own phases.
    if (phase == "validation" || phase == "host_waits_for_gpu") continue;
    const bool is_exchange = phase == "between_nodes" || phase == "reduce";
    (phase == "wait_for_ranks" ? sums.waiting
     : is_exchange             ? sums.exchanging
                               : sums.working) += seconds.get<double>();
  }
  return sums;
}

// The same cells, split alike. The genes and the model's options come with the model.
std::string command_to_go_on(const TrainRequest& request) {
  DataOptions data = request.data;
  data.gene_mask = data.gene_list = data.include_genes = data.exclude_genes = data.hvg_batch_key = "";
  data.n_top_genes = data.min_cells = std::nullopt;
  data.hvg_flavor = DataOptions().hvg_flavor;
  data.span = DataOptions().span;
  const TrainingOptions training{.batch_size = request.training.batch_size,
                                 .train_size = request.training.train_size,
                                 .max_kl_weight = request.training.max_kl_weight};
  std::string command = "syncyte train";
  for (const std::string& input : request.inputs) command += spell_path(without_secrets(input));
  const std::string folder = (std::filesystem::path(request.out) / "").parent_path().string();
  return command + spell_changes(data) + spell_changes(training) +
         (training.max_kl_weight == 1 ? "" : " --schedule fast") + " --init-from" + spell_path(folder) +
         " --out" + spell_path(folder + "-longer");
}

AdviceFacts advice_facts(const Json& facts, const RunRecord& run, const IntegrationScores& scores) {
  const TrainingProgress& result = run.fit.state().progress;
  AdviceFacts known{.early_stopping = run.request.training.early_stopping,
                    .stopped_early = result.stopped_early,
                    .final_kl_weight = result.history[result.kept_round].kl_weight,
                    .max_kl_weight = run.request.training.max_kl_weight,
                    .retreats = result.retreats,
                    .too_few_steps = run.fit.schedule().too_few_steps(),
                    .blocks_per_step = run.view.split().n_strata(),
                    .ilisi = scores.ilisi,
                    .ilisi_if_mixed = scores.ilisi_if_mixed,
                    .validation_accuracy = run.labels.validation_accuracy,
                    .epochs = facts.at("epochs")};
  if (run.fit.schedule().is_fast())
    known.share_of_fast_length =
        static_cast<double>(result.steps) / static_cast<double>(run.fit.schedule().own_steps());
  known.has_genes_of_a_model = !run.request.data.model_genes.empty();
  // Python's package sets this where it has written an input that will not last.
  if (run.recipe.command == "train" && !positive_variable("SYNCYTE_INPUTS_ARE_TEMPORARY"))
    known.command_to_go_on = command_to_go_on(run.request);
  for (const RoundRecord& round : result.history) {
    known.elbo_train.push_back(round.train.loss(1) / round.train.cells);
    if (round.validation.cells > 0)
      known.elbo_validation.push_back(round.validation.loss(1) / round.validation.cells);
  }
  for (const Json& rank : facts.at("layout")) known.ranks.push_back(rank_seconds(rank));
  return known;
}

// A mean over no cells is NaN, which JSON has as null.
Json history_json(const RunRecord& run) {
  Json columns{{"rounds_per_epoch", run.fit.schedule().rounds_per_epoch()},
               {"kept_round", run.fit.state().progress.kept_round}};
  for (const RoundRecord& round : run.fit.state().progress.history) {
    for (const auto& [side, terms] : {std::pair{"train", &round.train}, {"validation", &round.validation}}) {
      columns["elbo"][side].push_back(terms->loss(1) / terms->cells);
      columns["reconstruction"][side].push_back(terms->reconstruction / terms->cells);
      columns["kl"][side].push_back(terms->kl() / terms->cells);
    }
    columns["kl_weight"].push_back(round.kl_weight);
    columns["accuracy"].push_back(round.train.correct / round.train.classified);
  }
  return columns;
}

// As one string, because a JSON array takes several times the memory while it is built.
std::string number_list(const auto& numbers) {
  return fmt::to_string(fmt::join(numbers, " "));
}

Json picture_json(const CellSurvey& survey) {
  if (!survey.failure.empty()) return {{"failure", survey.failure}};
  const auto [left, right] = std::ranges::minmax(survey.layout, {}, &PlanePoint::x);
  const auto [low, high] = std::ranges::minmax(survey.layout, {}, &PlanePoint::y);
  const float scale = picture_units / std::max({right.x - left.x, high.y - low.y, 1e-6F});
  std::vector<std::int32_t> xs;
  std::vector<std::int32_t> ys;
  for (const PlanePoint point : survey.layout) {
    xs.push_back(static_cast<std::int32_t>(std::lround((point.x - left.x) * scale)));
    ys.push_back(static_cast<std::int32_t>(std::lround((point.y - low.y) * scale)));
  }
  Json picture{{"n_random", survey.sample.n_random}, {"columns", Json::array()}};
  picture["cells"] = number_list(survey.sample.cells);
  picture["x"] = number_list(xs);
  picture["y"] = number_list(ys);
  for (const SampledColumn& column : survey.sample.columns) {
    std::vector<std::string> names(column.names.size());
    std::ranges::transform(column.names, names.begin(),
                           [](const std::string& name) { return shortened_name(name); });
    picture["columns"].push_back({{"key", column.key},
                                  {"use", name_of(column.use)},
                                  {"n_categories", column.n_categories},
                                  {"names", names},
                                  {"sizes", column.sizes},
                                  {"codes", number_list(column.codes)}});
  }
  return picture;
}

// Each pair is the given class, the predicted one, its cells, and those of them that validate. Where pairs
// are too many, the rarest mistakes are left out; each class's totals still count them.
Json confusion_json(const LabelFacts& labels) {
  if (labels.confusion.pairs().empty()) return {};
  std::vector<std::array<Index, 4>> pairs;
  std::vector<std::array<Index, 2>> totals(labels.predicted.size());
  for (const auto& [classes, cells] : labels.confusion.pairs()) {
    pairs.push_back({classes.first, classes.second, cells.all, cells.validation});
    totals[classes.first][0] += cells.all;
    totals[classes.first][1] += cells.validation;
  }
  std::ranges::stable_sort(pairs, std::greater(),
                           [](const auto& pair) { return std::pair{pair[0] == pair[1], pair[2]}; });
  pairs.resize(std::min(pairs.size(), most_confused_pairs));
  std::vector<std::string> names;
  names.reserve(labels.predicted.size());
  for (const auto& [label, cells] : labels.predicted) names.push_back(shortened_name(to_text(label)));
  return {{"names", names}, {"totals", totals}, {"pairs", pairs}};
}

}  // namespace

void add_findings(Json& facts, const RunRecord& run, const CellSurvey& survey) {
  const IntegrationScores& scores = survey.scores;
  const auto key_of = [](const SampledColumn* column) {
    return column == nullptr ? Json() : Json(column->key);
  };
  facts["scores"] = {{"cells", survey.sample.n_random},
                     {"batch_key", key_of(survey.batches())},
                     {"labels_key", key_of(survey.labels())},
                     {"ilisi", or_null(scores.ilisi)},
                     {"ilisi_if_mixed", or_null(scores.ilisi_if_mixed)},
                     {"silhouette_batch", or_null(scores.silhouette_batch)},
                     {"clisi", or_null(scores.clisi)},
                     {"silhouette_label", or_null(scores.silhouette_label)}};
  Json list = Json::array();
  for (const Advice& advice : advise(advice_facts(facts, run, scores))) {
    list.push_back({{"topic", advice.topic}, {"finding", advice.finding}, {"cure", advice.cure}});
    if (!advice.command.empty()) list.back()["command"] = advice.command;
  }
  facts["advice"] = std::move(list);
}

std::string report_page(const Json& facts, const RunRecord& run, const CellSurvey& survey) {
  Json data{{"run", facts}, {"history", history_json(run)}};
  data["run"].erase("identity");
  data["picture"] = picture_json(survey);
  if (!run.labels.reference_picture.empty()) data["reference"] = Json::parse(run.labels.reference_picture);
  data["confusion"] = confusion_json(run.labels);
  for (const Json& rank : facts.at("layout")) {
    const RankSeconds sums = rank_seconds(rank);
    data["rank_seconds"].push_back({sums.working, sums.exchanging, sums.waiting});
  }
  return page_around(data);
}

}  // namespace syncyte
