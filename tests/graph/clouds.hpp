#pragma once

#include <random>

#include "engine/engines.hpp"
#include "graph/search/neighbour_index.hpp"
#include "support/checks.hpp"

// What the tests of the graph share.
namespace syncyte::test {

struct Workers {
  Workers(const Communicator& ranks, int threads)
      : cluster(ranks), team(threads), crew(cluster.node, cluster, team) {}

  Cluster cluster;
  ThreadTeam team;
  Crew crew;
};

// Points about `n_groups` centres. Point i is in group i % n_groups.
struct Cloud {
  Cloud(Index size, Index n_axes, Index n_groups, float spread, unsigned seed)
      : width(n_axes), values(size * width) {
    std::mt19937 bits(seed);
    std::normal_distribution<float> normal;
    std::vector<float> centres(n_groups * width);
    for (float& value : centres) value = spread * normal(bits);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = centres[i % centres.size()] + normal(bits);
  }

  Points points() const { return {values.data(), std::ssize(values) / width, width}; }

  Index width;
  std::vector<float> values;
};

template <class T>
std::vector<T> copy_of(const SharedArray<T>& array) {
  return {array.values().begin(), array.values().end()};
}

// It ends on the best one, which is the default.
template <class Check>
void on_every_instruction_set(const Check& check) {
  std::vector<std::string> targets = simd_targets();
  std::ranges::reverse(targets);
  for (const std::string& target : targets) {
    SCOPED_TRACE(target);
    use_simd_target(target);
    check();
  }
}

}  // namespace syncyte::test
