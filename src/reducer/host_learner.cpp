#include "reducer/host_learner.hpp"

#include <utility>

#include "parallel/agreement.hpp"
#include "reducer/reducer.hpp"

namespace syncyte {
namespace {

// Sets `rows`, as in NetworkPlan::frozen_rows, for the weights that a step on this sample leaves alone.
void mark_resting_rows(const NetworkPlan& plan, const GeneSample& sample, std::span<std::uint8_t> rows) {
  std::fill(std::ranges::copy(plan.frozen_rows, rows.begin()).out, rows.end(), 0);
  const Range genes{0, plan.data.n_genes};
  for (const Module& module : plan.modules) {
    const auto* const map = std::get_if<Linear>(&module.weights);
    const bool rows_are_genes = map != nullptr && map->n_genes > 0;
    if (!rows_are_genes && !module.columns_are_genes) continue;
    const Matrix matrix = module.matrix();
    const auto mark = [&](Index panel, Range of_panel) {
      std::ranges::fill(rows.subspan(matrix.panel_row(panel, of_panel.begin) / panel_width, of_panel.size()),
                        1);
    };
    for (Index panel = 0; panel < genes.pieces(panel_width); ++panel) {
      for (Index i = 0; rows_are_genes && !sample.learns_from(panel) && i < matrix.panels(); ++i)
        mark(i, genes.piece(panel, panel_width));
      if (module.columns_are_genes && sample.weight(panel) == 0) mark(panel, {0, matrix.rows});
    }
  }
}

class HostLearner final : public Learner {
 public:
  HostLearner(EngineKind kind, const LearnerSetup& setup, const Cluster& cluster)
      : setup_(setup),
        reducer_(cluster, setup.layout, setup.layout.n_statistics + StepExtras::size, setup.gradient_clip),
        adam_(reducer_.weights(), reducer_.owned()),
        statistics_(setup.layout.n_statistics),
        resting_rows_(kind == EngineKind::cpu ? setup.layout.n_weights / panel_width : 0) {
    agree(cluster.world, [&] {
      engine_ = make_engine(kind, {setup.layout, setup.library_prior, reducer_.weights(), statistics_,
                                   setup.cells, setup.max_block_cells, setup.team, std::nullopt,
                                   setup.host_precision, setup.max_blocks, setup.host_skips_zero_units});
    });
    is_fused_ = cluster.world.size() == 1 && setup.gradient_clip == 0 && engine_->applies_updates();
  }

  void load(const Snapshot& from) override {
    reducer_.meet();
    const Range own = reducer_.owned();
    std::ranges::copy(slice(from.weights, own), slice(reducer_.weights(), own).begin());
    for (const auto& [saved, moments] : moment_pairs(from)) {
      if (saved.empty()) {
        std::ranges::fill(moments, 0);
      } else {
        std::ranges::copy(slice(saved, own), moments.begin());
      }
    }
    std::ranges::copy(from.statistics, statistics_.begin());
    reducer_.refused() = false;
    sums_ = {};
    reducer_.meet();
  }

  void save(const Snapshot& to) override {
    const Range own = reducer_.owned();
    std::ranges::copy(slice(reducer_.weights(), own), slice(to.weights, own).begin());
    for (const auto& [saved, moments] : moment_pairs(to)) {
      if (!saved.empty()) std::ranges::copy(moments, slice(saved, own).begin());
    }
    if (own.begin == 0) std::ranges::copy(statistics_, to.statistics.begin());
  }

  StepNews step(const StepOrder& order) override {
    AdamStep update = adam_.step(order.adam);
    update.refused = &reducer_.refused();
    if (const auto matrix = setup_.layout.first_adversary_matrix())
      update.first_adversary_weight = matrix->offset;
    std::span<const std::uint8_t> frozen = setup_.layout.frozen_rows;
    if (!is_fused_ && !resting_rows_.empty() && !order.pass.genes.empty()) {
      mark_resting_rows(setup_.layout, order.pass.genes, resting_rows_);
      frozen = resting_rows_;
    }
    update.frozen_rows = frozen;
    const std::span<float> extras = reducer_.extras();
    Pass pass = order.pass;
    pass.gradient = reducer_.gradient();
    pass.statistics = extras.first(statistics_.size());
    pass.update = is_fused_ ? &update : nullptr;
    const LossTerms terms = engine_->run(order.own_blocks, pass);
    // What does not train has no part in the norm that is clipped.
    for (std::size_t row = 0; setup_.gradient_clip > 0 && row < frozen.size(); ++row) {
      if (frozen[row] != 0) std::ranges::fill(pass.gradient.subspan(row * panel_width, panel_width), 0);
    }
    sums_.terms += terms;
    sums_.weighted_loss += terms.loss(pass.kl_weight);

    const std::span<float> tail = extras.last(StepExtras::size);
    tail[0] = order.failed ? NAN : static_cast<float>(terms.loss(1) / static_cast<double>(order.cells));
    tail[1] = order.votes.stop ? 1 : 0;
    tail[2] = order.votes.checkpoint ? 1 : 0;
    const std::span<const float> sums = is_fused_ ? extras : reducer_.reduce_and_update(update, setup_.team);
    const std::span<const float> summed_tail = sums.last(StepExtras::size);
    StepNews news;
    news.add({summed_tail[0], summed_tail[1], summed_tail[2]}, reducer_.refused());
    if (news.diverged || pass.mode == Mode::evaluation) return news;
    for (std::size_t i = 0; i < statistics_.size(); ++i) {
      if (!setup_.layout.moves_statistic(static_cast<Index>(i))) continue;
      statistics_[i] += batch_norm_momentum * (sums[i] / static_cast<float>(order.blocks) - statistics_[i]);
    }
    return news;
  }

  StepNews finish() override { return {}; }
  StepSums take_sums() override { return std::exchange(sums_, {}); }
  Engine& engine() override { return *engine_; }

  LearnerFacts facts() const override {
    LearnerFacts facts{engine_->phase_times(), "mpi", reducer_.bytes_sent()};
    const Reducer::Times& seconds = reducer_.seconds();
    facts.phases.insert(facts.phases.end(), {{"sum_and_update", seconds.sum_and_update},
                                             {"between_nodes", seconds.between_nodes},
                                             {"wait_for_ranks", seconds.wait_for_ranks}});
    return facts;
  }

 private:
  using MomentPair = std::pair<std::span<float>, std::span<float>>;
  std::array<MomentPair, 2> moment_pairs(const Snapshot& snapshot) {
    return {
        {{snapshot.first_moments, adam_.first_moments()}, {snapshot.second_moments, adam_.second_moments()}}};
  }

  LearnerSetup setup_;
  Reducer reducer_;
  Adam adam_;
  std::vector<float> statistics_;
  std::vector<std::uint8_t> resting_rows_;  // empty unless the engine samples genes
  std::unique_ptr<Engine> engine_;
  bool is_fused_ = false;  // a lone rank has nothing to sum, so its engine may update as it goes
  StepSums sums_;
};

}  // namespace

std::unique_ptr<Learner> make_host_learner(EngineKind engine, const LearnerSetup& setup,
                                           const Cluster& cluster) {
  return std::make_unique<HostLearner>(engine, setup, cluster);
}

}  // namespace syncyte
