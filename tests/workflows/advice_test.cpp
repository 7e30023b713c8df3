#include "report/advice.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "cli/commands.hpp"

namespace syncyte {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// From 1,500 down to 1,000.
std::vector<double> falling_loss(int epochs, double epochs_to_fall) {
  std::vector<double> loss(epochs);
  for (int i = 0; i < epochs; ++i) loss[i] = 1000 + 500 * std::exp(-i / epochs_to_fall);
  return loss;
}

AdviceFacts sound_run() {
  return {.elbo_train = falling_loss(50, 3),
          .elbo_validation = falling_loss(50, 3),
          .blocks_per_step = 2,
          .ranks = {{"n1", 90, 5, 5}, {"n2", 92, 3, 5}},
          .ilisi = 0.3,
          .ilisi_if_mixed = 0.8,
          .validation_accuracy = 0.9,
          .epochs = 50};
}

std::vector<std::string> advised_topics(const AdviceFacts& facts) {
  std::vector<std::string> topics;
  for (const Advice& advice : advise(facts)) topics.push_back(advice.topic);
  return topics;
}

TEST(Advice, IsSilentOnASoundRunAndOnOneWithLittleToGoBy) {
  EXPECT_THAT(advised_topics(sound_run()), IsEmpty());
  EXPECT_THAT(advised_topics({.elbo_train = falling_loss(50, 3), .ranks = {{}}}), IsEmpty());
}

TEST(Advice, NotConvergedNeedsEveryLossToBeFalling) {
  AdviceFacts run = sound_run();
  run.elbo_train = {1400, 1300, 1200, 1000, 980};
  run.elbo_validation = {1400, 1300, 1200, 1000, 990};
  ASSERT_THAT(advised_topics(run), ElementsAre("not_converged"));
  EXPECT_THAT(advise(run)[0].finding, HasSubstr("1.0% over the last 1 epoch"));
  run.elbo_validation.back() = 996;
  EXPECT_THAT(advised_topics(run), IsEmpty());
  run.elbo_validation.clear();
  EXPECT_THAT(advised_topics(run), ElementsAre("not_converged"));
  run.stopped_early = true;
  EXPECT_THAT(advised_topics(run), IsEmpty());
}

TEST(Advice, UnderFiveEpochsCannotBeJudged) {
  AdviceFacts run = sound_run();
  for (const int epochs : {1, 4}) {
    run.elbo_train = run.elbo_validation = std::vector<double>(epochs, 1000);
    EXPECT_THAT(advised_topics(run), ElementsAre("few_epochs"));
  }
  run.elbo_train = run.elbo_validation = std::vector<double>(5, 1000);
  EXPECT_THAT(advised_topics(run), IsEmpty());
}

TEST(Advice, AFastRunIsJudgedByItsLengthAndNotByItsCurve) {
  AdviceFacts run = sound_run();
  run.elbo_train = run.elbo_validation = {1400, 1300, 1200};
  run.share_of_fast_length = 1;
  EXPECT_THAT(advised_topics(run), IsEmpty());
  run = sound_run();
  run.share_of_fast_length = 0.25;
  run.command_to_go_on = "syncyte train a.h5ad --init-from run --out run-longer";
  ASSERT_THAT(advised_topics(run), ElementsAre("not_converged"));
  EXPECT_THAT(advise(run)[0].finding, HasSubstr("25% of the steps"));
  EXPECT_EQ(advise(run)[0].command, run.command_to_go_on);
}

TEST(Advice, OverfittingIsALastingRiseWhoseWeightsWereKept) {
  AdviceFacts run = sound_run();
  run.elbo_validation.back() = 1050;
  EXPECT_THAT(advised_topics(run), IsEmpty());
  std::fill(run.elbo_validation.begin() + 40, run.elbo_validation.end(), 1020);
  EXPECT_THAT(advised_topics(run), ElementsAre("overfitting"));
  run.share_of_fast_length = 1;
  EXPECT_THAT(advise(run).at(0).cure, HasSubstr("--schedule fast and --max-epochs 40"));
  run.early_stopping = true;
  EXPECT_THAT(advised_topics(run), IsEmpty());
  run.early_stopping = false;
  run.elbo_train = run.elbo_validation;
  EXPECT_THAT(advised_topics(run), IsEmpty());
}

TEST(Advice, ALowKlWeightIsRemarkedOnUnlessItWasAskedFor) {
  AdviceFacts run = sound_run();
  run.final_kl_weight = 0.12;
  EXPECT_THAT(advised_topics(run), IsEmpty());
  run.final_kl_weight = 0.05;
  ASSERT_THAT(advised_topics(run), ElementsAre("kl_weight"));
  EXPECT_THAT(advise(run)[0].cure, HasSubstr("--n-epochs-kl-warmup 25"));
  for (const double asked : {0.05, 0.0}) {
    run.final_kl_weight = run.max_kl_weight = asked;
    EXPECT_THAT(advised_topics(run), IsEmpty());
  }
}

TEST(Advice, PassesOnDivergencesAndTooFewSteps) {
  AdviceFacts run = sound_run();
  run.retreats = 1;
  run.too_few_steps = "Train for 40 epochs or more.";
  ASSERT_THAT(advised_topics(run), ElementsAre("diverged", "few_steps"));
  EXPECT_EQ(advise(run)[1].cure, run.too_few_steps);
}

TEST(Advice, WaitingNamesTheSlowRankOrTheUnevenBlocks) {
  AdviceFacts run = sound_run();
  run.ranks = {{"n1", 60, 40, 0}, {"n2", 100, 0, 0}};
  EXPECT_THAT(advised_topics(run), IsEmpty());
  run.ranks[0] = {"n1", 40, 60, 0};
  ASSERT_THAT(advised_topics(run), ElementsAre("ranks_waiting"));
  EXPECT_THAT(advise(run)[0].finding, HasSubstr("30%"));
  EXPECT_THAT(advise(run)[0].cure, HasSubstr("Rank 1, on n2"));
  run.blocks_per_step = 3;
  EXPECT_THAT(advise(run)[0].cure, HasSubstr("3 minibatches, which 2 ranks"));
  run.ranks = {{"n1", 0.4, 0.6, 0}, {"n2", 1, 0, 0}};
  EXPECT_THAT(advised_topics(run), IsEmpty());
}

TEST(Advice, ASlowExchangeNeedsSeveralRanks) {
  AdviceFacts run = sound_run();
  run.ranks = {{"n1", 65, 0, 35}, {"n2", 65, 0, 35}};
  EXPECT_THAT(advised_topics(run), IsEmpty());
  run.ranks = {{"n1", 50, 0, 50}, {"n2", 50, 0, 50}};
  EXPECT_THAT(advised_topics(run), ElementsAre("slow_exchange"));
  run.ranks.pop_back();
  EXPECT_THAT(advised_topics(run), IsEmpty());
}

TEST(Advice, MixingIsJudgedAgainstWhatTheBatchesAllow) {
  AdviceFacts run = sound_run();
  run.ilisi = 0.008;
  EXPECT_THAT(advised_topics(run), ElementsAre("batches_apart"));
  run.ilisi_if_mixed = 0.009;  // as with thousands of batches
  EXPECT_THAT(advised_topics(run), IsEmpty());
  run.ilisi = 0;
  run.ilisi_if_mixed = 1e-7;  // as when one batch has nearly every cell
  EXPECT_THAT(advised_topics(run), IsEmpty());
}

TEST(Advice, LowAccuracy) {
  AdviceFacts run = sound_run();
  run.validation_accuracy = 0.71;
  EXPECT_THAT(advised_topics(run), IsEmpty());
  run.validation_accuracy = 0.69;
  EXPECT_THAT(advised_topics(run), ElementsAre("low_accuracy"));
}

// Between them these meet every rule, and every cure.
std::vector<Advice> all_advice(bool has_genes_of_a_model) {
  std::vector<Advice> all;
  for (const std::optional<double> share : {std::optional<double>(), std::optional(0.1)}) {
    for (const int epochs : {2, 10}) {
      std::vector<double> rising = falling_loss(epochs, 30);
      std::ranges::reverse(rising);
      const AdviceFacts run{.elbo_train = falling_loss(epochs, 30),
                            .elbo_validation = rising,
                            .final_kl_weight = 0,
                            .retreats = 1,
                            .blocks_per_step = epochs / 2 + 1 + (share ? 1 : 0),
                            .ranks = {{"n1", 10, 40, 50}, {"n2", 10, 40, 50}},
                            .ilisi = 0,
                            .ilisi_if_mixed = 1,
                            .validation_accuracy = 0.1,
                            .epochs = epochs,
                            .share_of_fast_length = share,
                            .has_genes_of_a_model = has_genes_of_a_model};
      std::ranges::move(advise(run), std::back_inserter(all));
    }
  }
  return all;
}

TEST(Advice, NamesOnlyOptionsThatTheCommandTakes) {
  const Cluster cluster(Communicator::self());
  for (const std::string command : {"train", "annotate", "map"}) {
    cli::Console console(true);
    testing::internal::CaptureStdout();
    cli::run_command(std::array<std::string, 2>{command, "--help"}, cluster, console);
    const std::string help = testing::internal::GetCapturedStdout();
    std::set<std::string> topics;
    for (const Advice& advice : all_advice(command != "train")) {
      topics.insert(advice.topic);
      const std::string& cure = advice.cure;
      for (std::size_t at = cure.find("--"); at != std::string::npos; at = cure.find("--", at + 2)) {
        const std::string option = cure.substr(at, cure.find_first_of(" ,.", at) - at);
        // Only a run with labels has an accuracy.
        if (command == "train" && advice.topic == "low_accuracy") continue;
        EXPECT_THAT(help, HasSubstr("\n  " + option + ' ')) << command << ": " << cure;
      }
    }
    EXPECT_EQ(topics.size(), 9);
  }
}

}  // namespace
}  // namespace syncyte
