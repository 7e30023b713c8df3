#include "cli/cluster_command.hpp"

#include "cli/data_options.hpp"
#include "cli/shared_options.hpp"
#include "commands/cluster/cluster.hpp"
#include "parallel/agreement.hpp"

namespace syncyte::cli {
namespace {

void run_cluster(const Invocation& call) {
  ClusterRequest request;
  ClusterOptions& graph = request.graph;
  OptionSet set("cluster");
  add_output_options(set, request.out, request.running, "DIR", "the folder for the results");
  set.heading("Graph");
  set.add("use-rep", graph.use_rep, "KEY",
          "the embedding in obsm to use (default: X_scANVI, X_scVI, X_totalVI or X_pca)");
  set.add("n-neighbors", graph.n_neighbors, "N",
          "the size of each cell's neighbourhood, counting the cell itself");
  set.add("resolution", graph.resolution, "X,Y",
          "Leiden's resolution, or several; a higher one gives more clusters (default 1)");
  set.add("restrict-to", graph.restrict_to, "COLUMN",
          "cluster only the cells of some categories of this column, and write leiden_R");
  set.add("restrict-categories", graph.restrict_categories, "A,B", "the categories of --restrict-to");
  set.add("umap", graph.umap, "", "compute a UMAP");
  set.add("min-dist", graph.min_dist, "X", "how close cells may lie in the UMAP, from 0 to 1");
  set.add("seed", graph.seed, "N", "the random seed");
  set.heading("Data");
  add_modality_option(set, request.data);
  add_encoding_option(set, request.data);
  add_obs_option(set, request.data);
  add_cells_option(set, request.data);
  set.add_key("batch-key", request.data.batch_key,
              "the column of obs with each cell's batch, for the report (default: the run's)");
  set.heading("Running");
  add_resume_options(set, request.running);
  set.add("report", request.running.report, "",
          "write report.html, with the UMAP and each cluster's batches");
  add_threads_option(set, request.running);
  add_memory_options(set, request.running);
  std::vector<std::string> inputs;
  if (!parse_command(call, set, &inputs, &request.out)) return;
  agree(call.cluster.world, [&] {
    if (inputs.size() > 1)
      refuse(
          "syncyte cluster takes one input, and is given {}. Put their cells in one file with syncyte embed.",
          list_names(inputs));
  });
  request.latent = inputs[0];
  cluster_cells(request, call.cluster, call.console);
}

}  // namespace

Command cluster_command() {
  return {"cluster", "LATENT --out DIR [options]",
          "Find every cell's neighbours, its Leiden cluster and its place in a UMAP",
          "  syncyte cluster run --out clusters\n"
          "  syncyte cluster atlas.h5ad --use-rep X_pca --resolution 0.5,1,2 --out clusters\n"
          "  syncyte cluster clusters --restrict-to leiden --restrict-categories 3 --out finer",
          run_cluster};
}

}  // namespace syncyte::cli
