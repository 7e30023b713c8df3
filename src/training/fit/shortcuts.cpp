#include "training/fit/shortcuts.hpp"

#include <fmt/format.h>

namespace syncyte {
namespace {

constexpr Index fast_validation_cells = 2048;
constexpr Index fast_classes_per_cell = 3;
constexpr double variance_added_by_sampling = 0.3;
// Putting each cell's genes in the sampler's order has a cost of its own.
constexpr double most_genes_worth_sampling = 0.85;

}  // namespace

std::string Shortcuts::describe() const {
  std::string text;
  if (genes)
    text += fmt::format(" A step takes {:.0f}% of the genes, and samples the rare ones.",
                        100 * genes->mean_chance());
  if (classes_per_cell > 0) text += fmt::format(" A step takes {} classes of each cell.", classes_per_cell);
  return text;
}

Shortcuts choose_shortcuts(const AtlasView& view, const ParameterLayout& layout, EngineKind engine,
                           const Communicator& ranks, ThreadTeam& team) {
  Shortcuts shortcuts{.profile = profile_counts(view, layout.data, ranks, team),
                      .most_validation_cells = fast_validation_cells};
  if (engine != EngineKind::cpu) return shortcuts;
  GeneSampler genes(shortcuts.profile->activity, variance_added_by_sampling, view.sampler_options().seed);
  // A head's batch norm must see every gene at every step.
  const bool needs_all = layout.the<op::ScoreCounts>().scale.batch_norm.has_value();
  if (!needs_all && genes.mean_chance() <= most_genes_worth_sampling) shortcuts.genes = std::move(genes);
  if (layout.options.n_classes > fast_classes_per_cell) shortcuts.classes_per_cell = fast_classes_per_cell;
  return shortcuts;
}

}  // namespace syncyte
