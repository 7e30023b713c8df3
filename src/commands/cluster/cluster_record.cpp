#include "commands/cluster/cluster_record.hpp"

#include <fmt/ranges.h>

#include <fstream>

#include "commands/cluster/graph_file.hpp"
#include "io/bytes/digest.hpp"
#include "parallel/agreement.hpp"
#include "training/run/record_parts.hpp"

namespace syncyte {
namespace {

Json cluster_options_json(const ClusterRequest& request) {
  Json options{{"data", Json::array({without_secrets(request.latent)})}, {"out", request.out}};
  const auto add = [&](const char* name, const auto& value) { options[name] = option_json(value); };
  ClusterOptions::fields(request.graph, add);
  for (const auto& [name, value] : {std::pair{"modality", &request.data.modality},
                                    {"encoding", &request.data.encoding},
                                    {"obs", &request.data.obs},
                                    {"cells", &request.data.cells},
                                    {"batch_key", &request.data.batch_key}})
    add(name, *value);
  add("more_obs", request.data.more_obs);
  add("listed_only", request.data.listed_only);
  RunOptions::fields(request.running, add);
  for (const char* const unused : {"engine", "device", "precision", "simd", "placement"})
    options.erase(unused);
  return options;
}

}  // namespace

Identity identify_clustering(const ClusterOptions& options, std::span<const float> values, Index width,
                             const std::optional<Restriction>& restriction) {
  return {
      {"the command", "cluster"},
      {"the embedding", fmt::format("{} x {}, with the digest {}", with_commas(std::ssize(values) / width),
                                    width, in_hex(Digest().add(values).value()))},
      {"--n-neighbors", std::to_string(options.n_neighbors)},
      {"--resolution", fmt::format("{}", fmt::join(options.resolution, ","))},
      {"the digest of --restrict-to", restriction ? in_hex(restriction->digest()) : "none"},
      {"--umap", fmt::format("{}", options.umap)},
      {"--min-dist", fmt::format("{}", options.min_dist)},
      {"--seed", std::to_string(options.seed)}};
}

Json cluster_json(const GraphJob& job, const GraphResults& results, const InputEmbedding& embedding) {
  Json clusterings = Json::array();
  for (std::size_t i = 0; const std::string& key : cluster_keys(job.request.graph)) {
    const Clustering& clustering = results.state.clusterings[i];
    clusterings.push_back({{"key", key},
                           {"resolution", job.resolutions[i++]},
                           {"clusters", clustering.n_clusters},
                           {"modularity", clustering.modularity}});
  }
  return {{"command", "cluster"},
          {"cells", results.graph.size()},
          {"use_rep", embedding.name()},
          {"dimensions", embedding.width()},
          {"edges", results.graph.to.size() / 2},
          {"clusterings", clusterings},
          {"neighbors_seconds", results.neighbours_seconds},
          {"leiden_seconds", results.leiden_seconds},
          {"umap_seconds", results.umap_seconds},
          {"options", cluster_options_json(job.request)}};
}

std::string batch_key_of_run(const std::filesystem::path& folder, const Communicator& ranks) {
  std::string key;
  on_first_rank(ranks, [&] {
    const Json record = Json::parse(std::ifstream(folder / "run.json"), nullptr, false);
    for (const char* const path : {"/options/batch_key", "/scores/batch_key", "/batch_key"}) {
      const Json::json_pointer place(path);
      if (record.contains(place) && record[place].is_string()) key = record[place];
    }
  });
  return ranks.broadcast(key);
}

}  // namespace syncyte
