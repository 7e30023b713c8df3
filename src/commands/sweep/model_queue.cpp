#include "commands/sweep/model_queue.hpp"

#include <malloc.h>

#include <numeric>

#include "commands/train.hpp"
#include "core/machine.hpp"
#include "core/text.hpp"
#include "parallel/agreement.hpp"
#include "parallel/signals.hpp"
#include "parallel/watchdog.hpp"
#include "store/records.hpp"

namespace syncyte {
namespace {

// Several models train at once, so each says only what is amiss, under its name.
class ModelVoice final : public Reporter {
 public:
  ModelVoice(const std::string& name, Reporter& reporter, bool shows_progress)
      : name_(name), reporter_(reporter), shows_progress_(shows_progress) {}

  void warn(std::string_view line) override { reporter_.warn(fmt::format("{}: {}", printable(name_), line)); }
  void progress(const Progress& progress) override {
    if (shows_progress_ && progress.activity == "Training")
      reporter_.progress({name_, progress.done, progress.total, progress.cells_per_second, progress.detail});
  }

 private:
  const std::string& name_;
  Reporter& reporter_;
  bool shows_progress_;
};

// A group claims a model by making a folder, which only one can do. No rank is then needed to answer the
// others, and those that train make no call of MPI that they would not make alone.
class Claims {
 public:
  // Collective, as is `remove`.
  Claims(const std::filesystem::path& out, const Communicator& world)
      : folder_(out / ".queue"), world_(world) {
    remove();
    on_first_rank(world, [&] { std::filesystem::create_directory(folder_); });
    agree(world, [&] {
      if (!std::filesystem::is_directory(folder_))
        refuse("Every node writes models, and {} does not see {}. Give --out a folder that all nodes share.",
               host_name(), printable(out.string()));
    });
  }

  // Collective over the group.
  bool take(std::size_t model, const Communicator& group) const {
    bool is_won = true;
    on_first_rank(group,
                  [&] { is_won = std::filesystem::create_directory(folder_ / std::to_string(model)); });
    return group.all(is_won);
  }

  void remove() const {
    on_first_rank(world_, [&] { std::filesystem::remove_all(folder_); });
  }

 private:
  std::filesystem::path folder_;
  const Communicator& world_;
};

ModelOutcome train_listed(const ModelQueue& queue, const ListedModel& model, const Cluster& group,
                          Reporter& voice) {
  TrainRequest request = model.request;
  RunOptions& running = request.running;
  running.threads = queue.threads;
  running.placement = Placement::replicate;
  if (running.max_time) running.max_time = *running.max_time - queue.since_start.seconds();
  HeldPart part = queue.part;
  part.code = model.code;
  try {
    agree(group.world, [&] { queue.watch.require_same_files(); });
    train_anew(request, &part, group, voice);
    return {ModelOutcome::Status::finished};
  } catch (const Stopped&) {
    return {};
  } catch (const AgreedError& error) {
    return {ModelOutcome::Status::failed, error.what()};
  } catch (const std::exception& error) {
    // The group's other ranks know nothing of it.
    if (group.world.size() > 1) throw;
    return {ModelOutcome::Status::failed, error.what()};
  }
}

std::vector<ModelOutcome> share_outcomes(ByteView own, std::size_t n_models, const Communicator& world) {
  std::vector<ModelOutcome> outcomes(n_models);
  const Bytes all = world.join_all(own);
  for_each_record(all, [&](const Record& record) {
    outcomes[record.key] = {static_cast<ModelOutcome::Status>(record.payload[0]),
                            {record.payload.begin() + 1, record.payload.end()}};
  });
  return outcomes;
}

}  // namespace

std::vector<ModelOutcome> work_through(const ModelQueue& queue, const Cluster& cluster, Reporter& reporter) {
  const Communicator& world = cluster.world;
  const TrainRequest& common = queue.request.variants[0].request;
  const auto size = static_cast<int>(
      queue.request.ranks_per_model.value_or(std::max<Index>(1, world.size() / std::ssize(queue.models))));
  const int n_groups = world.size() / size;
  reporter.say(fmt::format("Training {}, {} at a time, each on {} of {}.",
                           counted(std::ssize(queue.models), "model"),
                           std::min<Index>(n_groups, std::ssize(queue.models)), counted(size, "rank"),
                           counted(queue.threads, "thread")));
  const Claims claims(common.out, world);
  const Cluster group(world.split(world.rank() / size));
  group.surroundings->warn = cluster.surroundings->warn;
  group.surroundings->ranks_before = cluster.node.rank() - group.node.rank();

  std::vector<std::size_t> order(world.rank() / size < n_groups ? queue.models.size() : 0);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](std::size_t i) { return queue.models[i].cost; });
  queue.request.set_speaks(group.world.is_first());
  Bytes records;
  for (const std::size_t i : order) {
    const bool is_in_time = queue.since_start.seconds() < common.running.max_time.value_or(INFINITY);
    if (!group.world.all(is_in_time && stop_signal() == 0)) break;
    if (!claims.take(i, group.world)) continue;
    const ListedModel& model = queue.models[i];
    const Stopwatch watch;
    ModelVoice voice(model.name, reporter, world.is_first());
    const ModelOutcome outcome = train_listed(queue, model, group, voice);
    malloc_trim(0);
    if (outcome.status == ModelOutcome::Status::unfinished) break;
    if (outcome.error.empty())
      reporter.say(
          fmt::format("Finished {} in {}.", printable(model.name), format_duration(watch.seconds())));
    else
      voice.warn("It failed, and the others go on. " + outcome.error);
    const std::string text = static_cast<char>(outcome.status) + outcome.error;
    if (group.world.is_first()) append_record(records, {static_cast<Index>(i), bytes_of(std::span(text))});
  }
  queue.request.set_speaks(world.is_first());
  set_phase("the wait for the other models");
  std::vector<ModelOutcome> outcomes = share_outcomes(records, queue.models.size(), world);
  claims.remove();
  return outcomes;
}

}  // namespace syncyte
