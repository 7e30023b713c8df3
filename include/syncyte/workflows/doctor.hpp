#pragma once

#include "syncyte/core/topology.hpp"
#include "syncyte/workflows/run_options.hpp"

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

// For the CPUs and GPUs that this process may use.
NodeLayout layout_for_this_node();

}  // namespace syncyte
