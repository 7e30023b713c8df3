#include "atlas/inputs/protein_panels.hpp"

#include <numeric>
#include <set>

#include "atlas/labels/gene_list.hpp"
#include "core/text.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

// What scvi-tools calls proteins that have no names.
std::vector<std::string> numerals(Index n) {
  std::vector<std::string> names(n);
  for (Index i = 0; i < n; ++i) names[i] = std::to_string(i);
  return names;
}

void require_usable_panel(const std::string& file, const ProteinCounts& counts) {
  if (counts.width > max_proteins) {
    refuse("{}: {} has {}, and the limit is {} proteins. Give the place that has the proteins' counts.", file,
           counts.label, counted(counts.width, "column"), with_commas(max_proteins));
  }
  std::set<std::string_view> seen;
  for (const std::string& name : counts.names) {
    if (!seen.insert(name).second)
      refuse("{}: {} has the protein {} twice. Give each its own name.", file, counts.label, in_quotes(name));
  }
}

std::string where_sought(const ProteinPlace& place) {
  if (!place.obsm_key.empty()) return fmt::format("obsm[{}]", in_quotes(place.obsm_key));
  return place.modality.empty() ? "Antibody Capture features" : "modality " + in_quotes(place.modality);
}

}  // namespace

std::string point_to_proteins(const Inputs& inputs) {
  if (inputs[0].is_packed) return "A packed file holds no proteins: give the files that it was packed from.";
  const DataFile& file = inputs.file(0);
  if (const auto names = file.other_modalities(); !names.empty())
    return fmt::format("Give --protein-modality the one that has them, among {}.", list_names(names));
  if (const auto names = file.cell_array_names(); !names.empty())
    return fmt::format("Give --protein-expression-obsm-key the array that has them, among {}.",
                       list_names(names));
  return "Give a file that has them in obsm, in a modality, or as Antibody Capture features.";
}

ProteinPanels::ProteinPanels(const Inputs& inputs, const DataOptions& options, const DataContext& context)
    : names_(options.model_proteins) {
  const Communicator& world = context.cluster.world;
  std::vector<Panel> panels;
  std::vector<std::string> lacking;
  for (Index first = 0; first < inputs.size(); first += world.size()) {
    Bytes own;
    agree(world, [&] {
      if (first + world.rank() >= inputs.size()) return;
      const DataFile& file = inputs.file(first + world.rank());
      const ProteinCounts counts = file.proteins().value_or(ProteinCounts());
      require_usable_panel(file.name(), counts);
      append_varint(own, counts.width);
      append_texts(own, counts.names);
    });
    const Bytes all = world.join_all(own);
    Index input = first;
    for (ByteReader in(all); !in.done(); ++input) {
      const Panel panel{input, 0, in.varint(), take_texts(in)};
      if (panel.width == 0) {
        lacking.push_back(inputs[input].name);
        continue;
      }
      auto same = std::ranges::find_if(panels, [&](const Panel& other) {
        return other.width == panel.width && other.names == panel.names;
      });
      if (same == panels.end()) same = panels.insert(same, panel);
      ++same->n_inputs;
    }
  }
  n_with_proteins_ = inputs.size() - std::ssize(lacking);
  agree(world, [&] {
    if (panels.empty() && names_.empty())
      refuse("{}: the model needs proteins, and there is no {}. {}", inputs.name(),
             options.proteins.is_given() ? where_sought(options.proteins) : "word on where they are",
             point_to_proteins(inputs));
    if (names_.empty()) take_names(inputs, panels);
    for (std::int32_t place = 0; const std::string& name : names_) place_of_name_[name] = place++;
    for (const Panel& panel : panels) report(inputs, panel, context.reporter);
  });
  if (lacking.empty()) return;
  context.reporter.warn(fmt::format("{} no {}, so the proteins count as not measured there: {}.",
                                    counted(std::ssize(lacking), "input has", "inputs have"),
                                    where_sought(options.proteins), list_some(lacking)));
}

void ProteinPanels::take_names(const Inputs& inputs, std::span<const Panel> panels) {
  std::set<std::string_view> seen;
  for (const Panel& panel : panels) {
    if (panel.names.empty() && panels.size() > 1)
      refuse(
          "{} does not name its proteins, so they cannot be matched with the other inputs'. Store them as a "
          "data frame, or "
          "give --protein-names-uns-key.",
          inputs[panel.first_input].name);
    if (panel.names.empty()) names_ = numerals(panel.width);
    std::ranges::copy_if(panel.names, std::back_inserter(names_),
                         [&](const std::string& name) { return seen.insert(name).second; });
  }
  if (std::ssize(names_) > max_proteins)
    refuse("The inputs have {} between them, and the limit is {}. Name each protein alike in all of them.",
           counted(std::ssize(names_), "protein"), with_commas(max_proteins));
}

bool ProteinPanels::is_matched_by_order(Index width, std::span<const std::string> names) const {
  return width == std::ssize(names_) && (names.empty() || names_ == numerals(width));
}

void ProteinPanels::report(const Inputs& inputs, const Panel& panel, Reporter& reporter) const {
  const std::string subject =
      inputs[panel.first_input].name +
      (panel.n_inputs == 1 ? "" : fmt::format(", like {} more,", with_commas(panel.n_inputs - 1)));
  if (is_matched_by_order(panel.width, panel.names)) {
    if (names_ != (panel.names.empty() ? numerals(panel.width) : panel.names))
      reporter.warn(fmt::format(
          "{} or the model has no names for its proteins, so they are matched by their order.", subject));
    return;
  }
  std::vector<std::string> foreign;
  std::ranges::copy_if(panel.names, std::back_inserter(foreign),
                       [&](const std::string& name) { return !place_of_name_.contains(name); });
  if (panel.names.empty())
    refuse(
        "{} has {} with no names, and the model has {}. Store them as a data frame, or give "
        "--protein-names-uns-key.",
        subject, counted(panel.width, "protein"), names_.size());
  if (foreign.size() == panel.names.size())
    refuse("{} has none of the model's proteins, which are {}. It has {}. Name them as the model does.",
           subject, list_some(names_), list_some(foreign));
  if (!foreign.empty())
    reporter.warn(fmt::format("{} has {} that the model lacks, and leaves out: {}.", subject,
                              counted(std::ssize(foreign), "protein"), list_some(foreign)));
  if (const Index shared = panel.width - std::ssize(foreign); shared < std::ssize(names_))
    reporter.say(fmt::format("{} has {} of the {}. The others count as not measured there.", subject, shared,
                             counted(std::ssize(names_), "protein")));
}

std::vector<std::int32_t> ProteinPanels::places(const ProteinCounts& counts) const {
  std::vector<std::int32_t> places(counts.width);
  std::iota(places.begin(), places.end(), 0);
  if (is_matched_by_order(counts.width, counts.names)) return places;
  for (std::size_t i = 0; i < places.size(); ++i) {
    const auto found = place_of_name_.find(counts.names.at(i));
    places[i] = found == place_of_name_.end() ? -1 : found->second;
  }
  return places;
}

}  // namespace syncyte
