#pragma once

#include "commands/sweep/sweep.hpp"
#include "dataset/cell_columns.hpp"

// The models of a sweep, and the table of how they fared.
namespace syncyte {

struct ListedModel {
  std::string name;                 // of its folder
  std::vector<std::string> values;  // its category, if the atlas is split, and then its variant's
  TrainRequest request;
  std::int32_t code = 0;  // of that category
  double cost = 0;        // a guess, in no unit
};

struct ModelOutcome {
  enum class Status : std::uint8_t { unfinished, finished, failed };

  Status status = Status::unfinished;
  std::string error;
};
constexpr auto names_of(ModelOutcome::Status /*tag*/) {
  return std::array{"unfinished", "finished", "failed"};
}

// In the order of the table. `parts` has no codes unless the atlas is split.
std::vector<ListedModel> list_models(const SweepRequest& request, const CellGroups& parts,
                                     const Dataset& whole);

// runs.csv, from the folders of those that are finished.
std::string runs_csv(const SweepRequest& request, std::span<const ListedModel> models,
                     std::span<const ModelOutcome> outcomes);

}  // namespace syncyte
