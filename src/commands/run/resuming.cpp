#include "commands/run/resuming.hpp"

#include "core/text.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {

Identity identify_command(const TrainRequest& request, const Recipe& recipe) {
  Identity identity = identify_options(request);
  identity.insert(recipe.options.begin(), recipe.options.end());
  identity.try_emplace(starting_model_entry, "none");
  identity["the command"] = recipe.command;
  return identity;
}

FormerRun::FormerRun(const RunDirectory& out, TrainRequest& request, const Recipe& recipe,
                     const Communicator& ranks, Reporter& reporter)
    : folder_(request.out), ranks_(ranks) {
  if (!request.running.resume) return;
  const Identity* former = nullptr;
  if (out.is_finished()) {
    former = &finished_.emplace(read_finished_run(out.path(), request.training, ranks)).identity;
  } else {
    checkpoint_ = find_checkpoint(out.path(), ranks, reporter);
    if (!checkpoint_) return;
    former = &checkpoint_->identity;
  }
  agree(ranks, [&] {
    require_same(identify_command(request, recipe), *former, request.out);
    request.training.blocks_per_step = std::stoll(former->at("--blocks-per-step"));
  });
  const bool was_fast = former->at("--schedule") == name_of(ScheduleKind::fast);
  request.training.schedule = was_fast ? ScheduleKind::fast : ScheduleKind::scvi_tools;
  request.data.known.follow_former_rules = former->at(label_rules_entry) == "former";
}

void FormerRun::require_same_training(const Identity& now) const {
  if (checkpoint_) agree(ranks_, [&] { require_same(now, checkpoint_->identity, folder_); });
}

void FormerRun::confirm_finished(Identity now, Reporter& reporter) const {
  const FinishedRun& finished = finished_.value();
  now.erase(split_entry);
  agree(ranks_, [&] { require_same(now, finished.identity, folder_); });
  reporter.say(fmt::format("The run in {} is finished; there is nothing to resume.", printable(folder_)));
  if (finished.unmet_options.empty()) return;
  reporter.warn(
      fmt::format("It was trained with another {}, and stays as it is. To train it anew, give --overwrite in "
                  "place of --resume.",
                  list_names(finished.unmet_options)));
}

}  // namespace syncyte
