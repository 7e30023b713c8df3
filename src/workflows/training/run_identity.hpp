#pragma once

#include <map>

#include "training_data.hpp"

// What a run must have in common with the one that it resumes. Names and values are as a message gives them.
namespace syncyte {

using Identity = std::map<std::string, std::string>;

inline constexpr const char* starting_model_entry = "the model that it starts from";

Identity identify_model(const ModelOptions& options);
// The model's options, and the training options that decide which cells are in which step.
// The schedule is among them unless it is `automatic`.
Identity identify_options(const TrainRequest& request);

// Collective over the world. It does not depend on the ranks, nor on the files that the cells came from.
Identity identify_data(const TrainingData& data, const CellColumns& columns, CellSource& cells,
                       const Communicator& ranks, ThreadTeam& team);

// Adds the entries that an older run's record lacks, as they held for it.
void bring_up_to_date(Identity& stored);

// Refuses if an entry of `now` has another value in `then`, which is of the run in `folder`.
void require_same(const Identity& now, const Identity& then, const std::filesystem::path& folder);

}  // namespace syncyte
