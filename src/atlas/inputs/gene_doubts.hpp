#pragma once

#include "atlas/inputs/inputs.hpp"

// Names of genes that are something else.
namespace syncyte {

// Warnings for an input with barcodes or tallies among them.
std::vector<std::string> doubt_gene_names(const std::string& input, std::span<const std::string> names);

// Refuses inputs whose genes are only numbered, if the same number may not be the same gene in all.
void check_numbered_genes(const Inputs& inputs, const std::string& gene_key, Reporter& reporter);

}  // namespace syncyte
