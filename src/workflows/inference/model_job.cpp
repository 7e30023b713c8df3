#include "model_job.hpp"
#include "syncyte/parallel/agreement.hpp"

namespace syncyte {

void run_model_job(const ModelRequest& request, const ModelCommand& command, const Cluster& cluster,
                   Reporter& reporter, const std::function<void(ModelJob&)>& write) {
  const Communicator& world = cluster.world;
  agree(world, [&] { require_between("--seed", request.seed, 0, std::numeric_limits<Index>::max()); });
  const Model model = open_model(request.model, world);
  DataOptions options = options_for(model, request.data, world);
  options.groupby = command.groupby;
  options.takes_minified = true;
  const FileCommand files{request.inputs,
                          options,
                          request.running,
                          request.out,
                          command.kind,
                          {request.model, request.model + "/model.h5", request.model + "/model.pt",
                           model_file_at(request.model), command.gene_list}};
  run_file_command(files, cluster, reporter, [&](const FileJob& file) {
    ThreadTeam& team = file.context.team;
    ModelJob job{world,        team,          model,
                 file.out,     options,       file.context,
                 file.dataset, {model, team}, {file.dataset, model, file.context}};
    write(job);
    return Identities::of(file.dataset.identify(sum_digests(job.digest, world)), model);
  });
}

// Half is left for reading, and for summing a table over the ranks.
Index table_budget(const RunOptions& running, const Cluster& cluster) {
  return cluster.world.combine(memory_budget(running, cluster, 0) / 2 / cluster.node.size(), Combine::min);
}

}  // namespace syncyte
