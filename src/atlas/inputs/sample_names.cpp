// The names that inputs have in the column `source`.
#include "atlas/inputs/sample_names.hpp"

#include <filesystem>
#include <map>
#include <set>

#include "atlas/inputs/input_list.hpp"
#include "io/formats/data_file.hpp"

namespace syncyte {
namespace {

namespace fs = std::filesystem;

bool all_differ(const std::vector<std::string>& labels) {
  return std::set(labels.begin(), labels.end()).size() == labels.size();
}

std::vector<std::string> parts_from_end(const std::string& address) {
  const std::string name = without_secrets(address);
  const fs::path path = is_remote(name) ? fs::path(name.substr(0, name.find('?'))) : fs::absolute(name);
  std::vector<std::string> parts;
  for (const fs::path& part : path.lexically_normal().relative_path()) {
    if (!part.empty()) parts.insert(parts.begin(), part.string());
  }
  return parts;
}

// Nothing unless a pipeline gives this name to every sample's output. Otherwise the most levels below it that
// the pipeline names freely, as by genome.
std::optional<std::size_t> levels_below(const std::string& part) {
  static const std::map<std::string, std::size_t> common{
      // Cell Ranger
      {"outs", 0},
      {"count", 0},
      {"matrix", 0},
      {"filtered_feature_bc_matrix", 0},
      {"raw_feature_bc_matrix", 0},
      {"sample_feature_bc_matrix", 0},
      {"sample_filtered_feature_bc_matrix", 0},
      {"sample_raw_feature_bc_matrix", 0},
      {"filtered_gene_bc_matrices_h5", 0},
      {"raw_gene_bc_matrices_h5", 0},
      {"filtered_gene_bc_matrices", 1},
      {"raw_gene_bc_matrices", 1},
      {"filtered_gene_bc_matrices_mex", 1},
      {"raw_gene_bc_matrices_mex", 1},
      // STARsolo, kallisto and bustools, and Parse Biosciences
      {"solo.out", 2},
      {"counts_filtered", 1},
      {"counts_unfiltered", 1},
      {"dge_filtered", 1},
      {"dge_unfiltered", 1},
      // and people
      {"counts", 0}};
  const auto found = common.find(lower_case(part));
  return found == common.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

std::string without_extension(std::string name) {
  for (const std::string_view ending :
       {".gz", ".zip", ".h5ad", ".h5mu", ".h5", ".zarr", ".loom", ".csv", ".tsv", ".txt", ".mtx", ".pack"}) {
    if (name.size() > ending.size() && lower_case(name).ends_with(ending))
      name.erase(name.size() - ending.size());
  }
  return name;
}

std::string sample_name(const std::string& address) {
  std::vector<std::string> parts = parts_from_end(address);
  if (parts.empty()) return address;
  parts[0] = without_extension(parts[0]);
  std::size_t own = 0;
  for (std::size_t level = 0; level + 1 < parts.size(); ++level) {
    if (const auto below = levels_below(parts[level]); below && level - own <= *below) own = level + 1;
  }
  return parts[own];
}

std::vector<std::string> label_inputs(std::span<const std::string> addresses) {
  // Each path from its end.
  std::vector<std::vector<std::string>> paths;
  std::size_t longest = 0;
  for (const std::string& address : addresses)
    longest = std::max(longest, paths.emplace_back(parts_from_end(address)).size());
  for (auto& parts : paths) parts.resize(longest);

  std::vector<std::string> labels(paths.size());
  for (const bool with_extension : {false, true}) {
    std::ranges::fill(labels, "");
    for (std::size_t level = 0; level < longest; ++level) {
      const auto part_of = [&](const auto& parts) {
        return level > 0 || with_extension ? parts[level] : without_extension(parts[0]);
      };
      const auto is_as_first = [&](const auto& parts) { return part_of(parts) == part_of(paths[0]); };
      if (paths.size() > 1 && std::ranges::all_of(paths, is_as_first)) continue;
      for (std::size_t i = 0; i < paths.size(); ++i)
        labels[i] = part_of(paths[i]) + (labels[i].empty() || paths[i][level].empty() ? "" : "/") + labels[i];
      if (all_differ(labels)) return labels;
    }
  }
  for (std::size_t i = 0; i < labels.size(); ++i) labels[i] += fmt::format("#{}", i + 1);
  return labels;
}

std::vector<std::string> name_samples(std::span<const std::string> addresses) {
  std::vector<std::string> names;
  std::map<std::string, Index> uses;
  for (const std::string& address : addresses) ++uses[names.emplace_back(sample_name(address))];
  std::vector<std::string> namesakes;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (uses[names[i]] > 1) namesakes.push_back(addresses[i]);
  }
  const std::vector<std::string> labels = label_inputs(namesakes);
  auto next = labels.begin();
  for (std::string& name : names) {
    if (uses[name] > 1) name = *next++;
  }
  return all_differ(names) ? names : label_inputs(addresses);
}

}  // namespace syncyte
