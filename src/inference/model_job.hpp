#pragma once

#include "inference/evaluators.hpp"
#include "inference/model_columns.hpp"
#include "inference/model_request.hpp"
#include "inference/stored_posteriors.hpp"
#include "job/file_command.hpp"

namespace syncyte {

class RankGpu;

// What `embed` and `de` work with.
struct ModelJob {
  const Communicator& world;
  ThreadTeam& team;
  const Model& model;
  const OutputFile& out;
  const DataOptions& options;
  const DataContext& context;
  const Dataset& dataset;
  Evaluators evaluators;
  StoredPosteriors stored;
  std::uint64_t digest = 0;  // of the counts that this rank has read
};

// What sets one of them apart.
struct ModelCommand {
  OutputKind kind;
  std::string groupby;
  std::string gene_list;
  bool decodes = false;
  Index paired_draws = 0;                   // on each side of a comparison
  std::function<void(const Model&)> check;  // it may refuse, before any data is read
};

// Collective over the world, as `write` is, which fills in the pending file from one pass over the counts.
void run_model_job(const ModelRequest& request, const ModelCommand& command, const Cluster& cluster,
                   Reporter& reporter, const std::function<void(ModelJob&)>& write);

// Collective over the world. Gives the evaluators this rank's GPU, if it has one that passes a check.
void try_gpu(RankGpu& gpu, Index max_draws, Evaluators& evaluators, const DataContext& context);

// Collective over the world. What each rank may use for tables that grow with the groups of cells.
Index table_budget(const RunOptions& running, const Cluster& cluster);

}  // namespace syncyte
