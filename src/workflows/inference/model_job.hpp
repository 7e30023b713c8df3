#pragma once

#include "evaluators.hpp"
#include "model_columns.hpp"
#include "outputs/output_file.hpp"
#include "syncyte/workflows/model_request.hpp"

namespace syncyte {

// What `embed` and `de` start from: the model, the output file and the data, opened in that order.
struct ModelJob {
  // Collective over the world.
  ModelJob(const ModelRequest& request, const Cluster& cluster, Reporter& reporter);

  const Communicator& world;
  ThreadTeam team;
  Model model;
  OutputFile out;
  DataOptions options;
  DataContext context;
  Dataset dataset;
  Evaluators evaluators;
};

// Collective over the world. What each rank may use for tables that grow with the groups of cells.
Index table_budget(const RunOptions& running, const Cluster& cluster);

}  // namespace syncyte
