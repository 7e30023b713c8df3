// What inspect prints.
#include <cmath>
#include <nlohmann/json.hpp>

#include "atlas/labels/gene_list.hpp"
#include "commands/inspect/facts.hpp"
#include "core/text.hpp"
#include "training/data/memory_plan.hpp"

namespace syncyte {
namespace {

using FactsJson = nlohmann::ordered_json;

std::string kind_name(const ColumnFacts& column) {
  constexpr std::array kinds{"boolean", "integer", "real", "text", "other"};
  if (!column.type) return "other";
  return column.type->categorical ? "categorical"
                                  : kinds.at(static_cast<std::size_t>(kind_of(column.type->values)));
}

std::vector<std::string> first_labels(const ColumnType& type, std::size_t most) {
  return to_texts(std::span(type.categories).first(std::min(most, type.categories.size())));
}

FactsJson columns_json(const std::vector<ColumnFacts>& columns) {
  FactsJson list = FactsJson::array();
  for (const ColumnFacts& column : columns) {
    FactsJson& entry = list.emplace_back();
    entry["name"] = column.name;
    entry["kind"] = kind_name(column);
    if (!column.type) {
      entry["problem"] = column.problem;
      continue;
    }
    entry["missing"] = column.missing;
    if (!column.type->categorical) continue;
    entry["categories"] = column.type->categories.size();
    entry["ordered"] = column.type->ordered;
    entry["labels"] = first_labels(*column.type, 100);
  }
  return list;
}

std::string columns_text(std::string_view title, const std::vector<ColumnFacts>& columns) {
  std::string text = fmt::format("\n{}\n{}", title, columns.empty() ? "  none\n" : "");
  for (const ColumnFacts& column : columns) {
    std::string about = column.type ? kind_name(column) : column.problem;
    if (column.missing > 0) about += fmt::format(", {} missing", with_commas(column.missing));
    if (column.type && column.type->categorical) {
      constexpr std::size_t most = 5;
      const Index n = std::ssize(column.type->categories);
      about += fmt::format(", {}{}: {}{}", counted(n, "category", "categories"),
                           column.type->ordered ? " in order" : "",
                           list_names(first_labels(*column.type, most)), n > Index{most} ? ", ..." : "");
    } else if (column.least <= column.most && kind_name(column) != "boolean") {
      about += fmt::format(", from {:.7g} to {:.7g}", column.least, column.most);
    }
    text += fmt::format("  {:<32} {}\n", printable(column.name), about);
  }
  return text;
}

std::string shape_text(const Facts& facts) {
  const Dataset& dataset = facts.dataset;
  const Inputs& inputs = dataset.inputs();
  const CountTotals& totals = facts.counts.totals;
  std::string text =
      fmt::format("{}{}: {} x {}", inputs.name(), inputs.size() == 1 ? " (" + inputs[0].format + ")" : "",
                  counted(dataset.n_cells(), "cell"), counted(std::ssize(dataset.gene_names()), "gene"));
  if (!inputs[0].has_matrix) return text + ", with no matrix\n";
  text += fmt::format(" in {}\n  {} ({} not whole), which sum to {}\n", dataset.matrix().label(),
                      counted(totals.nonzeros, "nonzero"), with_commas(totals.fractional),
                      totals.fractional == 0 && std::abs(totals.total_counts) < 1e18
                          ? with_commas(std::llround(totals.total_counts))
                          : fmt::format("{:.10g}", totals.total_counts));
  if (facts.counts.not_counts > 0)
    return text + fmt::format("  {} negative, not finite or above 1e12, so these are not counts\n",
                              counted(facts.counts.not_counts, "value is", "values are"));
  if (facts.counts.looks_normalized) text += "  The values look normalised, so they are not counts\n";
  return text + fmt::format("  {} in the compact store\n  Identity {}\n", format_bytes(facts.store_bytes),
                            facts.identity);
}

std::string empty_cells_text(const Facts& facts) {
  const Inputs& inputs = facts.dataset.inputs();
  if (facts.counts.empty_cells == 0) return "";
  std::string text = fmt::format("\nEmpty cells\n  {} no counts, in {}\n",
                                 counted(facts.counts.empty_cells, "cell has", "cells have"),
                                 counted(facts.counts.n_empty_runs, "run"));
  for (const Range run : facts.counts.longest_empty_runs) {
    const Input& input = inputs[inputs.input_of_row(run.begin)];
    text += fmt::format("  rows {} to {} of {}: {}{}\n", with_commas(run.begin - input.rows.begin),
                        with_commas(run.end - 1 - input.rows.begin), input.name, counted(run.size(), "cell"),
                        run.end == input.rows.end ? ", to its end, as if writing it had stopped early" : "");
  }
  return text;
}

std::string inputs_text(const Inputs& inputs) {
  const GeneOverlap& overlap = inputs.genes().overlap();
  std::string text;
  if (inputs.size() > 1) {
    constexpr Index most = 20;
    text = "\nInputs, by their label in source\n";
    for (const Input& input : slice(inputs.list(), {0, std::min(most, inputs.size())})) {
      text += fmt::format("  {:<32} {}, {} x {} in {}\n", printable(input.label), input.format,
                          counted(input.rows.size(), "cell"), counted(input.n_genes, "gene"),
                          input.matrix.label());
    }
    if (inputs.size() > most) text += fmt::format("  and {} more\n", with_commas(inputs.size() - most));
    text += fmt::format("\nGene overlap\n  {} in every input (--join inner), {} in any (--join outer)\n",
                        counted(overlap.in_all, "gene"), with_commas(overlap.in_any));
  }
  if (!overlap.repeated.empty())
    text += fmt::format("  Repeated gene names: {}\n", list_some(overlap.repeated));
  return text;
}

std::string matrices_text(const Facts& facts) {
  std::string text = facts.matrices.empty() ? "" : "\nMatrices\n";
  for (const MatrixFacts& matrix : facts.matrices) {
    std::string verdict = matrix.n_with_counts() > 0 ? "whole counts" : "not whole counts";
    if (facts.dataset.inputs().size() > 1)
      verdict = fmt::format("in {}, with whole counts in {}", counted(matrix.n_inputs(), "input"),
                            with_commas(matrix.n_with_counts()));
    text += fmt::format("  {:<32} {}, {}\n", matrix.matrix.label(), matrix.layout, verdict);
  }
  return text;
}

std::string memory_text(const std::vector<MemoryFacts>& rows) {
  if (rows.empty()) return "";
  std::string text = fmt::format(
      "\nMemory for each node, to train with the options given and {} a node\n  {:>5} {:>11} {:>11} {:>11}\n",
      counted(rows[0].ranks_per_node, "rank"), "nodes", "replicate", "shard", "stream");
  for (const MemoryFacts& row : rows) {
    text += fmt::format("  {:>5} {:>11} {:>11} {:>11}\n", row.nodes, format_bytes(row.bytes[0]),
                        format_bytes(row.bytes[1]), format_bytes(row.bytes[2]));
  }
  return text;
}

}  // namespace

std::string facts_as_text(const Facts& facts) {
  const Inputs& inputs = facts.dataset.inputs();
  return shape_text(facts) + inputs_text(inputs) + matrices_text(facts) + empty_cells_text(facts) +
         columns_text("Columns of obs", facts.obs) +
         columns_text(inputs.size() > 1 ? "Columns of the first input's var" : "Columns of var", facts.var) +
         memory_text(facts.memory) +
         (facts.command.empty() ? fmt::format("\n{}\n", facts.obstacle)
                                : fmt::format("\nTo train:\n  {}\n", facts.command));
}

std::string facts_as_json(const Facts& facts) {
  const Dataset& dataset = facts.dataset;
  const Inputs& inputs = dataset.inputs();
  const GeneOverlap& overlap = inputs.genes().overlap();
  FactsJson json{{"file", without_secrets(facts.request.run.inputs[0])},
                 {"matrix", inputs[0].has_matrix ? FactsJson(dataset.matrix().label()) : FactsJson()},
                 {"data_identity", facts.identity.empty() ? FactsJson() : FactsJson(facts.identity)},
                 {"cells", dataset.n_cells()},
                 {"genes", dataset.gene_names().size()},
                 {"nonzeros", facts.counts.totals.nonzeros},
                 {"total_counts", facts.counts.totals.total_counts},
                 {"fractional_nonzeros", facts.counts.totals.fractional},
                 {"empty_cells", facts.counts.empty_cells},
                 {"store_bytes", facts.store_bytes},
                 {"gene_overlap",
                  {{"in_all", overlap.in_all}, {"in_any", overlap.in_any}, {"repeated", overlap.repeated}}},
                 {"obs", columns_json(facts.obs)},
                 {"var", columns_json(facts.var)}};
  for (const char* key : {"empty_runs", "inputs", "matrices", "memory"}) json[key] = FactsJson::array();
  for (const Range run : facts.counts.longest_empty_runs)
    json["empty_runs"].push_back({{"first", run.begin}, {"cells", run.size()}});
  for (const Input& input : inputs.list()) {
    json["inputs"].push_back({{"file", input.name},
                              {"source", input.label},
                              {"format", input.format},
                              {"cells", input.rows.size()},
                              {"genes", input.n_genes}});
  }
  for (const MatrixFacts& matrix : facts.matrices) {
    json["matrices"].push_back({{"name", matrix.matrix.label()},
                                {"layout", matrix.layout},
                                {"inputs", matrix.n_inputs()},
                                {"holds_counts", matrix.n_with_counts() == matrix.n_inputs()}});
  }
  for (const MemoryFacts& row : facts.memory) {
    json["memory"].push_back({{"nodes", row.nodes},
                              {"ranks_per_node", row.ranks_per_node},
                              {"program_bytes", row.ranks_per_node * program_bytes},
                              {"replicate_bytes", row.bytes[0]},
                              {"shard_bytes", row.bytes[1]},
                              {"stream_bytes", row.bytes[2]}});
  }
  json["command"] = facts.command.empty() ? FactsJson() : FactsJson(facts.command);
  if (facts.command.empty()) json["obstacle"] = facts.obstacle;
  return json.dump(2, ' ', false, FactsJson::error_handler_t::replace) + '\n';
}

}  // namespace syncyte
