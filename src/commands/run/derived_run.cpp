#include "commands/run/derived_run.hpp"

#include "core/text.hpp"
#include "inference/label_outputs.hpp"
#include "inference/model_columns.hpp"
#include "network/description.hpp"

namespace syncyte {

Registry registry_on(const Dataset& dataset, Registry registry) {
  dataset.register_in(registry);
  return registry;
}

TrainRequest request_for(const Model& model, TrainRequest given, const Communicator& ranks) {
  given.model = model.options;
  given.data = options_for(model, std::move(given.data), ranks);
  return given;
}

void require_extensible(const Model& model, std::string_view command, const Communicator& ranks) {
  const Description& description = description_of(model.options);
  agree(ranks, [&] {
    const bool maps = command == "map";
    if (maps ? description.can_be_mapped : description.can_be_annotated) return;
    refuse(
        "syncyte {} needs an {} model, and this one is {}. Train one without --model, or use syncyte embed.",
        command, maps ? "scVI, scANVI or totalVI" : "scVI or scANVI", description.title);
  });
}

Recipe recipe_for(std::string_view command, const std::string& path, const Model& model,
                  const Communicator& ranks) {
  Recipe recipe{command};
  agree(ranks, [&] { recipe.other_inputs = {model_file_at(path).string()}; });
  std::uint32_t checksum = 0;
  for (const Tensor& tensor : model.tensors) checksum = crc32(bytes_of(std::span(tensor.values)), checksum);
  recipe.options[starting_model_entry] = fmt::format("checksum {:08x}", checksum);
  recipe.options["the identity of the model that it starts from"] = model_identity(model);
  return recipe;
}

Recipe recipe_for(std::string_view command, const std::string& path, const Model& model,
                  const LabellingOptions& labelling, const Communicator& ranks) {
  agree(ranks, [&] {
    require_between("--n-samples-per-label", labelling.n_samples_per_label.value_or(1), 1, 1'000'000'000);
    require_between("--classification-ratio", labelling.classification_ratio, 0, 1e6);
  });
  Recipe recipe = recipe_for(command, path, model, ranks);
  recipe.options.insert(
      {{"--unlabeled-category",
        labelling.unlabeled_category.empty() ? "not given" : labelling.unlabeled_category},
       {"--n-samples-per-label",
        labelling.n_samples_per_label ? std::to_string(*labelling.n_samples_per_label) : "not given"},
       {"--classification-ratio", fmt::format("{}", labelling.classification_ratio)}});
  return recipe;
}

std::vector<Index> group_sizes(const CellGroups& groups) {
  std::vector<Index> sizes(groups.column.categories.size());
  for (const std::int32_t code : groups.codes.values()) {
    if (code >= 0) ++sizes[code];
  }
  return sizes;
}

void set_labels(RunStart& start, CellGroups groups, std::span<const std::int32_t> classes,
                const LabellingOptions& labelling, const Cluster& cluster) {
  const auto unlabeled = static_cast<std::int32_t>(start.model.unlabeled_code);
  const Range own = Range{0, groups.codes.size()}.part(cluster.node.rank(), cluster.node.size());
  groups.codes.publish();  // no rank is still reading the old codes
  for (std::int32_t& code : slice(groups.codes.values(), own))
    code = code < 0 || classes[code] < 0 ? unlabeled : classes[code];
  groups.codes.publish();
  start.labels = {groups.codes.values(), start.model.options.n_classes, unlabeled,
                  labelling.n_samples_per_label};
  start.classification_ratio = static_cast<float>(labelling.classification_ratio);
  start.columns.codes[label_column] = std::move(groups.codes);
}

void extend_latent_file(const RunOutput& output, Index piece_cells, const LatentVisit& visit) {
  const Communicator& world = output.context.cluster.world;
  SharedOutput file(output.path, world);
  const ModelOptions& options = output.model.options;
  const Range all{0, output.split.n_cells()};
  for (Index round = 0; round < all.pieces(piece_cells * world.size()); ++round) {
    const Range cells = all.piece(round, piece_cells * world.size()).part(world.rank(), world.size());
    visit(file, cells, file.read("obsm/" + latent_key(options), cells, options.n_latent));
  }
  file.close();
}

void lay_out_predictions_of(const Hdf5Node& root, const RunStart& start, Reporter& reporter) {
  lay_out_predictions(root, start.model, start.model.registry.n_cells, reporter);
}

void add_predictions(const RunOutput& output) {
  const DataContext& context = output.context;
  const ModelOptions& options = output.model.options;
  const std::optional<LabelOptions>& labels = output.start.labels;
  Evaluators evaluators(output.model, context.team);
  std::array<Index, 2> validated{};  // labelled cells, and those of them that are predicted so
  std::vector<Index> sizes(options.n_classes);
  extend_latent_file(output, (1 << 20) / (options.n_latent + options.n_classes),
                     [&](const SharedOutput& file, Range cells, std::span<const float> means) {
                       const std::vector<std::int32_t> classes =
                           write_predictions(file, evaluators, cells, means);
                       for (const std::int32_t c : classes) ++sizes[c];
                       for (Index cell = cells.begin; labels && cell < cells.end; ++cell) {
                         if (!labels->is_labelled(cell)) continue;
                         const Confusion::Pair pair{labels->codes[cell], classes[cell - cells.begin]};
                         const bool validates = output.split.role(cell) == Role::validation;
                         output.labels.confusion.add(pair, validates);
                         validated[0] += validates ? 1 : 0;
                         validated[1] += validates && pair.first == pair.second ? 1 : 0;
                       }
                     });
  output.labels.confusion.collect(context.cluster.world);
  output.labels.predicted_columns.emplace_back("predicted_label");
  context.cluster.world.combine_each<Index>(validated, Combine::sum);
  context.cluster.world.combine_each<Index>(sizes, Combine::sum);
  for (Index c = 0; c < options.n_classes; ++c)
    output.labels.predicted.emplace_back(output.model.registry.categorical[label_column].categories[c],
                                         sizes[c]);
  if (validated[0] == 0) return;
  const double accuracy = static_cast<double>(validated[1]) / static_cast<double>(validated[0]);
  output.labels.validation_accuracy = accuracy;
  context.reporter.say(fmt::format("The predicted label is the given one for {:.1f}% of the {}.",
                                   100 * accuracy, counted(validated[0], "labelled validation cell")));
}

}  // namespace syncyte
