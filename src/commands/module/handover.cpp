#include "commands/module/handover.hpp"

#include "network/freezing.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {

Handover::Handover(const std::filesystem::path& path, Index seed, const Cluster& cluster)
    : cluster_(cluster),
      file_(Hdf5Node::open(path)["fit"]),
      shuffle_(cell_shuffle(file_["rows"].rows(), seed)) {}

template <class T>
SharedArray<T> Handover::load(const std::string& name) const {
  if (!file_.has(name)) return {};
  const Hdf5Node stored = file_[name];
  const Index width = stored.shape().size() > 1 ? stored.shape()[1] : 1;
  SharedArray<T> array(cluster_, shuffle_.size() * width, "a column of obs");
  share_pieces(shuffle_.size(), cluster_.node, cluster_.world, [&](Range slots) {
    std::vector<T> values(slots.size() * width);
    stored.read<T>(slots, values);
    for (Index i = 0; i < slots.size(); ++i)
      std::copy_n(&values[i * width], width, &array[shuffle_(slots.begin + i) * width]);
  });
  array.publish();
  return array;
}

template SharedArray<Index> Handover::load(const std::string& name) const;

CellColumns Handover::load_columns(const Registry& registry) const {
  const DataShape shape = registry.shape();
  CellColumns columns{.registry = registry, .size_factors = load<float>("size_factors")};
  for (Index column = 0; column < shape.n_code_columns(); ++column) {
    const auto codes =
        columns.codes.emplace_back(load<std::int32_t>(fmt::format("codes_{}", column))).values();
    const Range known{0, shape.n_categories[column]};
    agree(cluster_.world, [&] {
      if (!std::ranges::all_of(codes, [&](Index code) { return known.contains(code); }))
        refuse("the AnnData has categories that the model lacks");
    });
  }
  for (Index column = 0; column < shape.n_continuous; ++column)
    columns.continuous.push_back(load<float>(fmt::format("continuous_{}", column)));
  if (shape.n_proteins > 0) columns.proteins = ProteinStore(load<float>("proteins"), shape.n_proteins);
  return columns;
}

RunStart Handover::start_from(Model model, const TrainingOptions& options,
                              const LabellingOptions& labelling) const {
  const Hdf5Node rates = file_["dropout"];
  for (const std::string& stack : rates.children())
    model.options.dropout_of_stacks[stack] = rates[stack].read_all<double>().at(0);
  agree(cluster_.world, [&] { check(model.options); });
  CellColumns columns = load_columns(model.registry);
  RunStart start = syncyte::start_from(std::move(model), std::move(columns), options);
  agree(cluster_.world, [&] {
    const Hdf5Node stored = file_["trains"];
    std::vector<Tensor> masks;
    for (const std::string& name : stored.children())
      masks.push_back({name, stored[name].shape(), stored[name].read_all<float>()});
    freeze_by_masks(start.layout, std::move(masks));
  });

  const bool is_frozen = !start.layout.frozen_rows.empty();
  start.is_untrained = number("is_untrained") != 0 && !is_frozen;
  start.first_new_batch = start.layout.data.n_categories[batch_column];
  if (start.model.is_scanvi() && !start.is_untrained) start.task = Task::classes;
  if (is_frozen) start.task = Task::mapping;
  // The fast schedule's rates need batch norm, unless only a query's few weights train.
  if (number("is_training") == 0 && (is_frozen || options.schedule != ScheduleKind::fast))
    start.mode = Mode::evaluation;
  const LabelOptions labels{start.columns.codes[label_column].values(), start.model.options.n_classes,
                            start.model.unlabeled_code, labelling.n_samples_per_label};
  for (Index cell = 0; start.model.is_scanvi() && !start.labels && cell < shuffle_.size(); ++cell) {
    if (labels.is_labelled(cell)) start.labels = labels;
  }
  start.classification_ratio = static_cast<float>(labelling.classification_ratio);
  return start;
}

}  // namespace syncyte
