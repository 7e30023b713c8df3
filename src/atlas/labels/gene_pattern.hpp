#pragma once

#include <functional>
#include <string>

namespace syncyte {

using NameTest = std::function<bool(const std::string&)>;

// Whether an option's value is a pattern, and not the path of a list.
bool is_gene_pattern(const std::string& text);

// With ^ or $ it is a regular expression, which may match any part of a name. Otherwise it is the shell's
// patterns, with commas between, and each must match a whole name. Refuses one that does not parse.
NameTest gene_pattern(const std::string& text, std::string_view option);

// Whether a name or an Ensembl identifier, of human or mouse, is that of a gene in the set "mt", "ribo" or
// "hb".
NameTest known_genes(std::string_view set);

}  // namespace syncyte
