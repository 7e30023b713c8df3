#include "model_job.hpp"

namespace syncyte {
namespace {

std::vector<std::string> files_read_by(const ModelRequest& request) {
  std::vector<std::string> files = request.inputs;
  for (const char* name : {"", "/model.h5", "/model.pt"}) files.push_back(request.model + name);
  files.push_back(request.data.obs);
  return files;
}

}  // namespace

ModelJob::ModelJob(const ModelRequest& request, const Cluster& cluster, Reporter& reporter)
    : world(cluster.world),
      team(choose_threads(request.running, cluster)),
      model(open_model(request.model, world)),
      out(request.out, files_read_by(request), request.running.overwrite, world),
      options(options_for(model, request.data, world)),
      context{cluster, team, reporter, choose_scratch(request.running, out.folder(), cluster),
              request.running.max_memory},
      dataset(request.inputs, options, context),
      evaluators(model, team) {
  out.require_not_among(dataset.inputs(), world);
  agree(world, [&] { require_between("--seed", request.seed, 0, std::numeric_limits<Index>::max()); });
}

// Half is left for reading, and for summing a table over the ranks.
Index table_budget(const RunOptions& running, const Cluster& cluster) {
  return cluster.world.combine(memory_budget(running, cluster, 0) / 2 / cluster.node.size(), Combine::min);
}

}  // namespace syncyte
