#include <nlohmann/json.hpp>

#include "commands/doctor/doctor.hpp"
#include "core/text.hpp"
#include "parallel/watchdog.hpp"
#include "training/devices/compute.hpp"
#include "training/devices/speed_trial.hpp"

namespace syncyte {

std::vector<TrainingSpeed> time_models(const DoctorRequest& request, const Cluster& cluster,
                                       Reporter& reporter) {
  const Communicator& world = cluster.world;
  ThreadTeam team(choose_threads(request.running, cluster));
  Compute compute(request.running, {}, false, cluster, reporter);
  std::vector<TrainingSpeed> speeds;
  for (const SpeedShape& shape : usual_shapes()) {
    for (const Index blocks : usual_blocks) {
      SpeedTrial trial(shape, blocks, team,
                       {world.rank(), world.size(), cluster.node.rank(), cluster.node.size()});
      const std::unique_ptr<Learner> learner =
          compute.make_learner(trial.setup(), trial.start(), trial.sampler());
      set_phase("a trial of speed");
      const double speed = world.combine(trial.cells_per_second(*learner, 1), Combine::min);
      speeds.push_back({shape.name, compute.describe(), blocks, speed});
    }
  }
  return speeds;
}

std::string speeds_as_text(std::span<const TrainingSpeed> speeds) {
  std::string text =
      fmt::format("{:<9}{:>22}{:>14}  {}\n", "Model", "Minibatches per rank", "Cells/s", "Computed by");
  for (const TrainingSpeed& speed : speeds) {
    text += fmt::format("{:<9}{:>22}{:>14}  {}\n", speed.model, speed.blocks_per_rank,
                        with_commas(std::llround(speed.cells_per_second)), speed.engine);
  }
  return text + "\nThe cells are simulated, with 2,000 genes. The time includes sampling and validation.\n";
}

std::string speeds_as_json(std::span<const TrainingSpeed> speeds) {
  auto list = nlohmann::ordered_json::array();
  for (const TrainingSpeed& speed : speeds) {
    list.push_back({{"model", speed.model},
                    {"blocks_per_rank", speed.blocks_per_rank},
                    {"cells_per_second", speed.cells_per_second},
                    {"engine", speed.engine}});
  }
  return list.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

}  // namespace syncyte
