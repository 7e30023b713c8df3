#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "parallel/communicator.hpp"

namespace syncyte {

// What the job's lower layers need of the program around them.
struct Surroundings {
  std::function<void(const std::string&)> warn = [](const std::string& /*line*/) {};
  std::filesystem::path scratch = "/tmp";  // for windows that /dev/shm has no room for
  bool windows_overflowed = false;
  int ranks_before = 0;  // on this node, in the job's other groups of ranks
};

// The job's ranks, and how they sit on nodes. Nodes may have different numbers of ranks.
struct Cluster {
  // Collective over `ranks`.
  explicit Cluster(Communicator ranks);

  Communicator world;
  Communicator node;
  // One rank from each node: those with this rank's number in theirs. It spans all nodes if
  // node.rank() < n_lanes, which holds for each node's first rank.
  Communicator lane;
  int n_lanes = 1;
  int node_index = 0;
  std::vector<std::vector<int>> ranks_of_node;
  std::shared_ptr<Surroundings> surroundings = std::make_shared<Surroundings>();

  int n_nodes() const { return static_cast<int>(ranks_of_node.size()); }

  // Collective. By CPU, how many of the node's ranks may run on it.
  std::vector<Index> ranks_on_each_cpu() const;
  // Collective. This rank's fair share of the CPUs that it may run on, within any limit of the node.
  double fair_cpus() const;
  // The same in whole CPUs, at least one, and at most the variable SYNCYTE_THREADS.
  int share_of_cpus() const;
};

}  // namespace syncyte
