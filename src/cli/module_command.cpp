#include "cli/module_command.hpp"

#include "cli/shared_options.hpp"
#include "commands/module/fit_module.hpp"

namespace syncyte::cli {
namespace {

void add_monitor_options(OptionSet& set, const std::string& name, Monitor& monitor) {
  set.add(name + "-metric", monitor.metric, "NAME", "what is watched");
  set.add(name + "-on-training", monitor.is_of_training, "", "watch it on the training cells");
  set.add(name + "-rises", monitor.should_rise, "", "a higher value is better");
}

void run_module(const Invocation& call) {
  ModuleRequest request;
  Monitoring& monitoring = request.training.monitoring;
  monitoring.keeps_best = false;
  OptionSet set("fit-module");
  set.add("out", request.folder, "DIR", "the folder that the Python package wrote");
  add_training_options(set, request.training);
  add_protein_training_options(set, request.training);
  set.add("n-samples-per-label", request.labelling.n_samples_per_label, "N", "as in annotate");
  set.add("classification-ratio", request.labelling.classification_ratio, "X", "as in annotate");
  set.add("drop-last", request.training.drop_last, "", "leave out an epoch's last, smaller minibatch");
  set.heading("Monitoring");
  set.add("validate-every", monitoring.validate_every, "N", "epochs between two validations; 0 for none");
  set.add("classify-validation", monitoring.classifies_validation, "", "validate scANVI's classifier too");
  add_monitor_options(set, "stopping", monitoring.stopping);
  set.add("stopping-warmup", monitoring.stopping_warmup, "N", "validations before early stopping starts");
  add_monitor_options(set, "slowing", monitoring.slowing);
  set.add("lr-threshold", monitoring.lr_threshold, "X", "the least improvement that keeps the learning rate");
  set.add("lr-min", monitoring.lr_min, "X", "the least learning rate");
  set.heading("Running");
  add_engine_options(set, request.running);
  add_threads_option(set, request.running);
  std::vector<std::string> inputs;
  if (!parse_command(call, set, &inputs, &request.folder)) return;
  request.counts = inputs[0];
  fit_module(request, call.cluster, call.console);
}

}  // namespace

Command module_command() {
  return {"fit-module", "DATA --out DIR [options]", "Train a module of scvi-tools for the Python package",
          "  python -m syncyte.accelerate script.py", run_module};
}

}  // namespace syncyte::cli
