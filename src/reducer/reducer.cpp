#include "reducer/reducer.hpp"

#include <array>
#include <memory>
#include <numeric>

#include "core/stopwatch.hpp"

namespace syncyte {
namespace {

// `sum` may be `first`.
void add(std::span<const float> first, const float* second, float* sum) {
  for (std::size_t i = 0; i < first.size(); ++i) sum[i] = first[i] + second[i];
}

}  // namespace

Reducer::Reducer(const Cluster& cluster, const ParameterLayout& layout, Index n_extras, float gradient_clip)
    : cluster_(cluster),
      n_weights_(layout.n_weights),
      stride_(n_weights_ + round_up(n_extras, panel_width)),
      // Finding the touched rows costs a pass and a small reduction, which a few categories would not repay.
      sends_only_touched_rows_(cluster.n_nodes() > 1 && 4 * layout.n_category_weights > n_weights_),
      window_(cluster, n_weights_ + cluster.node.size() * stride_, "the weights and gradients"),
      shared_window_(cluster, 1, "a barrier"),
      shared_(shared_window_.values().data()),
      gradient_clip_(gradient_clip),
      squares_(cluster, cluster.node.size(), "a sum"),
      summed_extras_(n_extras) {
  if (cluster.node.is_first()) std::construct_at(shared_, cluster.node.size());
  shared_window_.publish();

  std::ranges::fill(buffer_of(cluster.node.rank()), 0);
  std::ranges::fill(slice(weights(), owned()), 0);
  window_.publish();
  if (sends_only_touched_rows_ && cluster.node.rank() < cluster.n_lanes) {
    const Index rows = divide_up(stride_ / panel_width, cluster.n_lanes);
    touched_.resize(divide_up(rows, 8));
    packed_.resize(rows * panel_width);
  }
}

// Calls take(offset, sum, thread) for tiles of this rank's slice, summed in rank order over the node's first
// `n_ranks`. It passes over a tile whose rows are all frozen.
template <class Take>
void Reducer::sum_own_slice(int n_ranks, std::span<const std::uint8_t> frozen_rows, ThreadTeam& team,
                            const Take& take) const {
  constexpr Index tile_size = 16 * panel_width;
  const Range own = owned();
  team.share_out([&](int thread) {
    alignas(cache_line_bytes) std::array<float, tile_size> buffer;
    const Range tiles = Range{0, own.pieces(tile_size)}.part(thread, team.size());
    for (Index i = tiles.begin; i < tiles.end; ++i) {
      const Range tile = own.piece(i, tile_size);
      const Range rows{tile.begin / panel_width, tile.end / panel_width};
      if (!frozen_rows.empty() && std::ranges::count(slice(frozen_rows, rows), 0) == 0) continue;
      std::span<const float> sum = slice(buffer_of(0), tile);
      for (int rank = 1; rank < n_ranks; ++rank) {
        add(sum, &buffer_of(rank)[tile.begin], buffer.data());
        sum = std::span(buffer).first(sum.size());
      }
      take(tile.begin, sum, thread);
    }
  });
}

// The node's sum is in its first rank's buffer. Each lane of ranks reduces one part of it.
void Reducer::sum_between_nodes() {
  const Range rows = Range{0, stride_ / panel_width}.part(cluster_.node.rank(), cluster_.n_lanes);
  const auto row = [&](Index i) { return buffer_of(0).subspan((rows.begin + i) * panel_width, panel_width); };
  const auto combine = [this](auto values, Combine how) {
    cluster_.lane.combine_each(values, how);
    bytes_sent_ += static_cast<Index>(values.size_bytes());
  };
  if (!sends_only_touched_rows_) {
    return combine(slice(buffer_of(0), {rows.begin * panel_width, rows.end * panel_width}), Combine::sum);
  }

  const auto bit = [](Index i) { return static_cast<std::uint8_t>(1U << static_cast<unsigned>(i % 8)); };
  std::ranges::fill(touched_, 0);
  for (Index i = 0; i < rows.size(); ++i) {
    int nonzero = 0;
    for (const float value : row(i)) nonzero |= static_cast<int>(value != 0);
    if (nonzero != 0) touched_[i / 8] |= bit(i);
  }
  combine(std::span(touched_), Combine::bit_or);
  auto end = packed_.begin();
  for (Index i = 0; i < rows.size(); ++i) {
    if ((touched_[i / 8] & bit(i)) != 0) end = std::ranges::copy(row(i), end).out;
  }
  combine(std::span(packed_.begin(), end), Combine::sum);
  auto next = packed_.begin();
  for (Index i = 0; i < rows.size(); ++i) {
    if ((touched_[i / 8] & bit(i)) != 0) next = std::ranges::copy_n(next, panel_width, row(i).begin()).in;
  }
}

float Reducer::length_of_sum(int n_ranks, ThreadTeam& team) {
  std::array<double, 256> by_thread{};
  sum_own_slice(n_ranks, {}, team, [&](Index /*offset*/, std::span<const float> sum, int thread) {
    const Index n = std::ssize(sum);
    float squares = 0;
#pragma omp simd reduction(+ : squares)
    for (Index i = 0; i < n; ++i) squares += sum[i] * sum[i];
    by_thread.at(thread) += squares;
  });
  squares_[cluster_.node.rank()] = std::reduce(by_thread.begin(), by_thread.end());
  meet();
  return static_cast<float>(std::sqrt(std::reduce(squares_.values().begin(), squares_.values().end())));
}

std::span<const float> Reducer::reduce_and_update(AdamStep update, ThreadTeam& team) {
  Stopwatch watch;
  const auto meet_after = [&](double& phase) {
    phase += watch.lap();
    meet();
    seconds_.wait_for_ranks += watch.lap();
  };
  const auto sum_extras = [this](int n_ranks) {
    std::ranges::fill(summed_extras_, 0);
    for (int rank = 0; rank < n_ranks; ++rank)
      add(summed_extras_, buffer_of(rank).data() + n_weights_, summed_extras_.data());
  };

  meet_after(seconds_.sum_and_update);
  int n_parts = cluster_.node.size();
  if (cluster_.n_nodes() > 1) {
    if (n_parts > 1) {
      sum_own_slice(n_parts, update.frozen_rows, team,
                    [this](Index offset, std::span<const float> sum, int /*thread*/) {
                      std::ranges::copy(sum, &buffer_of(0)[offset]);
                    });
      if (cluster_.node.is_first()) {
        sum_extras(n_parts);
        std::ranges::copy(summed_extras_, extras().begin());
      }
      meet_after(seconds_.sum_and_update);
    }
    if (cluster_.node.rank() < cluster_.n_lanes) sum_between_nodes();
    meet_after(seconds_.between_nodes);
    n_parts = 1;
  }
  sum_extras(n_parts);
  if (gradient_clip_ > 0) {
    const float length = length_of_sum(n_parts, team);
    update.gradient_scale = clipping_factor(length, gradient_clip_);
    if (!is_usable(length)) refused() = true;
  }
  sum_own_slice(n_parts, update.frozen_rows, team,
                [&](Index offset, std::span<const float> sum, int /*thread*/) { update.apply(offset, sum); });
  meet_after(seconds_.sum_and_update);
  return summed_extras_;
}

}  // namespace syncyte
