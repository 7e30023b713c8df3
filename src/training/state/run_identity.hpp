#pragma once

#include <map>

#include "training/data/atlas_view.hpp"

// What a run must have in common with the one that it resumes. Names and values are as a message gives them.
namespace syncyte {

using Identity = std::map<std::string, std::string>;

inline constexpr const char* starting_model_entry = "the model that it starts from";

// "former" if the run began under the first release's rules for labels: see KnownLabels.
inline constexpr const char* label_rules_entry = "the rules for labels";
// It follows the placement and K, so a finished run is not compared by it.
inline constexpr const char* split_entry = "the split, which may follow --placement,";

Identity identify_model(const ModelOptions& options);
// The model's options, and the training options that decide which cells are in which step.
// The schedule is among them unless it is `automatic`.
Identity identify_options(const TrainRequest& request);

// Collective over the world. It does not depend on the ranks, nor on the files that the cells came from.
Identity identify_data(const AtlasView& view, const Dataset& dataset, const DataIdentity& whole,
                       const CellColumns& columns, const Communicator& ranks, ThreadTeam& team);
// What the results have of the data, and the training does not depend on.
Identity identify_results(const DataIdentity& whole);

// Adds the entries that an older run's record lacks, as they held for it.
void bring_up_to_date(Identity& stored);

// Refuses if an entry of `now` has another value in `then`, which is of the run in `folder`.
void require_same(const Identity& now, const Identity& then, const std::filesystem::path& folder);

}  // namespace syncyte
