// How well genes match, and which column of var would match better.
#include <unordered_map>

#include "atlas/inputs/gene_doubts.hpp"
#include "atlas/labels/gene_list.hpp"
#include "core/text.hpp"
#include "dataset/gene_choice.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

// The names that occur once, sorted.
std::vector<std::string> single_names(std::span<const std::string> names) {
  std::unordered_map<std::string_view, int> uses;
  for (const std::string& name : names) ++uses[name];
  std::vector<std::string> single;
  for (const auto& [name, n] : uses) {
    if (n == 1) single.emplace_back(name);
  }
  std::ranges::sort(single);
  return single;
}

Index count_common(const std::vector<std::string>& a, const std::vector<std::string>& b) {
  return std::ranges::count_if(a,
                               [&](const std::string& name) { return std::ranges::binary_search(b, name); });
}

// An input's genes under each column that could name them, and under "" by its index.
using Namings = std::map<std::string, std::vector<std::string>>;

Namings list_namings(const StoredGenes& genes) {
  Namings namings{{"", single_names(genes.names(""))}};
  for (const std::string& column : genes.table().columns()) {
    const auto type = genes.readable_type(column);
    if (!type || type->values != ValueType::text) continue;
    std::vector<std::string> names = single_names(genes.names(column));
    if (2 * names.size() > namings[""].size()) namings[column] = std::move(names);
  }
  return namings;
}

const std::vector<std::string>& under_keys(const Namings& namings, const std::string& first,
                                           const std::string& second) {
  if (namings.contains(first)) return namings.at(first);
  return namings.at(namings.contains(second) ? second : "");
}

std::string describe_odd_pair(const Inputs& inputs, const std::string& key) {
  const auto describe = [&](Index i) {
    return fmt::format("{} has names like {}", inputs[i].name,
                       in_quotes(inputs.stored_genes(i).names(key).at(0)));
  };
  const std::string first = describe(0);
  return fmt::format("{}, and {}.", first, describe(inputs.genes().overlap().odd_input));
}

void report_repeats(const Inputs& inputs, Reporter& reporter) {
  const std::vector<std::string>& repeated = inputs.genes().overlap().repeated;
  if (repeated.empty()) return;
  std::string cure = "Give --gene-key a column of var with unique names.";
  const Namings namings = list_namings(inputs.stored_genes(0));
  const std::size_t n_genes = inputs.gene_places(0).size();
  for (const auto& [column, names] : namings) {
    if (!column.empty() && names.size() == n_genes)
      cure = fmt::format("--gene-key {} has unique names.", shell_word(column));
  }
  reporter.warn(fmt::format("{} repeated within an input, and so cannot be matched to {}: {}. {}",
                            counted(std::ssize(repeated), "gene name is", "gene names are"),
                            inputs.size() > 1 ? "the other inputs; they are left out" : "other data later",
                            list_some(repeated), cure));
}

}  // namespace

std::string GeneKeyAdvice::cure() const {
  if (key.empty()) return "";
  return fmt::format(" By a column of var, {} would match: give --gene-key {}.", with_commas(n_matches),
                     shell_word(key));
}

GeneKeyAdvice advise_on_overlap(const Inputs& inputs, const std::string& present_key) {
  const Index odd = inputs.genes().overlap().odd_input;
  const auto present = [&](Index i) { return single_names(inputs.stored_genes(i).names(present_key)); };
  const std::vector<std::string> first_names = present(0);
  GeneKeyAdvice best{.n_matches = 2 * count_common(first_names, present(odd))};
  const Namings first = list_namings(inputs.stored_genes(0));
  const Namings second = list_namings(inputs.stored_genes(odd));
  const auto consider = [&](const std::string& a, const std::string& b) {
    const Index n = count_common(under_keys(first, a, b), under_keys(second, a, b));
    if (!a.empty() && n > best.n_matches) best = {b.empty() ? a : a + ',' + b, n};
  };
  for (const Namings* namings : {&first, &second}) {
    for (const auto& [column, names] : *namings) consider(column, "");
  }
  for (const auto& [a, names] : first) {
    for (const auto& [b, other_names] : second) {
      consider(a, b);
      consider(b, a);
    }
  }
  return best;
}

GeneKeyAdvice advise_on_names(const Inputs& inputs, std::span<const std::string> wanted,
                              Index present_matches) {
  const std::vector<std::string> names = single_names(wanted);
  const StoredGenes genes = inputs.stored_genes(0);
  GeneKeyAdvice best{.n_matches = 2 * present_matches};
  for (const auto& [column, own] : list_namings(genes)) {
    if (const Index n = count_common(names, own); n > best.n_matches)
      best = {column.empty() ? genes.table().index_name() : column, n};
  }
  return best;
}

void report_overlap(const Inputs& inputs, const DataOptions& options, const DataContext& context) {
  on_first_rank(context.cluster.world, [&] {
    const GeneOverlap& overlap = inputs.genes().overlap();
    if (const std::string dates = describe_dates(inputs.genes().names(), false); !dates.empty())
      context.reporter.warn(fmt::format("{}: {}", inputs.name(), dates));
    try {
      check_numbered_genes(inputs, options.gene_key, context.reporter);
    } catch (const InputError& error) {
      if (!options.only_describes) throw;
      context.reporter.warn(error.what());
    }
    if (inputs.size() > 1 || options.model_genes.empty()) report_repeats(inputs, context.reporter);
    if (inputs.size() == 1) return;
    const std::string summary =
        fmt::format("The {} have {} in common, of {} in any", counted(inputs.size(), "input"),
                    counted(overlap.in_all, "gene"), with_commas(overlap.in_any));
    const bool is_outer = options.join == Join::outer || !options.model_genes.empty();
    if (!overlap.is_small()) {
      return context.reporter.say(fmt::format("{}{}.", summary,
                                              is_outer && overlap.in_all < overlap.in_any
                                                  ? "; a gene that an input lacks counts as zero there"
                                                  : ""));
    }
    const GeneKeyAdvice advice = advise_on_overlap(inputs, options.gene_key);
    const std::string message = fmt::format(
        "{}: {}{}", summary, describe_odd_pair(inputs, options.gene_key),
        advice.key.empty() ? " No column of var matches them better. Name the genes alike in all inputs."
                           : advice.cure());
    const bool is_hopeless =
        advice.key.empty() ? inputs.genes().names().empty() : 10 * overlap.in_all < overlap.in_smallest;
    if (is_hopeless && !options.only_describes) throw InputError(message);
    context.reporter.warn(message);
  });
}

}  // namespace syncyte
