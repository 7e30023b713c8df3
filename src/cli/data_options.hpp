#pragma once

#include "atlas/inputs/data_options.hpp"
#include "cli/parsing/option_set.hpp"

// The parts of add_data_options, for commands that take only some.
namespace syncyte::cli {

void add_input_options(OptionSet& set, DataOptions& data);
void add_protein_options(OptionSet& set, DataOptions& data);
void add_cell_options(OptionSet& set, DataOptions& data);

// Each of these adds to the group in hand.
void add_gene_sets_option(OptionSet& set, DataOptions& data);
void add_join_option(OptionSet& set, DataOptions& data);
void add_gene_filter_options(OptionSet& set, DataOptions& data);
void add_ranking_options(OptionSet& set, DataOptions& data);
void add_modality_option(OptionSet& set, DataOptions& data);
void add_encoding_option(OptionSet& set, DataOptions& data);
void add_obs_option(OptionSet& set, DataOptions& data);
void add_cells_option(OptionSet& set, DataOptions& data);

}  // namespace syncyte::cli
