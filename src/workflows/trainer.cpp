#include "trainer.hpp"

#include <cmath>

#include "syncyte/core/text.hpp"
#include "syncyte/parallel/agreement.hpp"

namespace syncyte {
namespace {

// After this many updates at a momentum of 0.01, the starting values weigh 4e-5 in the running statistics.
constexpr Index steps_to_settle = 1000;
constexpr Index blocks_to_recompute_from = 200;

double elbo(const LossTerms& terms) {
  return terms.loss(1) / terms.cells;
}

}  // namespace

Trainer::Trainer(const Parts& parts)
    : parts_(parts),
      adam_(parts.reducer.weights(), parts.reducer.owned(), parts.options.weight_decay,
            parts.schedule.epsilon()),
      stopping_(parts.options.early_stopping_min_delta),
      best_weights_(parts.options.early_stopping ? parts.reducer.owned().size() : 0),
      best_statistics_(parts.statistics.size()) {
  result_.history.reserve(std::min<Index>(parts.schedule.epochs(), 100'000));
}

void Trainer::add_over_ranks(LossTerms& terms) const {
  std::array sums{terms.cells, terms.reconstruction, terms.kl_latent, terms.kl_library};
  parts_.ranks.combine_each<double>(sums, Combine::sum);
  terms = {sums[0], sums[1], sums[2], sums[3]};
}

// An epoch's last step may have a few cells in each of K blocks. Its gradient is then mostly batch norm's
// noise, which at K times the rate undoes much of the epoch; so those cells weigh no more than any others. At
// K = 1 the step keeps its full weight, as in scvi-tools.
Index Trainer::cells_to_average_over(const Step& step) const {
  const Split& split = parts_.data.split();
  if (split.n_strata() == 1) return step.cells;
  return std::max(step.cells,
                  std::min(split.training().size(), split.n_strata() * parts_.options.batch_size));
}

bool Trainer::run_step(Index number, EpochRecord& record) {
  const Step step = parts_.sampler.step(number);
  for (const Range slots : step.upcoming_slots) parts_.data.rows().expect(slots);
  record.kl_weight = parts_.schedule.kl_weight(number);
  record.learning_rate = rate_factor_ * parts_.schedule.learning_rate(number);
  const AdamStep update = adam_.next_step(record.learning_rate);

  const bool alone = parts_.ranks.size() == 1 && parts_.engine.applies_updates();
  const std::span<float> extras = parts_.reducer.extras();
  const Pass pass{.mode = Mode::training,
                  .noise = Noise(parts_.options.seed, Purpose::training, number),
                  .kl_weight = static_cast<float>(record.kl_weight),
                  .loss_scale = 1 / static_cast<float>(cells_to_average_over(step)),
                  .gradient = parts_.reducer.gradient(),
                  .statistics = extras.first(parts_.statistics.size()),
                  .update = alone ? &update : nullptr};
  try {
    const LossTerms terms = parts_.engine.run(step.own_blocks, pass);
    record.train += terms;
    record.train_loss += terms.loss(record.kl_weight);
    extras.back() = static_cast<float>(terms.loss(1) / static_cast<double>(step.cells));
  } catch (const InputError&) {
    // A damaged page of a streamed file. The NaN tells the other ranks, at this same step.
    reading_error_ = std::current_exception();
    extras.back() = NAN;
  }

  const std::span<const float> sums = alone ? extras : parts_.reducer.reduce_and_update(update, parts_.team);
  if (!std::isfinite(sums.back())) return false;
  for (std::size_t i = 0; i < parts_.statistics.size(); ++i) {
    parts_.statistics[i] +=
        batch_norm_momentum * (sums[i] / static_cast<float>(step.blocks) - parts_.statistics[i]);
  }
  recent_loss_ += (sums.back() - recent_loss_) / static_cast<double>(std::min<Index>(number + 1, 50));
  result_.cells += static_cast<double>(step.cells);
  ++result_.steps;
  return true;
}

LossTerms Trainer::validate(Index epoch) {
  const Stopwatch watch;
  LossTerms terms;
  const Pass pass{.noise = Noise(parts_.options.seed, Purpose::validation, epoch)};
  agree(parts_.ranks, [&] {
    for (Index i = 0; i < parts_.sampler.n_validation_blocks(); ++i) {
      const CellList block = parts_.sampler.validation_block(i);
      terms += parts_.engine.run({&block, 1}, pass);
    }
  });
  add_over_ranks(terms);
  result_.validation_seconds += watch.seconds();
  return terms;
}

bool Trainer::run_epoch(Index epoch, EpochRecord& record) {
  const Stopwatch watch;
  const Schedule& schedule = parts_.schedule;
  const Range steps = Range{0, schedule.steps()}.piece(epoch, parts_.sampler.steps_per_epoch());
  for (Index step = steps.begin; step < steps.end; ++step) {
    if (!run_step(step, record)) return false;
    std::array<char, 64> text{};
    const auto written = fmt::format_to_n(text.data(), text.size(), "epoch {}/{}, ELBO {:.1f}", epoch + 1,
                                          schedule.epochs(), recent_loss_);
    parts_.reporter.progress({"Training",
                              static_cast<double>(step + 1),
                              static_cast<double>(schedule.steps()),
                              result_.cells / watch_.seconds(),
                              {text.data(), written.out}});
  }
  add_over_ranks(record.train);
  record.train_loss = parts_.ranks.combine(record.train_loss, Combine::sum);
  record.validation = validate(epoch);
  record.seconds = watch.seconds();

  // The last update has not shown in any loss yet.
  const auto own = slice(parts_.reducer.weights(), parts_.reducer.owned());
  int not_finite = 0;
  for (const float weight : own) not_finite |= static_cast<int>(!std::isfinite(weight));
  return parts_.ranks.all(not_finite == 0);
}

bool Trainer::review(Index epoch, const EpochRecord& record) {
  const TrainingOptions& options = parts_.options;
  const bool validated = record.validation.cells > 0;
  parts_.reporter.log(fmt::format(
      "Epoch {}/{}: ELBO {:.2f}{}, KL weight {:.3g}, {} cells/s, {} left", epoch + 1,
      parts_.schedule.epochs(), elbo(record.train),
      validated ? fmt::format(", validation {:.2f}", elbo(record.validation)) : "", record.kl_weight,
      with_commas(std::llround(record.train.cells / record.seconds)),
      format_duration(watch_.seconds() * static_cast<double>(parts_.schedule.steps() - result_.steps) /
                      static_cast<double>(result_.steps))));
  if (!validated) return false;

  slowing_.record(elbo(record.validation));
  if (options.reduce_lr_on_plateau && slowing_.length() > options.lr_patience) {
    slowing_.recount();
    rate_factor_ *= options.lr_factor;
    parts_.reporter.say(fmt::format("The validation ELBO has levelled off; the learning rate is now {:.3g}.",
                                    rate_factor_ * parts_.schedule.peak_learning_rate()));
  }
  if (!options.early_stopping) return false;
  if (!stopping_.record(elbo(record.validation)))
    return stopping_.length() >= options.early_stopping_patience;
  std::ranges::copy(slice(parts_.reducer.weights(), parts_.reducer.owned()), best_weights_.begin());
  std::ranges::copy(parts_.statistics, best_statistics_.begin());
  best_steps_ = result_.steps;
  result_.kept_epoch = epoch;
  return false;
}

// The mean of the statistics of some training blocks, under the final weights.
void Trainer::recompute_statistics() {
  const Index steps = std::min(parts_.sampler.steps_per_epoch(),
                               divide_up(blocks_to_recompute_from, parts_.data.split().n_strata()));
  std::vector<float> of_step(parts_.statistics.size());
  std::vector<double> sums(of_step.size());
  double cells = 0;
  agree(parts_.ranks, [&] {
    for (Index number = 0; number < steps; ++number) {
      const Step step = parts_.sampler.step(number);
      parts_.engine.run(step.own_blocks, {.mode = Mode::training,
                                          .noise = Noise(parts_.options.seed, Purpose::settling, number),
                                          .statistics = of_step});
      const double cells_per_block = static_cast<double>(step.cells) / static_cast<double>(step.blocks);
      for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += cells_per_block * of_step[i];
      cells += static_cast<double>(step.cells);
    }
  });
  parts_.ranks.combine_each(std::span(sums), Combine::sum);
  for (std::size_t i = 0; i < sums.size(); ++i) parts_.statistics[i] = static_cast<float>(sums[i] / cells);
  result_.statistics_recomputed = true;
}

TrainingResult Trainer::run() {
  watch_.lap();
  for (Index epoch = 0; epoch < parts_.schedule.epochs() && !result_.stopped_early; ++epoch) {
    EpochRecord record;
    if (run_epoch(epoch, record)) {
      result_.history.push_back(record);
      result_.stopped_early = review(epoch, record);
      continue;
    }
    agree(parts_.ranks, [this] {
      if (reading_error_) std::rethrow_exception(reading_error_);
    });
    const std::string news = fmt::format(
        "Training diverged in epoch {}: the loss or the weights are not finite. Give a lower --lr, and "
        "standardise any continuous covariates.",
        epoch + 1);
    if (best_steps_ == 0) throw AgreedError(news, false);
    parts_.reporter.warn(news);
    result_.stopped_early = true;
  }
  result_.seconds = watch_.seconds();

  if (best_steps_ > 0) {
    std::ranges::copy(best_weights_, slice(parts_.reducer.weights(), parts_.reducer.owned()).begin());
    std::ranges::copy(best_statistics_, parts_.statistics.begin());
    parts_.reducer.meet();
    parts_.reporter.say(fmt::format("{} the weights of epoch {}, which had the best validation ELBO, {:.2f}.",
                                    result_.stopped_early ? "Stopped early. Keeping" : "Keeping",
                                    result_.kept_epoch + 1,
                                    elbo(result_.history[result_.kept_epoch].validation)));
  } else {
    result_.kept_epoch = std::ssize(result_.history) - 1;
  }
  if (!parts_.statistics.empty() && (best_steps_ > 0 ? best_steps_ : result_.steps) < steps_to_settle)
    recompute_statistics();
  return std::move(result_);
}

}  // namespace syncyte
