#include "reducer/reducer.hpp"

#include <gmock/gmock.h>

#include "core/aligned.hpp"
#include "core/random.hpp"

namespace syncyte {
namespace {

// Whole numbers, so that their sum does not depend on its order.
float gradient_of(int rank, Index step, Index weight) {
  return static_cast<float>(RandomStream(rank, weight, step).bits() % 9) - 4;
}

TEST(Ranks, ReduceToOneRanksUpdateOfTheSum) {
  const Cluster cluster(Communicator::world());
  const ParameterLayout layout({.n_hidden = 3}, {70, {2, 1}});
  ThreadTeam team(2);
  Reducer reducer(cluster, layout, 1);
  Adam adam(reducer.weights(), reducer.owned(), 1e-6, 0.01);
  AlignedVector<float> expected(layout.n_weights);
  Adam alone(expected, {0, layout.n_weights}, 1e-6, 0.01);

  for (Index step = 0; step < 3; ++step) {
    AlignedVector<float> sum(layout.n_weights);
    for (Index i = 0; i < layout.n_weights; ++i) {
      reducer.gradient()[i] = gradient_of(cluster.world.rank(), step, i);
      for (int rank = 0; rank < cluster.world.size(); ++rank) sum[i] += gradient_of(rank, step, i);
    }
    reducer.extras()[0] = 2;
    EXPECT_EQ(reducer.reduce_and_update(adam.next_step(1e-3), team)[0], 2 * cluster.world.size());
    alone.next_step(1e-3).apply(0, sum);
    EXPECT_TRUE(std::ranges::equal(reducer.weights(), expected));
  }
}

}  // namespace
}  // namespace syncyte
