#include "optimizer/schedule.hpp"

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

constexpr TrainingOptions fast{.schedule = ScheduleKind::fast};

// Calls check(schedule) for cells from 10 to 100 million, several K, and each task.
void for_many_fast_schedules(const TrainingOptions& options, const auto& check) {
  for (Index cells = 10; cells <= 100'000'000; cells = cells * 7 / 2) {
    for (const Index blocks : {1, 2, 8, 64, 1024}) {
      for (const Task task : {Task::model, Task::classes, Task::mapping}) {
        SCOPED_TRACE(testing::Message() << cells << " cells, " << blocks << " blocks");
        check(Schedule(options, cells, divide_up(cells * 9 / 10, 128 * blocks), blocks, task));
      }
    }
  }
}

TEST(FastSchedule, EndsAtTheWholeKlWeightWithItsRateSpent) {
  for (const auto epochs : {std::optional<Index>(), std::optional<Index>(1), std::optional<Index>(7)}) {
    for_many_fast_schedules(
        {.max_epochs = epochs, .schedule = ScheduleKind::fast}, [&](const Schedule& plan) {
          EXPECT_EQ(plan.epochs(), epochs.value_or(plan.epochs()));
          EXPECT_EQ(plan.final_kl_weight(), 1) << plan.describe();
          const double last_rate = plan.learning_rate(plan.steps() - 1);
          EXPECT_GT(last_rate, 0);
          EXPECT_LE(last_rate, 4 * plan.peak_learning_rate() / static_cast<double>(plan.steps()));
        });
  }
}

TEST(FastSchedule, RoundsEndWithEachEpochAndWithTheRun) {
  for_many_fast_schedules(fast, [](const Schedule& plan) {
    Index round = 0;
    for (Index steps = 0; steps < plan.steps(); steps = plan.end_of_round(round++))
      ASSERT_GT(plan.end_of_round(round), steps);
    EXPECT_EQ(divide_up(round, plan.rounds_per_epoch()), plan.epochs());
    EXPECT_GE(round, std::min<Index>(10, plan.steps()));
    EXPECT_EQ(plan.too_few_steps(), std::nullopt);
  });
}

TEST(FastSchedule, StepsGrowMoreSlowlyThanTheCellsAndEveryCellIsSeen) {
  for (const Index cells : {20'000, 200'000, 2'000'000}) {
    const Schedule larger = schedule_of(10 * cells, 1, fast);
    EXPECT_GT(larger.steps(), schedule_of(cells, 1, fast).steps());
    EXPECT_LT(larger.steps(), 6 * schedule_of(cells, 1, fast).steps());
    EXPECT_GE(128 * larger.steps(), 9 * cells);
  }
}

TEST(FastSchedule, KeepsTheOptionsThatItIsGiven) {
  const Schedule plan = schedule_of(200'000, 4,
                                    {.max_steps = 500,
                                     .lr = 0.003,
                                     .eps = 0.5,
                                     .n_steps_kl_warmup = 100,
                                     .max_kl_weight = 0.5,
                                     .schedule = ScheduleKind::fast});
  EXPECT_EQ(plan.steps(), 500);
  EXPECT_EQ(plan.learning_rate(50), 0.003);
  EXPECT_EQ(plan.epsilon(), 0.5);
  EXPECT_EQ(plan.kl_weight(50), 0.25);
  EXPECT_EQ(plan.own_steps(), schedule_of(200'000, 4, fast).steps());
}

TEST(ScheduleOptions, OneCountsIfItIsNamedOrChanged) {
  EXPECT_EQ(option_of_schedule({.batch_size = 64, .train_size = 0.5, .seed = 3}, {"seed"}), std::nullopt);
  EXPECT_EQ(option_of_schedule({.lr = 0.001}), "--lr");
  EXPECT_EQ(option_of_schedule({}, {"max-kl-weight"}), "--max-kl-weight");
}

}  // namespace
}  // namespace syncyte
