#include <nlohmann/json.hpp>

#include "commands/doctor/facts.hpp"
#include "core/machine.hpp"
#include "core/text.hpp"
#include "job/rank_gpu.hpp"

namespace syncyte {

std::vector<Finding> examine(const DoctorRequest& request, const Cluster& cluster) {
  return judge(measure_job(request, cluster));
}

std::string findings_as_text(std::span<const Finding> findings) {
  std::string text;
  for (const Finding& finding : findings) {
    text += fmt::format("{:<9}{:<16}{}\n", name_of(finding.verdict), finding.check, finding.seen);
    if (!finding.cure.empty()) text += fmt::format("{:<25}{}\n", "", finding.cure);
  }
  const auto count = [&](Verdict verdict) {
    return counted(std::ranges::count(findings, verdict, &Finding::verdict), name_of(verdict));
  };
  return text + fmt::format("\n{} and {}.\n", count(Verdict::problem), count(Verdict::warning));
}

std::string findings_as_json(std::span<const Finding> findings) {
  auto list = nlohmann::ordered_json::array();
  for (const Finding& finding : findings) {
    list.push_back({{"check", finding.check},
                    {"verdict", name_of(finding.verdict)},
                    {"seen", finding.seen},
                    {"cure", finding.cure}});
  }
  return list.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

NodeLayout layout_for_this_node() {
  return plan_layout(places_of(allowed_cpus()), cpu_limit(), count_gpus());
}

}  // namespace syncyte
