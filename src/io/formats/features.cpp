#include "io/formats/features.hpp"

#include <array>
#include <set>
#include <unordered_map>

#include "core/text.hpp"
#include "io/formats/known_names.hpp"
#include "io/formats/protein_counts.hpp"

namespace syncyte {
namespace {

bool is_type_of_genes(std::string_view type) {
  static const std::set<std::string_view> names{"expression", "gene", "geneexpression", "gex"};
  return names.contains(bare_name(type));
}

bool is_type_of_proteins(std::string_view type) {
  static const std::set<std::string_view> names{"adt", "antibodycapture", "proteinexpression"};
  return names.contains(bare_name(type));
}

void take_antibodies(const Features& features, const std::function<std::unique_ptr<CellMatrix>()>& open_all,
                     FileParts& parts) {
  std::vector<std::int32_t> places(features.ids.size(), -1);
  std::vector<std::string> names;
  for (std::size_t row = 0; row < features.types.size(); ++row) {
    if (!is_type_of_proteins(features.types[row])) continue;
    places[row] = static_cast<std::int32_t>(names.size());
    names.push_back(features.names[row]);
  }
  if (names.empty()) return;
  parts.open_proteins = [=] {
    return proteins_of_matrix("the Antibody Capture features", names,
                              place_genes(open_all(), places, std::ssize(names)));
  };
}

// The rows of gene expression. One with no type, such as a transgene that was added by hand, is a gene.
std::vector<Index> rows_of_genes(const Features& features, FileParts& parts) {
  const bool has_types = std::ranges::any_of(features.types, is_feature_type);
  std::vector<Index> rows;
  std::map<std::string, Index> others;
  for (Index row = 0; row < std::ssize(features.ids); ++row) {
    if (has_types && !is_type_of_genes(features.types[row]) && !means_missing(features.types[row])) {
      if (!parts.open_proteins || !is_type_of_proteins(features.types[row])) ++others[features.types[row]];
    } else if (role_of_line(features.names[row]) == LineRole::tally) {
      ++others["the tally " + features.names[row]];
    } else {
      rows.push_back(row);
    }
  }
  if (rows.empty() && parts.open_proteins)
    refuse("{} has antibodies, and no Gene Expression features. Give a file that has both.", parts.name);
  if (others.empty()) return rows;
  std::vector<std::string> left_out;
  left_out.reserve(others.size());
  for (const auto& [type, n] : others) left_out.push_back(fmt::format("{} of {}", with_commas(n), type));
  if (rows.empty())
    refuse("{} has no Gene Expression features, only {}. Give a file that holds counts of genes.", parts.name,
           list_names(left_out));
  parts.remarks.notes.push_back(
      fmt::format("{}: features that are not genes are left out: {}.", parts.name, list_names(left_out)));
  return rows;
}

// With several genomes, Cell Ranger starts each identifier with its genome, padded with underscores to the
// width of the longest. Empty if these have no such start.
std::vector<std::string> genomes_by_prefix(const std::vector<std::string>& ids, const std::string& wanted) {
  const auto is_padded = [&](const std::string& id) { return id.starts_with(wanted + "__"); };
  const std::string prefix = wanted + (std::ranges::any_of(ids, is_padded) ? "__" : "_");
  std::vector<std::string> genomes;
  for (const std::string& id : ids) {
    const std::size_t end = std::min(id.find("__"), id.find("_ENS"));
    const std::size_t rest = id.find_first_not_of('_', id.find('_'));
    const bool has_prefix = rest != std::string::npos && (id[rest] < '0' || id[rest] > '9');
    const std::string own = id.substr(0, end == std::string::npos ? id.find('_') : end);
    genomes.push_back(id.starts_with(prefix) ? wanted : has_prefix && own != wanted ? own : "");
  }
  const bool are_prefixed =
      std::ranges::count(genomes, wanted) > 0 || 2 * std::ranges::count(genomes, "") < std::ssize(genomes);
  return are_prefixed ? genomes : std::vector<std::string>();
}

// A file of one genome does not name it, but its identifiers may show the species.
void require_species(const std::vector<std::string>& ids, const std::string& genome, FileParts& parts) {
  struct Species {
    std::string_view name;
    std::string_view id_start;
    std::array<std::string_view, 4> genomes;  // how their bare names start
  };
  constexpr std::array<Species, 6> known{{{"human", "ENSG0", {"grch", "hg", "human", "homo"}},
                                          {"mouse", "ENSMUSG", {"grcm", "mm1", "mm39", "mouse"}},
                                          {"rat", "ENSRNOG", {"rnor", "mratbn", "grcr", "rat"}},
                                          {"zebrafish", "ENSDARG", {"grcz", "danrer", "danio", "zebrafish"}},
                                          {"fly", "FBgn", {"bdgp", "dm6", "dmel", "drosophila"}},
                                          {"worm", "WBGene", {"wbcel", "ce11", "cele", "caenorhabditis"}}}};
  const std::string bare = bare_name(genome);
  const auto is_named = [&](const Species& species) {
    return std::ranges::any_of(species.genomes,
                               [&](std::string_view start) { return bare.starts_with(start); });
  };
  const auto* const shown = std::ranges::find_if(known, [&](const Species& species) {
    return 10 * std::ranges::count_if(
                    ids, [&](const std::string& id) { return id.starts_with(species.id_start); }) >
           9 * std::ssize(ids);
  });
  if (shown != known.end() && is_named(*shown)) return;
  if (shown != known.end() && std::ranges::any_of(known, is_named))
    refuse("{} has no genome {}: its genes are all of the {}. Check the input, or leave out --genome.",
           parts.name, in_quotes(genome), shown->name);
  parts.remarks.warnings.push_back(
      fmt::format("{} does not say which genome its genes are of, so --genome keeps them all.", parts.name));
}

void keep_genome(Features& features, const std::string& genome, std::vector<Index>& rows, FileParts& parts) {
  std::vector<std::string> ids;
  ids.reserve(rows.size());
  for (const Index row : rows) ids.push_back(features.ids[row]);
  if (std::ranges::all_of(features.genomes, means_missing)) {
    const std::vector<std::string> genomes = genomes_by_prefix(ids, genome);
    if (genomes.empty()) return require_species(ids, genome, parts);
    features.genomes.resize(features.ids.size());
    for (std::size_t i = 0; i < rows.size(); ++i) features.genomes[rows[i]] = genomes[i];
  }
  std::set<std::string> present;
  for (const Index row : rows) present.insert(features.genomes[row]);
  present.erase("");
  choose_part(parts.name, {present.begin(), present.end()}, genome, "--genome", "genome", "genomes");
  std::erase_if(rows, [&](Index row) { return features.genomes[row] != genome; });
}

constexpr std::array<std::string_view, 3> splice_layers{"spliced", "unspliced", "ambiguous"};

// Where a feature's counts go.
struct FeatureUse {
  std::int32_t gene = -1;
  std::size_t layer = 0;
};

// alevin-fry lists every gene, then each with -U, then each with -A. References from eisaR have -I for
// introns. It takes the rows of those out of `rows`.
std::vector<FeatureUse> fold_splice_states(const std::vector<std::string>& ids, std::vector<Index>& rows) {
  std::unordered_map<std::string_view, Index> first_row;
  std::vector<std::pair<Index, Index>> states;  // a row, and that of its gene
  for (const Index row : rows) first_row.emplace(ids[row], row);
  for (const Index row : rows) {
    const std::string_view id = ids[row];
    if (!id.ends_with("-U") && !id.ends_with("-A") && !id.ends_with("-I")) continue;
    // A gene's own name may end so, as HLA-A does, and it then has a -U of its own.
    const auto gene = first_row.find(id.substr(0, id.size() - 2));
    if (gene != first_row.end() && !(first_row[id] == row && first_row.contains(ids[row] + "-U")))
      states.emplace_back(row, gene->second);
  }
  if (4 * states.size() < rows.size()) states.clear();
  std::vector<FeatureUse> uses(ids.size());
  for (const auto& [row, gene] : states) uses[row].layer = ids[row].ends_with("-A") ? 2 : 1;
  std::erase_if(rows, [&](Index row) { return uses[row].layer > 0; });
  for (std::int32_t gene = 0; const Index row : rows) uses[row].gene = gene++;
  for (const auto& [row, gene] : states) uses[row].gene = uses[gene].gene;
  return uses;
}

// With the columns that scanpy gives it.
Table table_of_features(const Features& features, const std::string& file, const std::vector<Index>& rows) {
  const auto column_of = [&](const std::vector<std::string>& all, bool as_categories) {
    std::vector<std::string> kept;
    kept.reserve(rows.size());
    for (const Index row : rows) kept.push_back(all[row]);
    return text_column(std::move(kept), as_categories);
  };
  std::map<std::string, Column> columns{{"gene_ids", column_of(features.ids, false)}};
  std::vector<std::string> order{"gene_ids"};
  if (!features.types.empty())
    columns.emplace(order.emplace_back("feature_types"), column_of(features.types, true));
  if (!features.genomes.empty())
    columns.emplace(order.emplace_back("genome"), column_of(features.genomes, true));
  if (!features.symbols.empty())
    columns.emplace(order.emplace_back("gene_symbols"), column_of(features.symbols, false));
  return Table({file, "var", std::ssize(rows), "_index", order, column_of(features.names, false),
                [columns](const std::string& name) { return columns.at(name); }});
}

}  // namespace

bool is_feature_type(std::string_view text) {
  static const std::set<std::string_view> others{
      "adt",    "antibodycapture",     "antigencapture",          "crisprguidecapture",
      "custom", "deprecatedcodeword",  "genomiccontrol",          "hto",
      "motifs", "multiplexingcapture", "negativecontrolcodeword", "negativecontrolprobe",
      "peaks",  "proteinexpression",   "unassignedcodeword"};
  return is_type_of_genes(text) || others.contains(bare_name(text));
}

void take_features(Features features, const std::string& genome,
                   std::function<std::unique_ptr<CellMatrix>()> open_all, FileParts& parts,
                   bool wants_proteins) {
  if (wants_proteins) take_antibodies(features, open_all, parts);
  std::vector<Index> rows = rows_of_genes(features, parts);
  if (!genome.empty()) keep_genome(features, genome, rows, parts);
  std::vector<FeatureUse> uses = fold_splice_states(features.ids, rows);
  const std::size_t last_layer = uses.empty() ? 0 : std::ranges::max(uses, {}, &FeatureUse::layer).layer;
  if (last_layer > 0) {
    for (std::size_t i = 0; i <= last_layer; ++i)
      parts.matrices.push_back({.layer = std::string(splice_layers.at(i))});
    parts.remarks.notes.push_back(
        fmt::format("{} has spliced and unspliced counts of each gene. X is their sum, and --layer spliced "
                    "takes only the first.",
                    parts.name));
  }
  parts.open_matrix = [open_all = std::move(open_all), uses = std::move(uses),
                       n_genes = std::ssize(rows)](const MatrixName& wanted) {
    std::vector<std::int32_t> places(uses.size());
    std::ranges::transform(uses, places.begin(), [&](FeatureUse use) {
      return wanted.layer.empty() || wanted.layer == splice_layers.at(use.layer) ? use.gene : -1;
    });
    return place_genes(open_all(), std::move(places), n_genes);
  };
  parts.var = [features = std::move(features), file = parts.name, rows = std::move(rows)](bool) {
    return table_of_features(features, file, rows);
  };
}

}  // namespace syncyte
