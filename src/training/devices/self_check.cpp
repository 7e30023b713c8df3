#include "training/devices/self_check.hpp"

#include <deque>

#include "core/bytes.hpp"
#include "job/distance.hpp"
#include "parallel/agreement.hpp"
#include "reducer/host_learner.hpp"
#include "training/devices/trial_steps.hpp"
#include "training/state/training_state.hpp"

namespace syncyte {
namespace {

// More than may be in flight, and odd, so that a fault in every other step meets other steps when they are
// repeated.
constexpr Index steps_in_trial = 5;

// Relative, in length.
struct Tolerances {
  double value;
  double gradient;  // of each matrix, with steady weights
  double course;    // of all that some steps change, where ReLUs may flip
};

Tolerances tolerances_for(Precision precision) {
  if (precision == Precision::bf16) return {3e-2, 0.1, 0.25};
  return precision == Precision::tf32 ? Tolerances{5e-3, 0.02, 0.1} : Tolerances{2e-4, 1e-3, 0.02};
}

class LearnerCheck {
 public:
  LearnerCheck(Learner& learner, const Trial& trial, const Cluster& cluster)
      : learner_(learner),
        trial_(trial),
        cluster_(cluster),
        layout_(trial.setup.layout),
        tolerances_(tolerances_for(trial.precision)),
        reference_(make_host_learner(trial.reference, trial.setup, cluster)),
        ours_(cluster, layout_, true),
        theirs_(cluster, layout_, true) {
    for (Index i = 0; i < steps_in_trial; ++i) steps_.emplace_back(trial, i, cluster.world);
  }

  const std::string& fault() const { return fault_; }

  // After one step from zero, the first moments are the gradient, times a constant. The rate is high, so that
  // the rounding of the weights is no part of their change.
  void compare_gradients() {
    const SharedSnapshot steady(cluster_, layout_, false);
    if (cluster_.node.is_first()) make_steady_weights(layout_, steady.view());
    steady.publish();
    const Course course{steady.view(), 1, false, 100};
    compare_losses(course);
    if (!cluster_.node.is_first()) return;
    const std::span<const float> ours = ours_.view().first_moments;
    const std::span<const float> theirs = theirs_.view().first_moments;
    const double whole = Distance(ours, theirs).length();
    for (const Matrix& matrix : layout_.matrices) {
      const Index first_category = matrix.rows - matrix.category_rows;
      for (const Range rows : {Range{0, first_category}, Range{first_category, matrix.rows}}) {
        Distance gradient;
        for (Index panel = 0; panel < matrix.panels(); ++panel) {
          const Range part{matrix.panel_row(panel, rows.begin), matrix.panel_row(panel, rows.end)};
          gradient.add(slice(ours, part), slice(theirs, part));
        }
        gradient.judge(fmt::format("the gradient of a {} by {} matrix", matrix.rows, matrix.columns),
                       tolerances_.gradient, fault_, 1e-3 * whole);
      }
    }
    compare_states(course.start, tolerances_.gradient);
  }

  void compare_courses() {
    const Course course{trial_.start, steps_in_trial};
    compare_losses(course);
    if (cluster_.node.is_first()) compare_states(course.start, tolerances_.course);
    if (!trial_.repeats_bits) return;
    follow(learner_, {trial_.start, steps_in_trial, true}, theirs_);
    const bool is_same =
        !cluster_.node.is_first() || std::ranges::equal(bytes_of(ours_.values()), bytes_of(theirs_.values()));
    if (!is_same && fault_.empty()) fault_ = "the same steps, taken again, give other bits";
  }

  void compare_evaluations() {
    for (Learner* learner : {&learner_, reference_.get()}) load(*learner, trial_.start);
    agree(cluster_.world, [&] {
      const BlockSeries blocks = steps_[0].blocks();
      Distance(learner_.validate(blocks, {}).loss(1), reference_->validate(blocks, {}).loss(1))
          .judge("the loss in validation", tolerances_.value, fault_);
    });
  }

 private:
  struct Course {
    const Snapshot& start;
    Index steps;
    bool waits = false;  // for each step
    float rate_factor = 1;
  };

