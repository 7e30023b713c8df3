#pragma once

#include "cli/parsing/option_set.hpp"
#include "commands/train.hpp"

// The groups of options that several commands take.
namespace syncyte::cli {

void add_data_options(OptionSet& set, DataOptions& data);
void add_model_options(OptionSet& set, ModelOptions& model);
void add_totalvi_options(OptionSet& set, TotalviOptions& totalvi);
void add_protein_training_options(OptionSet& set, TrainingOptions& training);
void add_training_options(OptionSet& set, TrainingOptions& training);
// The threads and the memory.
void add_streaming_options(OptionSet& set, RunOptions& running);

// Each of these adds to the group in hand.
void add_device_option(OptionSet& set, RunOptions& running);
void add_engine_options(OptionSet& set, RunOptions& running);
void add_memory_options(OptionSet& set, RunOptions& running);
void add_threads_option(OptionSet& set, RunOptions& running);
void add_resume_options(OptionSet& set, RunOptions& running);
// Those, and --report for a run that trains.
void add_checkpoint_options(OptionSet& set, RunOptions& running);

}  // namespace syncyte::cli
