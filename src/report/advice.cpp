#include "report/advice.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numeric>
#include <span>

#include "core/text.hpp"

namespace syncyte {
namespace {

constexpr Index least_epochs_to_judge = 5;
constexpr double level_elbo_fall = 0.005;
constexpr double short_share_of_length = 0.5;
constexpr double overfit_elbo_rise = 0.01;
constexpr double low_kl_weight = 0.1;
constexpr double least_seconds_to_judge = 10;  // shorter runs are mostly their start
constexpr double high_waiting_share = 0.25;
constexpr double high_exchange_share = 0.4;
constexpr double low_mixing_share = 0.1;
constexpr double low_accuracy = 0.7;

using MaybeAdvice = std::optional<Advice>;

// Single epochs are noisy, so a curve is judged by the means of its fifths, which count back from its end.
Index epochs_in_fifth(std::span<const double> elbo) {
  return std::ssize(elbo) / 5;
}

double mean_of_fifth(std::span<const double> elbo, Index fifths_back) {
  const Index n = epochs_in_fifth(elbo);
  const auto part = elbo.last((fifths_back + 1) * n).first(n);
  return std::reduce(part.begin(), part.end()) / static_cast<double>(n);
}

double last_fall(std::span<const double> elbo) {
  return (mean_of_fifth(elbo, 1) - mean_of_fifth(elbo, 0)) / std::abs(mean_of_fifth(elbo, 1));
}

std::string cure_for_length(const AdviceFacts& run) {
  const std::string anew =
      run.share_of_fast_length
          ? "Run it again without --max-epochs and --max-steps, and it chooses its own length."
          : "Train for longer, with a higher --max-epochs.";
  return run.command_to_go_on.empty() ? anew : anew + " Or go on from this model:";
}

// Its rate falls to 0, so its losses level off however short it is, and only its length can tell.
MaybeAdvice on_fast_length(const AdviceFacts& run, double share) {
  if (share >= short_share_of_length) return {};
  return Advice{
      "not_converged",
      fmt::format("The model may not have converged: it took {:.2g}% of the steps that the fast schedule "
                  "gives such data.",
                  100 * share),
      cure_for_length(run), run.command_to_go_on};
}

MaybeAdvice on_convergence(const AdviceFacts& run) {
  if (run.stopped_early) return {};
  if (run.share_of_fast_length) return on_fast_length(run, *run.share_of_fast_length);
  const std::string cure = cure_for_length(run);
  if (std::ssize(run.elbo_train) < least_epochs_to_judge) {
    return Advice{"few_epochs",
                  fmt::format("The run had only {}, too few to tell whether the model has converged.",
                              counted(std::ssize(run.elbo_train), "epoch")),
                  cure, run.command_to_go_on};
  }
  double fall = last_fall(run.elbo_train);
  if (!run.elbo_validation.empty()) fall = std::min(fall, last_fall(run.elbo_validation));
  if (!(fall > level_elbo_fall)) return {};
  return Advice{"not_converged",
                fmt::format("The model has not converged: the loss still fell by {:.1f}% over the last {}.",
                            100 * fall, counted(epochs_in_fifth(run.elbo_train), "epoch")),
                cure, run.command_to_go_on};
}

MaybeAdvice on_overfitting(const AdviceFacts& run) {
  if (run.early_stopping || std::ssize(run.elbo_validation) < least_epochs_to_judge) return {};
  Index best_fifth = 1;
  for (Index back = 2; back < 5; ++back) {
    if (mean_of_fifth(run.elbo_validation, back) < mean_of_fifth(run.elbo_validation, best_fifth))
      best_fifth = back;
  }
  const double best = mean_of_fifth(run.elbo_validation, best_fifth);
  const double rise = (mean_of_fifth(run.elbo_validation, 0) - best) / std::abs(best);
  // At a low KL weight both losses may rise together, which is no overfitting.
  if (!(rise > overfit_elbo_rise) ||
      mean_of_fifth(run.elbo_train, 0) > mean_of_fifth(run.elbo_train, best_fifth))
    return {};
  return Advice{
      "overfitting",
      fmt::format("The validation loss ended {:.1f}% above its best, so the model may be overfitting.",
                  100 * rise),
      run.share_of_fast_length ? fmt::format("Train for less, with --schedule fast and --max-epochs {}.",
                                             std::max<Index>(1, run.epochs * (5 - best_fifth) / 5))
                               : "Give --early-stopping, which keeps the best weights."};
}

MaybeAdvice on_kl_weight(const AdviceFacts& run) {
  if (run.final_kl_weight >= low_kl_weight * run.max_kl_weight) return {};
  return Advice{"kl_weight",
                fmt::format("The KL weight was still near 0 at the end: {:.2g}, on its way to {:.3g}.",
                            run.final_kl_weight, run.max_kl_weight),
                fmt::format("A low weight does little to mix the batches. Fit the warm-up to the run, with "
                            "--n-epochs-kl-warmup {}.",
                            run.epochs / 2)};
}

MaybeAdvice on_divergence(const AdviceFacts& run) {
  if (run.retreats == 0) return {};
  return Advice{
      "diverged",
      fmt::format("Training diverged {}, and went on from an earlier state at a lower learning rate.",
                  counted(run.retreats, "time")),
      "Give a lower --lr or a --gradient-clip-val, and standardise any continuous covariates."};
}

MaybeAdvice on_steps(const AdviceFacts& run) {
  if (!run.too_few_steps) return {};
  return Advice{"few_steps", "The run took few steps for its number of ranks.", *run.too_few_steps};
}

// The share of all ranks' time that went on `part`; 0 if the run was too short to tell.
double share_of_time(std::span<const RankSeconds> ranks, double RankSeconds::* part) {
  double total = 0;
  double in_part = 0;
  for (const RankSeconds& rank : ranks) {
    total += rank.working + rank.waiting + rank.exchanging;
    in_part += rank.*part;
  }
  return ranks.size() < 2 || total < least_seconds_to_judge * static_cast<double>(ranks.size())
             ? 0
             : in_part / total;
}

MaybeAdvice on_waiting(const AdviceFacts& run) {
  const double share = share_of_time(run.ranks, &RankSeconds::waiting);
  if (share <= high_waiting_share) return {};
  const std::string finding =
      fmt::format("The ranks spent {:.0f}% of training waiting on one another.", 100 * share);
  const Index n_ranks = std::ssize(run.ranks);
  if (run.blocks_per_step % n_ranks != 0) {
    return Advice{"ranks_waiting", finding,
                  fmt::format("A step has {}, which {} ranks cannot share evenly. Make --blocks-per-step a "
                              "multiple of the ranks, or run fewer ranks with more threads.",
                              counted(run.blocks_per_step, "minibatch", "minibatches"), n_ranks)};
  }
  const auto slowest = std::ranges::max_element(run.ranks, {}, &RankSeconds::working);
  return Advice{
      "ranks_waiting", finding,
      fmt::format("Rank {}, on {}, was the slowest. See that every rank has cores of its own, which no "
                  "other job uses: run syncyte doctor as you ran this job.",
                  slowest - run.ranks.begin(), slowest->host)};
}

MaybeAdvice on_exchange(const AdviceFacts& run) {
  const double share = share_of_time(run.ranks, &RankSeconds::exchanging);
  if (share <= high_exchange_share) return {};
  return Advice{
      "slow_exchange", fmt::format("Exchanging gradients took {:.0f}% of training.", 100 * share),
      "Use fewer nodes or GPUs, or give each rank more work in a step with a higher --blocks-per-step."};
}

MaybeAdvice on_mixing(const AdviceFacts& run) {
  // Where one batch has nearly all the cells, the median cell has no other nearby however well they mix.
  if (!run.ilisi || run.ilisi_if_mixed.value_or(0) < 1e-3 ||
      *run.ilisi >= low_mixing_share * run.ilisi_if_mixed.value())
    return {};
  return Advice{
      "batches_apart", "The batches stay apart: most cells have hardly a neighbour from another batch.",
      fmt::format(
          "That is right if the batches hold different cells. If they do not, train for longer at a higher "
          "KL weight, or {}.",
          run.has_genes_of_a_model ? "start from a model whose genes were chosen within batches"
                                   : "choose genes within batches, with --n-top-genes and --hvg-batch-key")};
}

MaybeAdvice on_accuracy(const AdviceFacts& run) {
  if (!run.validation_accuracy || *run.validation_accuracy >= low_accuracy) return {};
  return Advice{
      "low_accuracy",
      fmt::format("Only {:.0f}% of the labelled validation cells are given their own label.",
                  100 * *run.validation_accuracy),
      "See below which classes are confused. Merge those that cannot be told apart, train for longer, "
      "or give --n-samples-per-label if rare classes are lost."};
}

}  // namespace

std::vector<Advice> advise(const AdviceFacts& facts) {
  std::vector<Advice> all;
  for (const auto rule : {on_divergence, on_convergence, on_overfitting, on_kl_weight, on_steps, on_mixing,
                          on_accuracy, on_waiting, on_exchange}) {
    if (MaybeAdvice advice = rule(facts)) all.push_back(std::move(*advice));
  }
  return all;
}

}  // namespace syncyte
