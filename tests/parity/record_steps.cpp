// record_steps DATA MODEL ENGINE STEPS CELLS OUT.h5 [evaluation | adversary]
//
// Takes Adam steps from a saved model, each on the next CELLS cells of DATA. It records the noise that they
// used, their losses, the first one's gradient and the last one's weights, for test_mathematics.py to repeat
// in scvi-tools. For scANVI, the labelled block of each step is the labelled among the next step's cells.
// For SOLO, the features are columns of obs, named by their numbers.
#include <cstdio>
#include <numeric>

#include "dataset/dataset.hpp"
#include "dataset/store.hpp"
#include "engine/engines.hpp"
#include "io/containers/hdf5/hdf5.hpp"
#include "model/model.hpp"
#include "optimizer/schedule.hpp"
#include "parallel/session.hpp"

namespace syncyte {
namespace {

constexpr float kl_weight = 0.4F;

DataOptions options_of(const Registry& registry) {
  DataOptions options{.layer = registry.layer,
                      .batch_key = registry.categorical[batch_column].key,
                      .labels_key = registry.categorical[label_column].key,
                      .size_factor_key = registry.size_factor_key,
                      .continuous_covariate_keys = registry.continuous_keys};
  options.proteins = registry.proteins.place;
  options.takes_proteins = registry.proteins.size() > 0;
  for (const auto& column : std::span(registry.categorical).subspan(first_covariate_column))
    options.categorical_covariate_keys.push_back(column.key);
  return options;
}

void write_tensors(const Hdf5Node& group, const std::vector<Tensor>& tensors) {
  for (const Tensor& tensor : tensors) group.add_array<float>(tensor.name, tensor.shape, tensor.values);
}

void write_noise(const Hdf5Node& group, const ParameterLayout& layout, const Noise& noise, CellList cells) {
  const auto write = [&](const std::string& name, Index width, const auto& draw) {
    std::vector<float> values(cells.size() * width);
    for (Index i = 0; i < std::ssize(cells); ++i) draw(cells[i], slice(values, {i * width, (i + 1) * width}));
    group.add_array<float>(name, {std::ssize(cells), width}, values);
  };
  write("z", layout.options.n_latent, [&](Index cell, std::span<float> row) { noise.latent(cell, row); });
  write("library", 1, [&](Index cell, std::span<float> row) { row[0] = noise.library(cell); });
  if (const Index n = layout.data.n_proteins; n > 0)
    write("background", n, [&](Index cell, std::span<float> row) { noise.background(cell, row); });
  for (const Layer& layer : layout.hidden_layers) {
    const Matrix& matrix = layer.linear.matrix;
    const std::string& name = std::ranges::find(layout.modules, matrix.offset, [](const Module& module) {
                                return module.matrix().offset;
                              })->name;
    if (layer.dropout_rate == 0) continue;
    write(name.substr(0, name.rfind('.')), matrix.columns,
          [&](Index cell, std::span<float> row) { noise.dropout(cell, layer.id, layer.dropout_rate, row); });
  }
}

void record(const std::vector<std::string>& arguments) {
  const Model model = open_model(arguments.at(1));
  const Mode mode = arguments.size() > 6 && arguments[6] == "evaluation" ? Mode::evaluation : Mode::training;
  ModelOptions trained = model.options;
  trained.has_adversary = arguments.size() > 6 && arguments[6] == "adversary";
  const ParameterLayout layout(trained, model.registry.shape());
  AlignedVector<float> weights(layout.n_weights);
  AlignedVector<float> gradient(layout.n_weights);
  std::vector<float> statistics(layout.n_statistics);
  std::vector<float> block_statistics(layout.n_statistics);
  initialize_weights(layout, 0, weights);
  initialize_statistics(layout, statistics);
  overlay_tensors(layout, model.tensors, weights, statistics);

  const Cluster cluster(Communicator::world());
  ThreadTeam team(1);
  Reporter silent;
  const Dataset dataset({arguments.at(0)}, options_of(model.registry), {cluster, team, silent, "."});
  CellColumns columns = load_cell_columns(dataset, options_of(model.registry), cluster);
  columns.load_proteins(dataset, model.options.totalvi.override_missing_proteins, cluster);
  const auto rows =
      load_resident_rows(*dataset.open_counts(team),
                         {Permutation(dataset.n_cells(), 0), {}, 1 << 20, 1 << 30}, cluster, team, silent);
  std::vector<Index> cells(std::stoi(arguments.at(4)));
  Store store(columns, *rows);
  const auto engine =
      make_engine(from_name<EngineKind>(arguments.at(2)).value_or(EngineKind::cpu),
                  {layout, model.library_prior, weights, statistics, store, std::ssize(cells), team});

  const Hdf5Node out = Hdf5Node::create(arguments.at(5));
  out.set_number<double>("kl_weight", kl_weight);
  write_tensors(out.add_group("start"), to_tensors(layout, weights, statistics));
  const TrainingOptions defaults;
  Adam adam(weights, {0, layout.n_weights}, defaults.weight_decay, Schedule(defaults, 1, 1, 1).epsilon());
  for (Index step = 0; step < std::stoi(arguments.at(3)); ++step) {
    std::iota(cells.begin(), cells.end(), step * std::ssize(cells));
    const CellList block = cells;
    std::vector<Index> with_labels;
    for (const Index cell : cells) {
      const Index next = cell + std::ssize(cells);
      if (model.is_scanvi() && columns.codes[label_column][next] != model.unlabeled_code)
        with_labels.push_back(next);
    }
    const CellList labelled = with_labels;
    const Pass pass{mode,      Noise(0, Purpose::training, step),
                    kl_weight, 1 / static_cast<float>(cells.size()),
                    gradient,  block_statistics,
                    nullptr,   {&labelled, 1}};
    const LossTerms terms = engine->run({&block, 1}, pass);
    const Hdf5Node group = out.add_group(std::to_string(step));
    group.set_number(
        "loss", (terms.loss(kl_weight) + pass.classification_ratio * terms.classification) / terms.cells);
    group.set_number("kl", terms.kl() / terms.cells);
    write_noise(group, layout, pass.noise, cells);
    if (model.is_scanvi())
      write_noise(out.add_group(fmt::format("{} labelled", step)), layout, pass.noise, labelled);
    for (Index c = 0; c < model.options.n_classes; ++c)
      write_noise(out.add_group(fmt::format("{} class {}", step, c)), layout, pass.noise.of_class(c), cells);
    if (step == 0) write_tensors(out.add_group("gradient"), to_tensors(layout, gradient, {}));
    adam.next_step(1e-3).apply(0, gradient);
    for (std::size_t i = 0; i < statistics.size() && mode == Mode::training; ++i)
      statistics[i] += batch_norm_momentum * (block_statistics[i] - statistics[i]);
  }
  write_tensors(out.add_group("weights"), to_tensors(layout, weights, statistics));
}

}  // namespace
}  // namespace syncyte

int main(int argc, char** argv) try {
  const syncyte::MpiSession session;
  syncyte::record({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
