#pragma once

#include "commands/run/run.hpp"
#include "job/shared_output.hpp"
#include "training/request.hpp"

// What `annotate`, `map` and `train --init-from` share: runs that start from a trained model, and may have
// labels.
namespace syncyte {

// A model's registry, as that of a run on this dataset.
Registry registry_on(const Dataset& dataset, Registry registry);
// The cells in each group.
std::vector<Index> group_sizes(const CellGroups& groups);

// Recipe::lay_out for scANVI.
void lay_out_predictions_of(const Hdf5Node& root, const RunStart& start, Reporter& reporter);

// Each of these is collective over the world.

// Refuses a model that scvi-tools could not take on to scANVI or scArches.
void require_extensible(const Model& model, std::string_view command, const Communicator& ranks);
// `given`, for this model.
TrainRequest request_for(const Model& model, TrainRequest given, const Communicator& ranks);
// With no functions yet.
Recipe recipe_for(std::string_view command, const std::string& path, const Model& model,
                  const Communicator& ranks);
// The same for a run with labels. Refuses options that are out of range.
Recipe recipe_for(std::string_view command, const std::string& path, const Model& model,
                  const LabellingOptions& labelling, const Communicator& ranks);

// Gives the run these labels. `classes` has the model's code for each group.
void set_labels(RunStart& start, CellGroups groups, std::span<const std::int32_t> classes,
                const LabellingOptions& labelling, const Cluster& cluster);

// Calls visit(file, cells, their latent) for pieces of up to `piece_cells` that cover the cells once between
// the ranks, and equally often on all.
using LatentVisit = std::function<void(const SharedOutput&, Range, std::span<const float>)>;
void extend_latent_file(const RunOutput& output, Index piece_cells, const LatentVisit& visit);

// Fills in scANVI's predictions, and says how they agree with the labels.
void add_predictions(const RunOutput& output);

}  // namespace syncyte
