#pragma once

#include "core/reporter.hpp"
#include "core/topology.hpp"
#include "job/run_options.hpp"

namespace syncyte {

struct DoctorRequest {
  std::vector<std::string> inputs;  // files whose reading is to be timed
  std::string out = ".";            // where the job would write; it need not exist yet
  RunOptions running;
};

enum class Verdict : std::uint8_t { ok, warning, problem };
constexpr auto names_of(Verdict /*tag*/) {
  return std::array{"ok", "warning", "problem"};
}

struct Finding {
  std::string check;
  Verdict verdict = Verdict::ok;
  std::string seen;
  std::string cure;  // empty if all is well
};

// Tries what a run would do on these ranks, and leaves nothing behind. Collective over the world.
std::vector<Finding> examine(const DoctorRequest& request, const Cluster& cluster);

std::string findings_as_text(std::span<const Finding> findings);
std::string findings_as_json(std::span<const Finding> findings);

struct TrainingSpeed {
  std::string model;
  std::string engine;  // and what it ran on
  Index blocks_per_rank = 1;
  double cells_per_second = 0;  // over all ranks, with the time of sampling and validation
};

// Of the default model and `brain`, on simulated cells. Collective over the world.
std::vector<TrainingSpeed> time_models(const DoctorRequest& request, const Cluster& cluster,
                                       Reporter& reporter);

std::string speeds_as_text(std::span<const TrainingSpeed> speeds);
std::string speeds_as_json(std::span<const TrainingSpeed> speeds);

// For the CPUs and GPUs that this process may use.
NodeLayout layout_for_this_node();

}  // namespace syncyte
