#include "training/fit/trainer.hpp"

#include <cmath>

#include "core/text.hpp"
#include "parallel/agreement.hpp"
#include "parallel/signals.hpp"
#include "parallel/watchdog.hpp"

namespace syncyte {
namespace {

// After this many updates at a momentum of 0.01, the starting values weigh 4e-5 in the running statistics.
constexpr Index steps_to_settle = 1000;
constexpr Index blocks_to_recompute_from = 200;

// The state to go back to is renewed at the end of a round, within these bounds on the steps since.
constexpr Index least_steps_between_states = 100;
constexpr Index most_steps_between_states = 5000;
constexpr Index max_retreats = 4;
constexpr double retreat_rate_factor = 0.3;

double elbo(const LossTerms& terms) {
  return terms.loss(1) / terms.cells;
}

}  // namespace

Trainer::Trainer(Parts parts)
    : parts_(std::move(parts)), ranks_(parts_.cluster.world), progress_(parts_.state.progress) {
  for (auto* history : {&progress_.history, &parts_.state.progress.history})
    history->reserve(std::min<Index>(parts_.schedule.epochs() * parts_.schedule.rounds_per_epoch(), 100'000));
}

void Trainer::add_over_ranks(LossTerms& terms) const {
  std::array sums{terms.cells,      terms.reconstruction, terms.kl_latent, terms.kl_library,
                  terms.classified, terms.classification, terms.correct,   terms.proteins};
  ranks_.combine_each<double>(sums, Combine::sum);
  terms = {sums[0], sums[1], sums[2], sums[3], sums[4], sums[5], sums[6], sums[7]};
}

// An epoch's last step may have a few cells in each of K blocks. Its gradient is then mostly batch norm's
// noise, which at K times the rate undoes much of the epoch; so those cells weigh no more than any others. At
// K = 1 the step keeps its full weight, as in scvi-tools.
Index Trainer::cells_to_average_over(const Step& step) const {
  const Split& split = parts_.view.split();
  if (split.n_strata() == 1) return step.cells;
  return std::max(step.cells,
                  std::min(split.training().size(), split.n_strata() * parts_.options.batch_size));
}

std::span<const CellList> Trainer::labelled_blocks(Index step) const {
  return parts_.labelled == nullptr ? std::span<const CellList>() : parts_.labelled->step(step);
}

StepNews Trainer::take_step() {
  const Index number = progress_.steps++;
  const Step step = parts_.learner.draws_cells() ? parts_.sampler.draw(number) : parts_.sampler.step(number);
  for (const Range slots : step.upcoming_slots) parts_.view.rows().expect(slots);
  RoundRecord& record = progress_.round;
  record.kl_weight = parts_.schedule.kl_weight(number);
  record.learning_rate = progress_.rate_factor * parts_.schedule.learning_rate(number);
  progress_.cells += static_cast<double>(step.cells);

  const RunOptions& running = parts_.running;
  StepOrder order{
      .own_blocks = step.own_blocks,
      .cells = step.cells,
      .blocks = step.blocks,
      .pass = {.mode = parts_.mode,
               .noise = Noise(parts_.options.seed, Purpose::training, number),
               .kl_weight = static_cast<float>(record.kl_weight),
               .loss_scale = 1 / static_cast<float>(cells_to_average_over(step)),
               .labelled = labelled_blocks(number),
               .classification_ratio = parts_.classification_ratio,
               .genes = parts_.genes == nullptr ? GeneSample() : parts_.genes->step(number),
               .classes_per_cell = parts_.classes_per_cell},
      .adam = AdamRule::at(number + 1, record.learning_rate, parts_.options.weight_decay,
                           parts_.schedule.epsilon(), parts_.schedule.beta2()),
      .votes = {.stop =
                    stop_signal() != 0 || parts_.since_start.seconds() >= running.max_time.value_or(INFINITY),
                .checkpoint = since_checkpoint_.seconds() >= running.checkpoint_every.value_or(INFINITY)},
      .own_draws = step.own_draws};
  order.adam.adversary_rate = AdamRule::at(number + 1, parts_.schedule.adversary_rate(record.learning_rate),
                                           0, 0, parts_.schedule.beta2())
                                  .rate;
  try {
    return parts_.learner.step(order);
  } catch (const InputError&) {
    // A damaged page of a streamed file.
    reading_error_ = std::current_exception();
    order.own_blocks = {};
    order.failed = true;
    return parts_.learner.step(order);
  }
}

StepNews Trainer::take_steps() {
  set_phase("training");
  const Schedule& schedule = parts_.schedule;
  const Index end =
      std::min(schedule.end_of_round(round()), parts_.state.progress.steps + most_steps_between_states);
  StepNews news;
  while (progress_.steps < end && !news.diverged && !news.votes.stop && !news.votes.checkpoint) {
    news = take_step();
    if (!news.loss || news.diverged) continue;
    recent_loss_ = std::lerp<double>(recent_loss_.value_or(*news.loss), *news.loss, 0.04);
    std::array<char, 64> text{};
    const auto written = fmt::format_to_n(text.data(), text.size(), "epoch {}/{}, ELBO {:.1f}", epoch() + 1,
                                          schedule.epochs(), *recent_loss_);
    parts_.reporter.progress({"Training",
                              static_cast<double>(progress_.steps),
                              static_cast<double>(schedule.steps()),
                              progress_.cells / (progress_.seconds + uncounted_.seconds()),
                              {text.data(), written.out}});
  }
  const StepNews rest = parts_.learner.finish();

  StepSums sums = parts_.learner.take_sums();
  add_over_ranks(sums.terms);
  progress_.round.train += sums.terms;
  progress_.round.train_loss += ranks_.combine(sums.weighted_loss, Combine::sum) +
                                parts_.classification_ratio * sums.terms.classification;
  const double seconds = uncounted_.lap();
  progress_.round.seconds += seconds;
  progress_.seconds += seconds;
  return {.diverged = news.diverged || rest.diverged,
          .votes = {news.votes.stop || rest.votes.stop, news.votes.checkpoint || rest.votes.checkpoint}};
}

bool Trainer::is_review_due() const {
  const Index every = parts_.options.monitoring.validate_every;
  return every > 0 && (round() + 1) % every == 0;
}

LossTerms Trainer::validate_with_labels(Pass pass, const LabelOptions& labels) const {
  LossTerms terms;
  std::vector<Index> cells;
  for (Index i = 0; i < parts_.sampler.n_validation_blocks(); ++i) {
    const CellList block = parts_.sampler.validation_block(i);
    cells.clear();
    std::ranges::copy_if(block, std::back_inserter(cells),
                         [&](Index cell) { return labels.is_labelled(cell); });
    const CellList labelled = cells;
    pass.labelled = {&labelled, 1};
    terms += parts_.learner.engine().run({&block, 1}, pass);
  }
  return terms;
}

// The fast schedule validates on fewer cells, and keeps its curve as smooth by giving them the same noise.
LossTerms Trainer::validate() {
  set_phase("validation");
  LossTerms terms;
  const Pass pass{
      .noise = Noise(parts_.options.seed, Purpose::validation, parts_.schedule.is_fast() ? 0 : round()),
      .classes_per_cell = parts_.classes_per_cell};
  agree(ranks_, [&] {
    terms = parts_.options.monitoring.classifies_validation && parts_.labelled != nullptr
                ? validate_with_labels(pass, parts_.labelled->labels())
                : parts_.learner.validate(parts_.sampler.validation_blocks(), pass);
  });
  add_over_ranks(terms);
  return terms;
}

bool Trainer::end_round() {
  RoundRecord& record = progress_.round;
  if (is_review_due()) record.validation = validate();
  const double seconds = uncounted_.lap();
  for (double* total : {&record.seconds, &progress_.seconds, &progress_.validation_seconds})
    *total += seconds;
  if (!std::isfinite(record.validation.loss(1))) return false;
  review(record);
  progress_.history.push_back(std::exchange(record, {}));
  return true;
}

std::optional<double> Trainer::watched(const RoundRecord& record, const Monitor& monitor) const {
  const LossTerms& terms = monitor.is_of_training ? record.train : record.validation;
  const double loss = monitor.is_of_training
                          ? record.train_loss
                          : terms.loss(record.kl_weight) + parts_.classification_ratio * terms.classification;
  // By Metric.
  const std::array sums{terms.loss(1), terms.reconstruction, terms.kl(),
                        loss,          terms.classification, terms.correct};
  const double cells = monitor.metric >= Metric::classification_loss ? terms.classified : terms.cells;
  if (cells == 0) return std::nullopt;
  return (monitor.should_rise ? -1 : 1) * sums.at(static_cast<std::size_t>(monitor.metric)) / cells;
}

void Trainer::slow_on_plateau(const RoundRecord& record) {
  const TrainingOptions& options = parts_.options;
  const std::optional<double> value = watched(record, options.monitoring.slowing);
  if (!value) return;
  progress_.slowing.record(*value, options.monitoring.lr_threshold);
  if (!options.reduce_lr_on_plateau ||
      progress_.slowing.length <= options.lr_patience * parts_.schedule.rounds_per_epoch())
    return;
  const double peak = parts_.schedule.peak_learning_rate();
  progress_.slowing.length = 0;
  progress_.rate_factor = std::clamp(options.monitoring.lr_min / peak,
                                     progress_.rate_factor * options.lr_factor, progress_.rate_factor);
  parts_.reporter.say(fmt::format("The validation ELBO has levelled off; the learning rate is now {:.3g}.",
                                  progress_.rate_factor * peak));
}

void Trainer::review(const RoundRecord& record) {
  const TrainingOptions& options = parts_.options;
  const bool validated = record.validation.cells > 0;
  const Index rounds = parts_.schedule.rounds_per_epoch();
  parts_.reporter.log(fmt::format(
      "Epoch {}/{}{}: ELBO {:.2f}{}, KL weight {:.3g}, {} cells/s, {} left", epoch() + 1,
      parts_.schedule.epochs(), rounds > 1 ? ", step " + with_commas(progress_.steps) : "",
      elbo(record.train), validated ? fmt::format(", validation {:.2f}", elbo(record.validation)) : "",
      record.kl_weight, with_commas(std::llround(record.train.cells / record.seconds)),
      format_duration(progress_.seconds * static_cast<double>(parts_.schedule.steps() - progress_.steps) /
                      static_cast<double>(progress_.steps))));
  if (!is_review_due()) return;
  slow_on_plateau(record);

  const Monitoring& monitoring = options.monitoring;
  const std::optional<double> value = watched(record, monitoring.stopping);
  if (!options.early_stopping || !value || round() < monitoring.stopping_warmup * monitoring.validate_every)
    return;
  if (!progress_.stopping.record(*value, options.early_stopping_min_delta)) {
    progress_.stopped_early = progress_.stopping.length >= options.early_stopping_patience * rounds;
    return;
  }
  if (!parts_.state.best) return;
  parts_.state.best->take(parts_.learner);
  progress_.best_steps = progress_.steps;
  progress_.kept_round = round();
}

void Trainer::keep_state() {
  parts_.state.last.take(parts_.learner);
  parts_.state.progress = progress_;
}

void Trainer::retreat() {
  // The last good state is saved, so that the run can go on once its file is whole again.
  if (!ranks_.all(!reading_error_)) parts_.save_checkpoint();
  agree(ranks_, [this] {
    if (reading_error_) std::rethrow_exception(reading_error_);
  });
  const std::string news =
      fmt::format("Training diverged in epoch {}: a loss or a gradient is not finite.", epoch() + 1);
  TrainingProgress& good = parts_.state.progress;
  if (good.retreats == max_retreats) {
    // So that a run which resumes with a cure starts from its own rate.
    good.rate_factor /= std::pow(retreat_rate_factor, std::exchange(good.retreats, 0));
    parts_.check_learner();
    parts_.save_checkpoint();
    throw AgreedError(
        fmt::format("{} {} lower learning rates did not help. The checkpoint has the last good state: go on "
                    "with --resume and a lower --lr or a --gradient-clip-val, or train a new scVI model with "
                    "syncyte train --var-activation softplus. Standardise any continuous covariates.",
                    news, max_retreats),
        false);
  }
  ++good.retreats;
  good.rate_factor *= retreat_rate_factor;
  good.seconds = progress_.seconds;
  progress_ = good;
  parts_.learner.load(parts_.state.last.view());
  parts_.reporter.warn(fmt::format("{} Going back to step {}, with a learning rate of {:.3g}.", news,
                                   with_commas(good.steps),
                                   good.rate_factor * parts_.schedule.peak_learning_rate()));
}

void Trainer::stop() {
  const auto signal = static_cast<int>(ranks_.combine<Index>(stop_signal(), Combine::max));
  throw Stopped(
      fmt::format("Stopped by {} after step {} of {}, with a checkpoint saved. Add --resume to go on.",
                  signal == 0 ? "--max-time" : signal_name(signal), with_commas(progress_.steps),
                  with_commas(parts_.schedule.steps())),
      signal);
}

// The mean of the statistics of some training blocks, under the final weights.
void Trainer::recompute_statistics() {
  const Index steps = std::min(parts_.sampler.steps_per_epoch(),
                               divide_up(blocks_to_recompute_from, parts_.view.split().n_strata()));
  const std::span<float> statistics = parts_.state.last.view().statistics;
  std::vector<float> of_step(statistics.size());
  std::vector<double> sums(of_step.size());
  double cells = 0;
  agree(ranks_, [&] {
    for (Index number = 0; number < steps; ++number) {
      const Step step = parts_.sampler.step(number);
      parts_.learner.engine().run(
          step.own_blocks, {.mode = Mode::training,
                            .noise = Noise(parts_.options.seed, Purpose::settling, number),
                            .statistics = of_step,
                            .labelled = labelled_blocks(number),
                            .genes = parts_.genes == nullptr ? GeneSample() : parts_.genes->step(number),
                            .classes_per_cell = parts_.classes_per_cell});
      const double cells_per_block = static_cast<double>(step.cells) / static_cast<double>(step.blocks);
      for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += cells_per_block * of_step[i];
      cells += static_cast<double>(step.cells);
    }
  });
  ranks_.combine_each(std::span(sums), Combine::sum);
  for (Index i = 0; parts_.cluster.node.is_first() && i < std::ssize(sums); ++i) {
    if (parts_.frozen_statistics.empty() || parts_.frozen_statistics[i] == 0)
      statistics[i] = static_cast<float>(sums[i] / cells);
  }
  parts_.state.last.publish();
  parts_.state.progress.statistics_recomputed = true;
}

void Trainer::choose_weights() {
  const bool has_best = progress_.best_steps > 0 && parts_.state.best;
  if (has_best) {
    parts_.learner.load(parts_.state.best.value().view());
    parts_.reporter.say(fmt::format("{} the weights of epoch {}, which had the best validation ELBO, {:.2f}.",
                                    progress_.stopped_early ? "Stopped early. Keeping" : "Keeping",
                                    epoch_of(progress_.kept_round) + 1,
                                    elbo(progress_.history[progress_.kept_round].validation)));
  } else {
    progress_.kept_round = round() - 1;
  }
  progress_.finished = true;
  keep_state();
  const bool has_statistics = parts_.mode == Mode::training && !parts_.state.last.view().statistics.empty();
  if (has_statistics && (has_best ? progress_.best_steps : progress_.steps) < steps_to_settle)
    recompute_statistics();
}

void Trainer::run() {
  const StopOnInterrupt interrupts;
  parts_.learner.load(parts_.state.last.view());
  const auto is_done = [this] {
    return progress_.steps >= parts_.schedule.steps() || progress_.stopped_early;
  };
  uncounted_.lap();
  while (!is_done() || progress_.round.train.cells > 0) {
    const StepNews news = take_steps();
    const bool ends_round = progress_.steps >= parts_.schedule.end_of_round(round());
    const Index best_steps = progress_.best_steps;
    if (news.diverged || (ends_round && !end_round())) {
      retreat();
      continue;
    }
    if (is_done()) break;
    const bool saves = news.votes.stop || news.votes.checkpoint;
    // The best weights are part of the state, so it moves on whenever they do.
    if (saves || progress_.best_steps != best_steps ||
        progress_.steps - parts_.state.progress.steps >= least_steps_between_states)
      keep_state();
    if (!saves) continue;
    parts_.check_learner();
    parts_.save_checkpoint();
    since_checkpoint_.lap();
    if (news.votes.stop) stop();
  }
  choose_weights();
  parts_.check_learner();
  parts_.save_checkpoint();
}

}  // namespace syncyte
