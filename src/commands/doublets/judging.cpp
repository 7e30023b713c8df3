#include "commands/doublets/judging.hpp"

#include <deque>

#include "commands/doublets/classifier_fit.hpp"
#include "core/progress_meter.hpp"
#include "parallel/signals.hpp"
#include "parallel/watchdog.hpp"

namespace syncyte {
namespace {

// One sample, on its way to a verdict.
struct Hearing {
  Index sample = 0;
  SampleFeatures features;
  std::optional<ClassifierFit> fit;
  SampleVerdict verdict;
};

// So that a sample's result does not depend on which others there are.
std::uint64_t key_of_sample(const Judging& job, Index sample) {
  return derive_key(job.request.seed, Purpose::doublets,
                    static_cast<Index>(Digest().add(job.samples.name(sample)).value()));
}

void give_verdict(const Judging& job, Hearing& hearing) {
  const DoubletOptions& options = job.request.solo;
  const SampleFeatures& features = hearing.features;
  SampleVerdict& verdict = hearing.verdict;
  verdict.facts.sample = hearing.sample;
  if (std::ssize(features.cells) < options.min_sample_cells) return;
  if (hearing.fit) hearing.fit->train();
  const FlatModel classifier(hearing.fit ? hearing.fit->model() : job.classifier.value());
  std::vector<float> probabilities(2 * features.n_rows());
  Evaluator({classifier.layout, classifier.weights, classifier.statistics})
      .classify(features.values, probabilities);

  verdict.cells = features.cells;
  for (Index row = 0; row < features.n_rows(); ++row) {
    const float score = probabilities[2 * row + doublet_code];
    if (!std::isfinite(score))
      refuse("The model gives a cell of the sample {} no finite latent. Check its counts.",
             in_quotes(job.samples.name(hearing.sample)));
    if (row < std::ssize(features.cells)) {
      verdict.scores.push_back(score);
    } else if (!hearing.fit || hearing.fit->split().role(row) == Role::validation) {
      ++verdict.facts.simulated[bin_of_score(score)];
      verdict.facts.simulated_found += score > options.threshold.value() ? 1 : 0;
    }
  }
  if (hearing.fit) verdict.facts.epochs = hearing.fit->epochs();
  if (!options.save_classifiers) return;
  verdict.facts.classifier_rows = features.n_rows();
  verdict.classifier.assign(classifier.weights.begin(), classifier.weights.end());
  verdict.classifier.insert(verdict.classifier.end(), classifier.statistics.begin(),
                            classifier.statistics.end());
}

// Returns this rank's verdicts.
Bytes hold_round(const Judging& job, Range places) {
  const Communicator& world = job.context.cluster.world;
  const DoubletOptions& options = job.request.solo;
  const std::vector<Index>& queue = job.samples.queue();
  std::deque<Hearing> hearings;
  for (Index turn = 0; turn < places.pieces(world.size()); ++turn) {
    const Range of_turn = places.piece(turn, world.size());
    auto features = job.cells.take(of_turn, options.doublet_ratio,
                                   [&](Index place) { return key_of_sample(job, queue[place]); });
    if (features) hearings.emplace_back(queue[of_turn.begin + world.rank()], std::move(*features));
  }
  Bytes verdicts;
  agree(world, [&] {
    for (Hearing& hearing : hearings) {
      if (!job.classifier && std::ssize(hearing.features.cells) >= options.min_sample_cells)
        hearing.fit.emplace(hearing.features, options, key_of_sample(job, hearing.sample), job.compute);
    }
    job.context.team.run([&](int thread) {
      if (thread < std::ssize(hearings)) give_verdict(job, hearings[thread]);
    });
    for (const Hearing& hearing : hearings) hearing.verdict.append_to(verdicts);
  });
  return verdicts;
}

}  // namespace

void judge_samples(const Judging& job) {
  const Communicator& world = job.context.cluster.world;
  const RunOptions& running = job.request.running;
  const std::vector<Index>& queue = job.samples.queue();
  Index done = 0;
  on_first_rank(world, [&] { job.log.value().for_each([&](const SampleVerdict& /*verdict*/) { ++done; }); });
  done = world.combine(done, Combine::max);
  if (done > 0)
    job.context.reporter.say(
        fmt::format("Going on from the checkpoint, which has {}.", counted(done, "sample")));
  Index cells_left = 0;
  for (const Index sample : slice(queue, {done, std::ssize(queue)}))
    cells_left += job.samples.n_cells(sample);
  const ProgressMeter meter("Scoring", cells_left, job.context.reporter);

  const StopOnInterrupt interrupts;
  Stopwatch since_checkpoint;
  for (Index cells_done = 0; done < std::ssize(queue);) {
    set_phase("the scoring of samples");
    // The other engines belong to the main thread.
    const auto threads = world.combine<Index>(
        job.compute.engine() == EngineKind::cpu ? job.context.team.size() : 1, Combine::min);
    const Range places = Range{done, std::ssize(queue)}.piece(0, threads * world.size());
    send_in_turn(world, hold_round(job, places),
                 [&](int /*rank*/, ByteView verdicts) { job.log.value().add(verdicts); });
    for (; done < places.end; ++done) cells_done += job.samples.n_cells(queue[done]);
    meter.show(cells_done, cells_left);
    if (done == std::ssize(queue)) break;

    const auto signal = static_cast<int>(world.combine<Index>(stop_signal(), Combine::max));
    const bool stops =
        signal != 0 || !world.all(job.since_start.seconds() < running.max_time.value_or(INFINITY));
    if (!stops && world.all(since_checkpoint.seconds() < running.checkpoint_every.value_or(INFINITY)))
      continue;
    set_phase("a checkpoint");
    on_first_rank(world, [&] { job.log.value().save(job.request.out, job.identity); });
    since_checkpoint.lap();
    if (stops)
      throw Stopped(
          fmt::format("Stopped by {} after {} of {}, with a checkpoint saved. Add --resume to go on.",
                      signal == 0 ? "--max-time" : signal_name(signal), with_commas(done),
                      counted(std::ssize(queue), "sample")),
          signal);
  }
}

}  // namespace syncyte
