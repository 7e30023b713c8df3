#pragma once

#include "cli/command.hpp"
#include "training/request.hpp"

namespace syncyte::cli {

// Those that `train` shares with `inspect`.
void add_run_options(OptionSet& set, TrainRequest& request);

void run_train(const Invocation& call);

}  // namespace syncyte::cli
