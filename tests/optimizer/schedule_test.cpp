#include "syncyte/optimizer/schedule.hpp"

#include <gmock/gmock.h>

namespace syncyte {
namespace {

using testing::HasSubstr;
using testing::Optional;

Schedule schedule_of(Index cells, Index blocks, const TrainingOptions& options = {}) {
  return {options, cells, divide_up(cells * 9 / 10, 128 * blocks), blocks};
}

TEST(Schedule, IsThatOfScviToolsWhileThatGivesTenEpochs) {
  // From scvi.model._utils.get_max_epochs_heuristic.
  for (const auto& [cells, epochs] : {std::pair{500, 400}, {50'000, 160}, {640'000, 12}, {840'000, 10}}) {
    const Schedule schedule = schedule_of(cells, 1);
    EXPECT_EQ(schedule.epochs(), epochs);
    EXPECT_DOUBLE_EQ(schedule.final_kl_weight(), (epochs - 1) / 400.0);
    EXPECT_EQ(schedule.learning_rate(0), 0.001);
    EXPECT_EQ(schedule.epsilon(), 0.01);
  }
}

TEST(Schedule, AnAtlasGetsTenEpochsAndTheWholeKlWeightByHalfWay) {
  for (const Index cells : {850'000, 20'000'000}) {
    const Schedule schedule = schedule_of(cells, 8);
    EXPECT_EQ(schedule.epochs(), 10);
    EXPECT_EQ(schedule.kl_weight(0), 0);
    EXPECT_NEAR(schedule.kl_weight(schedule.steps() / 4), 0.5, 1e-3);
    EXPECT_EQ(schedule.kl_weight(schedule.steps() / 2), 1);
    EXPECT_THAT(schedule.describe(), HasSubstr("to a final 1 "));
  }
}

TEST(Schedule, ALengthOrAWarmUpGivenTurnsTheAtlasScheduleOff) {
  EXPECT_DOUBLE_EQ(schedule_of(20'000'000, 1, {.max_epochs = 5}).final_kl_weight(), 0.01);
  EXPECT_EQ(schedule_of(20'000'000, 1, {.n_epochs_kl_warmup = 400}).epochs(), 1);
  const Schedule both = schedule_of(20'000'000, 1, {.n_epochs_kl_warmup = 400, .n_steps_kl_warmup = 100});
  EXPECT_EQ(both.kl_weight(50), 0.5);
}

TEST(Schedule, TheRateWarmsUpToOneThatRisesWithKToACap) {
  double previous = 0;
  for (Index blocks = 1; blocks <= 4096; blocks *= 2) {
    const Schedule schedule = schedule_of(20'000'000, blocks);
    EXPECT_EQ(schedule.learning_rate(0), 0.001);
    EXPECT_EQ(schedule.learning_rate(50), schedule.peak_learning_rate());
    EXPECT_GE(schedule.peak_learning_rate(), previous);
    EXPECT_GE(schedule.epsilon(), 0.001);
    previous = schedule.peak_learning_rate();
  }
  EXPECT_EQ(previous, 0.032);
}

TEST(Schedule, ARateGivenLeavesAdamAsInScviTools) {
  const Schedule schedule = schedule_of(1'000'000, 64, {.lr = 0.005});
  EXPECT_EQ(schedule.learning_rate(0), 0.005);
  EXPECT_EQ(schedule.epsilon(), 0.01);
  EXPECT_DOUBLE_EQ(schedule_of(1'000'000, 64, {.lr = 0.005, .n_steps_lr_warmup = 10}).learning_rate(5),
                   0.003);
}

TEST(Schedule, TooFewStepsAreWarnedOfWithALengthThatIsEnough) {
  EXPECT_THAT(schedule_of(6276, 16, {.max_epochs = 40}).too_few_steps(), Optional(HasSubstr("134 epochs")));
  EXPECT_EQ(schedule_of(6276, 16, {.max_epochs = 134}).too_few_steps(), std::nullopt);
  EXPECT_EQ(schedule_of(6276, 1, {.max_epochs = 1}).too_few_steps(), std::nullopt);
  EXPECT_EQ(schedule_of(1'000'000, 64).too_few_steps(), std::nullopt);
  EXPECT_NE(schedule_of(1'000'000, 256).too_few_steps(), std::nullopt);
}

}  // namespace
}  // namespace syncyte