  void load(Learner& learner, const Snapshot& start) const {
    agree(cluster_.world, [&] {
      learner.load({.weights = start.weights, .statistics = start.statistics, .own = start.own});
    });
  }

  // Returns the sum of the losses. A rank that has failed still calls for each step, which the others wait
  // for.
  double follow(Learner& learner, const Course& course, const SharedSnapshot& result) const {
    load(learner, course.start);
    std::exception_ptr error;
    for (Index i = 0; i < course.steps; ++i) {
      StepOrder order = steps_[i].order_for(learner);
      order.adam.rate *= course.rate_factor;
      try {
        learner.step(order);
        if (course.waits) learner.finish();
      } catch (const std::exception&) {
        if (!error) error = std::current_exception();
      }
    }
    double loss = 0;
    result.publish();
    agree(cluster_.world, [&] {
      if (error) std::rethrow_exception(error);
      learner.finish();
      learner.save(result.view());
      loss = learner.take_sums().weighted_loss;
    });
    result.publish();
    return loss;
  }

  void compare_losses(const Course& course) {
    const double ours = follow(learner_, course, ours_);
    Distance(ours, follow(*reference_, course, theirs_))
        .judge("the loss in training", tolerances_.value, fault_);
  }

  void compare_states(const Snapshot& start, double tolerance) {
    const Snapshot& ours = ours_.view();
    const Snapshot& theirs = theirs_.view();
    Distance(ours.first_moments, theirs.first_moments).judge("Adam's first moment", tolerance, fault_);
    Distance(ours.second_moments, theirs.second_moments).judge("Adam's second moment", 2 * tolerance, fault_);
    const auto compare_changes = [&](std::span<float> Snapshot::* array, std::string_view what) {
      Distance change;
      const std::span<const float> before = start.*array;
      for (std::size_t i = 0; i < before.size(); ++i)
        change.add((ours.*array)[i] - before[i], (theirs.*array)[i] - before[i]);
      // Below this, a change is mostly the rounding of what it was added to.
      change.judge(what, 2 * tolerance, fault_, 1e-4 * Distance(before, before).length());
    };
    compare_changes(&Snapshot::weights, "the update");
    compare_changes(&Snapshot::statistics, "the change in the running statistics");
  }

  Learner& learner_;
  const Trial& trial_;
  const Cluster& cluster_;
  const ParameterLayout& layout_;
  Tolerances tolerances_;
  std::unique_ptr<Learner> reference_;
  SharedSnapshot ours_;
  SharedSnapshot theirs_;
  std::deque<TrialStep> steps_;
  std::string fault_;
};

}  // namespace

std::string first_fault(const std::string& own, const Communicator& ranks) {
  const auto speaker =
      static_cast<int>(ranks.combine<Index>(own.empty() ? ranks.size() : ranks.rank(), Combine::min));
  return speaker == ranks.size() ? "" : ranks.broadcast(own, speaker);
}

std::string compare_engines(Engine& engine, Engine& reference, const ParameterLayout& layout, CellList cells,
                            Precision precision) {
  if (cells.empty()) return "";
  cells = cells.first(std::min(std::ssize(cells), std::max<Index>(8, trial_elements / layout.data.n_genes)));
  const auto encode = [&](Engine& encoding) {
    std::vector<float> both(2 * cells.size() * layout.options.n_latent);
    encoding.encode(cells, std::span(both).first(both.size() / 2), std::span(both).last(both.size() / 2));
    return both;
  };
  std::string fault;
  Distance(encode(engine), encode(reference)).judge("the latent", tolerances_for(precision).value, fault);
  return fault;
}

std::string check_learner(Learner& learner, const Trial& trial, const Cluster& cluster) {
  LearnerCheck check(learner, trial, cluster);
  for (const auto part : {&LearnerCheck::compare_gradients, &LearnerCheck::compare_courses,
                          &LearnerCheck::compare_evaluations}) {
    (check.*part)();
    if (std::string fault = first_fault(check.fault(), cluster.world); !fault.empty()) return fault;
  }
  return "";
}

}  // namespace syncyte
