#pragma once

#include "atlas/inputs/data_options.hpp"
#include "cli/parsing/option_set.hpp"

// The parts of add_data_options that also suit a command whose genes and keys come from a model.
namespace syncyte::cli {

void add_input_options(OptionSet& set, DataOptions& data);
void add_protein_options(OptionSet& set, DataOptions& data);
void add_cell_options(OptionSet& set, DataOptions& data);

// Single options of those, for a command that reads no counts. Each adds to the group in hand.
void add_modality_option(OptionSet& set, DataOptions& data);
void add_encoding_option(OptionSet& set, DataOptions& data);
void add_obs_option(OptionSet& set, DataOptions& data);
void add_cells_option(OptionSet& set, DataOptions& data);

}  // namespace syncyte::cli
