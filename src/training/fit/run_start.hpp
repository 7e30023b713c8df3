#pragma once

#include "model/model.hpp"
#include "optimizer/schedule.hpp"
#include "sampler/labelled_sampler.hpp"
#include "training/state/run_identity.hpp"

// What a command gives a fit to start from.
namespace syncyte {

struct RunStart {
  CellColumns columns;
  Model model;  // with no tensors, it starts from a random draw
  ParameterLayout layout;
  Mode mode = Mode::training;
  std::optional<LabelOptions> labels;  // none if no cell has one
  float classification_ratio = 0;
  std::optional<Index> default_epochs;  // of scvi-tools' schedule
  Task task = Task::model;
  Identity of_results;        // what else they depend on, and the training does not
  Index first_new_batch = 0;  // those before it were in the model that the run starts from
  bool is_untrained = false;  // its tensors are a random draw, which the fast schedule may improve on

  bool starts_afresh() const { return model.tensors.empty() || is_untrained; }
};

// Its layout is the model's, with an adversary if it is to have one.
RunStart start_from(Model model, CellColumns columns, const TrainingOptions& options);

}  // namespace syncyte
