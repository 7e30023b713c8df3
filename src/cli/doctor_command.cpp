#include "cli/doctor_command.hpp"

#include "cli/shared_options.hpp"
#include "commands/doctor/doctor.hpp"
#include "parallel/agreement.hpp"

namespace syncyte::cli {
namespace {

void run_doctor(const Invocation& call) {
  DoctorRequest request;
  bool json = false;
  bool layout = false;
  bool benchmark = false;
  OptionSet set("doctor");
  set.heading("Report");
  set.add("json", json, "", "print JSON, and nothing else");
  set.add("layout", layout, "", "print only the ranks, threads and binding that suit this node");
  set.add("benchmark", benchmark, "", "print only how fast these ranks train two models on simulated cells");
  set.heading("The job to check");
  set.add("out", request.out, "DIR", "the folder for the results (default: this one)");
  set.add("scratch", request.running.scratch, "DIR", "where temporary files go");
  add_device_option(set, request.running);
  add_threads_option(set, request.running);
  if (!parse_command(call, set, &request.inputs, nullptr)) return;
  if (layout) {
    const NodeLayout best = layout_for_this_node();
    return call.console.result(fmt::format("{} {} {}\n", best.ranks, best.threads, best.domain));
  }
  if (benchmark) {
    const std::vector<TrainingSpeed> speeds = time_models(request, call.cluster, call.console);
    return call.console.result(json ? speeds_as_json(speeds) : speeds_as_text(speeds));
  }
  const std::vector<Finding> findings = examine(request, call.cluster);
  call.console.result(json ? findings_as_json(findings) : findings_as_text(findings));
  if (const auto first = std::ranges::find(findings, Verdict::problem, &Finding::verdict);
      first != findings.end())
    throw AgreedError(fmt::format("A run would fail. See the check of {}.", first->check), false);
}

}  // namespace

const Command& doctor_command() {
  static constexpr Command command{
      "doctor", "[DATA...] [options]",
      "Check ranks, binding, memory, disks, network and GPUs, and say what to change",
      "  mpirun -np 8 syncyte doctor atlas.h5ad --out run\n"
      "  srun --mpi=pmix syncyte doctor",
      run_doctor};
  return command;
}

}  // namespace syncyte::cli
