#pragma once

#include "commands/cluster/embedding.hpp"
#include "commands/cluster/graph_stages.hpp"
#include "training/run/run_record.hpp"

// The run.json of `cluster`, which docs/reference/outputs.md describes.
namespace syncyte {

// What a run must share with the one that it resumes. `values` are the embedding's.
Identity identify_clustering(const ClusterOptions& options, std::span<const float> values, Index width,
                             const std::optional<Restriction>& restriction);

// On the first rank: all but what job_json gives, the identity, and the times of reading and writing.
Json cluster_json(const GraphJob& job, const GraphResults& results, const InputEmbedding& embedding);

// Collective. The batch key of the run in `folder`; empty if it had none, or that is no run.
std::string batch_key_of_run(const std::filesystem::path& folder, const Communicator& ranks);

}  // namespace syncyte
