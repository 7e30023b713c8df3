// The train command that inspect ends with.
#include "commands/inspect/facts.hpp"
#include "core/text.hpp"
#include "job/command_line.hpp"

namespace syncyte {
namespace {

// The one in use if it has whole counts, else any that has, else the one in use if train would take it.
std::optional<MatrixName> choose_matrix(const Facts& facts, bool was_read) {
  const Inputs& inputs = facts.dataset.inputs();
  const DataOptions& data = facts.request.run.data;
  const MatrixName given{data.layer, data.use_raw};
  const bool is_usable =
      was_read && facts.counts.not_counts == 0 && (data.allow_non_counts || !facts.counts.looks_normalized);
  MatrixName in_use = given == MatrixName{} && !inputs[0].is_packed ? inputs[0].matrix : given;
  if (is_usable && (facts.counts.totals.fractional == 0 || given != MatrixName{})) return in_use;

  const auto x = std::ranges::find(facts.matrices, MatrixName{}, &MatrixFacts::matrix);
  std::vector<MatrixFacts> candidates = facts.matrices;
  std::ranges::stable_partition(candidates, [&](const MatrixFacts& other) { return other.matrix == in_use; });
  for (const MatrixFacts& other : candidates) {
    bool serves_all = other.matrix != in_use || !was_read;
    for (Index i = 0; i < inputs.size(); ++i) {
      const bool falls_back = other.state[i] == 0 && x != facts.matrices.end() && x->state[i] == 2;
      serves_all = serves_all && (inputs[i].is_packed || other.state[i] == 2 || falls_back);
    }
    if (serves_all) return other.matrix;
  }
  return is_usable ? std::optional(in_use) : std::nullopt;
}

std::string guess_batch_key(const Facts& facts) {
  for (const std::string_view usual : {"batch", "batch_id", "sample", "sample_id", "donor_id", "donor",
                                       "orig.ident", "library", "patient"}) {
    for (const ColumnFacts& column : facts.obs) {
      if (lower_case(column.name) != usual || !column.type || column.missing > 0) continue;
      const Index n = std::ssize(column.type.value().categories);
      if (n > 1 && 2 * n <= facts.dataset.n_cells()) return column.name;
    }
  }
  return facts.dataset.obs().source_column();
}

}  // namespace

void propose_command(Facts& facts) {
  const Dataset& dataset = facts.dataset;
  const Inputs& inputs = dataset.inputs();
  const TrainRequest& run = facts.request.run;
  DataOptions data = run.data;
  Index n_genes = std::ssize(dataset.gene_names());
  const GeneKeyAdvice advice = inputs.size() > 1 && inputs.genes().overlap().is_small()
                                   ? advise_on_overlap(inputs, data.gene_key)
                                   : GeneKeyAdvice();
  if (!advice.key.empty()) {
    data.gene_key = advice.key;
    n_genes = advice.n_matches;
  }
  const auto matrix = choose_matrix(facts, advice.key.empty() && inputs[0].has_matrix);
  const bool is_as_read = advice.key.empty() && (matrix == inputs[0].matrix || inputs[0].is_packed);
  if (n_genes == 0) {
    facts.obstacle = "The inputs have no gene in common. Name the genes alike in all of them.";
  } else if (std::ranges::any_of(inputs.list(), &Input::is_minified)) {
    facts.obstacle =
        "Minified data has each cell's posterior, and no counts. It serves embed and de, with the model that "
        "minified it.";
  } else if (!matrix) {
    facts.obstacle = fmt::format(
        "{}: no matrix holds counts{}, and scVI needs raw counts. Get the data as it was before normalising.",
        inputs.name(), inputs.size() > 1 ? " in all of them" : "");
  } else if (dataset.n_cells() - (is_as_read ? facts.counts.empty_cells : 0) < 2) {
    facts.obstacle = "Training needs at least 2 cells with counts.";
  }
  if (!matrix || !facts.obstacle.empty()) return;

  data.layer = matrix->layer;
  data.use_raw = matrix->raw;
  if (data.batch_key.empty()) data.batch_key = guess_batch_key(facts);
  const bool has_chosen_genes = data.n_top_genes || !data.gene_mask.empty() || !data.gene_list.empty();
  if (!has_chosen_genes && n_genes > 10'000 && facts.counts.totals.nonzeros > 100'000)
    data.n_top_genes = 2000;
  std::string out = "run";
  std::error_code ignored;
  for (int i = 2; std::filesystem::exists(out, ignored); ++i) out = fmt::format("run{}", i);

  facts.command = "syncyte train";
  for (const std::string& input : run.inputs) facts.command += spell_path(input);
  facts.command += spell_changes(data);
  if (run.model.kind != ModelKind::scvi) facts.command += fmt::format(" --model {}", name_of(run.model.kind));
  facts.command += spell_changes(run.model, defaults_of(run.model.kind)) + spell_changes(run.model.totalvi) +
                   spell_changes(run.training) + " --out " + out;
}

}  // namespace syncyte
