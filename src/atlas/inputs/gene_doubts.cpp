#include "atlas/inputs/gene_doubts.hpp"

#include <unordered_map>
#include <unordered_set>

#include "core/text.hpp"
#include "io/formats/known_names.hpp"

namespace syncyte {
namespace {

bool are_all_numbers(std::span<const std::string> names) {
  return !names.empty() && std::ranges::all_of(names, [](const std::string& name) {
    return !name.empty() && name.find_first_not_of("0123456789") == std::string::npos;
  });
}

// From 0 or from 1, unlike NCBI's numbers.
bool are_row_numbers(std::span<const std::string> names) {
  Index next = !names.empty() && names[0] == "1" ? 1 : 0;
  return std::ranges::all_of(names, [&](const std::string& name) { return name == std::to_string(next++); });
}

// A column of text that has another value for most genes: `preferred` if that is one. Empty if none has.
std::string naming_column(const StoredGenes& genes, const std::string& preferred) {
  std::vector<std::string> columns = genes.table().columns();
  std::ranges::stable_partition(columns, [&](const std::string& column) { return column == preferred; });
  for (const std::string& column : columns) {
    const auto type = genes.readable_type(column);
    if (!type || type->values != ValueType::text) continue;
    const std::vector<std::string> names = genes.names(column);
    if (!are_all_numbers(names) && 2 * std::unordered_set(names.begin(), names.end()).size() > names.size())
      return column;
  }
  return "";
}

}  // namespace

std::vector<std::string> doubt_gene_names(const std::string& input, std::span<const std::string> names) {
  std::vector<std::string> warnings;
  const auto is_of_cell = [](const std::string& name) { return gene_likeness(name) < 0; };
  const auto first = names.first(std::min<std::size_t>(names.size(), 1000));
  if (2 * std::ranges::count_if(first, is_of_cell) > std::ssize(first)) {
    warnings.push_back(
        fmt::format("{}: its genes have the names of cells, such as {}, so it may be the wrong way round. If "
                    "so, save it transposed, or for a table change --genes-in.",
                    input, in_quotes(*std::ranges::find_if(first, is_of_cell))));
  }
  std::vector<std::string> tallies;
  std::ranges::copy_if(names, std::back_inserter(tallies), [](const std::string& name) {
    return name.find("__") < 2 && role_of_line(name) == LineRole::tally;
  });
  if (!tallies.empty())
    warnings.push_back(fmt::format(
        "{}: some of its genes are an aligner's tallies: {}. Leave them out with --exclude-genes.", input,
        list_names(tallies)));
  return warnings;
}

void check_numbered_genes(const Inputs& inputs, const std::string& gene_key, Reporter& reporter) {
  if (!are_all_numbers(inputs.genes().names())) return;
  std::unordered_map<std::string, std::string> name_of_number;
  std::string column;
  Index n_numbered = 0;
  Index n_unnamed = 0;
  const auto refuse_numbers = [&](Index i, const std::string& fault) {
    refuse("{}: its genes are only numbered, and {}. {}", inputs[i].name, fault,
           column.empty() ? "Name the genes in all inputs." : "Give --gene-key " + shell_word(column) + '.');
  };
  for (Index i = 0; i < inputs.size(); ++i) {
    const StoredGenes genes = inputs.stored_genes(i);
    const std::vector<std::string> numbers = genes.names(gene_key);
    const bool is_numbered = are_row_numbers(numbers);
    const std::string own = naming_column(genes, column);
    n_numbered += is_numbered ? 1 : 0;
    if (column.empty()) column = own;
    if (own.empty() || own != column) {
      ++n_unnamed;
      continue;
    }
    const std::vector<std::string> names = genes.names(own);
    std::vector<std::size_t> conflicts;
    for (std::size_t gene = 0; gene < names.size(); ++gene) {
      if (name_of_number.try_emplace(numbers[gene], names[gene]).first->second != names[gene])
        conflicts.push_back(gene);
    }
    // A few of NCBI's numbers get a new symbol each year.
    if (conflicts.empty() || (!is_numbered && 5 * conflicts.size() < names.size())) continue;
    const std::size_t gene = conflicts[0];
    refuse_numbers(i, fmt::format("number {} is {} there and {} in an input before it", numbers[gene],
                                  in_quotes(names[gene]), in_quotes(name_of_number[numbers[gene]])));
  }
  if (n_numbered == 0) return;
  for (Index i = 1; n_unnamed > 0 && i < inputs.size(); ++i) {
    if (inputs[i].n_genes != inputs[0].n_genes)
      refuse_numbers(i, fmt::format("it has {} where {} has {}", with_commas(inputs[i].n_genes),
                                    inputs[0].name, with_commas(inputs[0].n_genes)));
  }
  if (!column.empty()) {
    reporter.warn(
        fmt::format("{}: the genes are only numbered, so they are matched to other data by position. "
                    "--gene-key {} names them.",
                    inputs.name(), shell_word(column)));
  } else if (inputs.size() > 1) {
    reporter.warn(fmt::format(
        "The genes of the {} are only numbered, so they are taken to be the same genes in the same order.",
        inputs.name()));
  }
}

}  // namespace syncyte
