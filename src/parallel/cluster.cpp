#include "parallel/cluster.hpp"

#include <cmath>

#include "core/machine.hpp"

namespace syncyte {

Cluster::Cluster(Communicator ranks)
    : world(ranks), node(world.split_by_node()), lane(world.split(node.rank())) {
  n_lanes = static_cast<int>(world.combine<Index>(node.size(), Combine::min));
  node_index = node.gather_all(lane.rank())[0];
  const std::vector<int> node_of_rank = world.gather_all(node_index);
  ranks_of_node.resize(std::ranges::max(node_of_rank) + 1);
  for (int rank = 0; rank < world.size(); ++rank) ranks_of_node[node_of_rank[rank]].push_back(rank);
}

std::vector<Index> Cluster::ranks_on_each_cpu() const {
  const std::vector<int> cpus = allowed_cpus();
  std::vector<Index> ranks(node.combine<Index>(cpus.back() + 1, Combine::max));
  for (const int cpu : cpus) ranks[cpu] = 1;
  node.combine_each(std::span(ranks), Combine::sum);
  return ranks;
}

double Cluster::fair_cpus() const {
  const std::vector<Index> ranks = ranks_on_each_cpu();
  double share = 0;
  for (const int cpu : allowed_cpus()) share += 1 / static_cast<double>(ranks[cpu]);
  return std::min(share, cpu_limit() / node.size());
}

int Cluster::share_of_cpus() const {
  const double share = std::min(fair_cpus(), positive_variable("SYNCYTE_THREADS").value_or(INFINITY));
  return std::max(1, static_cast<int>(std::floor(share + 1e-6)));
}

}  // namespace syncyte
