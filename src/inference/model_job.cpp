#include "inference/model_job.hpp"

#include "core/text.hpp"
#include "inference/evaluator_check.hpp"
#include "job/rank_gpu.hpp"

namespace syncyte {

// Ranks that would share a GPU are many for their node, and unless told otherwise have their CPUs to do
// better with.
void try_gpu(RankGpu& gpu, Index max_draws, Evaluators& evaluators, const DataContext& context) {
  if (!gpu) return;
  Reporter& reporter = context.reporter;
  const TrainedWeights model = evaluators.weights();
  if (model.layout.data.n_proteins > 0)
    return reporter.say("Using the CPUs, because totalVI uses a GPU only to train.");
  if (gpu.any_is_shared() && !gpu.is_required())
    return reporter.say("Using the CPUs, because the ranks outnumber the GPUs. --device cuda shares them.");
  max_draws = std::max(trial_draws, max_draws);
  std::unique_ptr<GpuEvaluator> evaluator;
  try {
    agree(context.cluster.world, [&] {
      evaluator = gpu.module().make_evaluator(model, max_draws, {.ranks_on_gpu = gpu.ranks_on_gpu()});
      if (const std::string fault = check_evaluator(*evaluator, model); !fault.empty())
        fail("The GPU failed its check against the CPUs: {}. Please report this; --device cpu avoids it.",
             fault);
    });
  } catch (const AgreedError& error) {
    return gpu.give_up_after(error);
  }
  reporter.say(
      fmt::format("Using {}, which agrees with the CPUs on a trial.", printable(gpu.info().value().name)));
  evaluators.use_gpu(std::move(evaluator), max_draws);
}

void run_model_job(const ModelRequest& request, const ModelCommand& command, const Cluster& cluster,
                   Reporter& reporter, const std::function<void(ModelJob&)>& write) {
  const Communicator& world = cluster.world;
  agree(world, [&] { require_between("--seed", request.seed, 0, std::numeric_limits<Index>::max()); });
  const Model model = open_model(request.model, world);
  if (command.check) agree(world, [&] { command.check(model); });
  RankGpu gpu(request.running, cluster, reporter);
  DataOptions options = options_for(model, request.data, world);
  options.groupby = command.groupby;
  options.takes_minified = !options.takes_proteins;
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
    const Index decoded =
        command.decodes ? std::min<Index>(4096, (1 << 25) / std::ssize(model.registry.genes)) : 0;
    try_gpu(gpu, std::max(decoded, command.paired_draws), job.evaluators, job.context);
    write(job);
    return Identities::of(file.dataset.identify(sum_digests(job.digest, world)), model);
  });
}

// Half is left for reading, and for summing a table over the ranks.
Index table_budget(const RunOptions& running, const Cluster& cluster) {
  return cluster.world.combine(memory_budget(running, cluster, 0) / 2 / cluster.node.size(), Combine::min);
}

}  // namespace syncyte
