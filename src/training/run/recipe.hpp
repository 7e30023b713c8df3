#pragma once

#include "training/data/atlas_view.hpp"
#include "training/fit/run_start.hpp"
#include "training/run/confusion.hpp"

// What tells `train`, `annotate` and `map` apart. All else about their runs is the same.
namespace syncyte {

// What run.json and the report say of the labels that a run predicts.
struct LabelFacts {
  std::vector<std::pair<Category, Index>> predicted;  // each class, and its cells
  std::optional<double> validation_accuracy;
  Confusion confusion;                         // on the first rank
  std::vector<std::string> predicted_columns;  // of obs
  std::string reference_picture;  // on the first rank: the query on its reference's UMAP, as JSON
};

// A run's latent.h5ad once the latent is in it, still under its temporary name.
struct RunOutput {
  const std::filesystem::path& path;
  const RunStart& start;
  const Model& model;
  const AtlasView& view;
  const Split& split;
  const DataContext& context;
  LabelFacts& labels;
};

// `start` and `add_outputs` are collective over the world.
struct Recipe {
  std::string_view command;
  std::vector<std::string> other_inputs;  // files that the run must not replace, the model first
  Identity options;                       // the command's own, which a run that resumes must share
  std::function<RunStart(const Dataset&, const DataContext&)> start;
  // Before the training, the first rank adds to latent.h5ad all that `add_outputs` will fill in.
  std::function<void(const Hdf5Node& root, const RunStart&, Reporter&)> lay_out;
  std::function<void(const RunOutput&)> add_outputs;
  std::shared_ptr<InputWatch> watch = std::make_shared<InputWatch>();
  const HeldPart* part = nullptr;  // for one of many models
};

}  // namespace syncyte
