#include "statistics/gene_sets.hpp"

#include <unordered_set>

#include "atlas/labels/gene_list.hpp"
#include "core/text.hpp"
#include "io/formats/known_names.hpp"
#include "parallel/agreement.hpp"

namespace syncyte {
namespace {

// The names in use, the index, and the columns of symbols or identifiers.
std::vector<std::vector<std::string>> all_names_of(const StoredGenes& genes, const std::string& gene_key) {
  static const std::set<std::string, std::less<>> headings{
      "ensembl", "ensemblid", "ensemblids", "featureid",  "featurename", "geneid",
      "geneids", "genename",  "genenames",  "genesymbol", "genesymbols", "symbol"};
  std::vector<std::vector<std::string>> names{genes.names(gene_key)};
  if (genes.find_key(gene_key)) names.push_back(genes.names(""));
  for (const std::string& column : genes.table().columns()) {
    if (headings.contains(bare_name(column)) && genes.readable_type(column))
      names.push_back(genes.names(column));
  }
  return names;
}

}  // namespace

GeneSets::GeneSets(const Inputs& inputs, const DataOptions& options, const DataContext& context)
    : inputs_(inputs), gene_key_(options.gene_key), names_{"mt", "ribo", "hb"} {
  const Communicator& world = context.cluster.world;
  for (const std::string& name : names_) sets_.push_back({known_genes(name)});
  for (const std::string& given : options.qc_vars) add(given, options, context);
  survey(world);
  agree(world, [&] {
    for (const std::string& given : options.qc_vars) {
      if (has_genes(std::ranges::find(names_, trim(given.substr(0, given.find('=')))) - names_.begin()))
        continue;
      refuse(
          "--qc-vars {} has none of the data's genes, which have names like {}. Give NAME=FILE, a pattern "
          "such as "
          "'NAME=^IG[HKL]', or a column of var that holds True and False.",
          in_quotes(given), in_quotes(inputs.genes().names().at(0)));
    }
  });
}

void GeneSets::add(const std::string& given, const DataOptions& options, const DataContext& context) {
  const Communicator& world = context.cluster.world;
  const std::size_t equals = given.find('=');
  const std::string name(trim(given.substr(0, equals)));
  const std::string genes = equals == std::string::npos ? "" : given.substr(equals + 1);
  Set set{.column = genes.empty() ? name : ""};
  const bool is_pattern = world.all(is_gene_pattern(genes));
  agree(world, [&] {
    if (name.empty() || name.find('/') != std::string::npos || is_gene_pattern(name))
      refuse("--qc-vars is {}. Give the set a name of its own, as in 'ig=^IG[HKL]' or stress=genes.txt.",
             in_quotes(given));
    if (std::ssize(names_) == most_sets)
      refuse("--qc-vars has too many sets. The limit is {} in all.", most_sets);
    if (is_pattern) set.has = gene_pattern(genes, "--qc-vars");
  });
  if (!is_pattern && !genes.empty()) set.has = read_list(genes, options, context);
  const std::size_t place = std::ranges::find(names_, name) - names_.begin();
  if (place == names_.size()) names_.push_back(name);
  sets_.resize(names_.size());
  sets_[place] = std::move(set);
}

NameTest GeneSets::read_list(const std::string& path, const DataOptions& options,
                             const DataContext& context) const {
  Bytes bytes;
  on_first_rank(context.cluster.world, [&] {
    std::unordered_set<std::string> known(inputs_.genes().names().begin(), inputs_.genes().names().end());
    for (const auto& names : all_names_of(inputs_.stored_genes(0), gene_key_))
      known.insert(names.begin(), names.end());
    context.watch->protect(path);
    const GeneList list = read_gene_list(read_text_rows(path, options.encoding, context.reporter),
                                         [&](const std::string& name) { return known.contains(name); });
    if (!list.absent.empty() && !list.found.empty())
      context.reporter.warn(fmt::format("--qc-vars {}: {} not among the data's genes: {}.", printable(path),
                                        counted(std::ssize(list.absent), "name is", "names are"),
                                        list_some(list.absent)));
    append_texts(bytes, list.found);
    append_texts(bytes, list.absent);
  });
  context.cluster.world.broadcast(bytes);
  std::unordered_set<std::string> listed;
  for (ByteReader in(bytes); !in.done();) {
    for (std::string& name : take_texts(in)) listed.insert(std::move(name));
  }
  return [listed](const std::string& name) { return listed.contains(name); };
}

std::vector<std::uint32_t> GeneSets::of_input(Index input) const {
  const StoredGenes genes = inputs_.stored_genes(input);
  const std::vector<std::vector<std::string>> all_names = all_names_of(genes, gene_key_);
  std::vector<std::uint32_t> bits(all_names[0].size());
  for (std::uint32_t bit = 1; const Set& set : sets_) {
    const ColumnValues flags =
        !set.has && genes.table().has(set.column) ? genes.read(set.column, "--qc-vars") : ColumnValues();
    for (std::size_t gene = 0; gene < bits.size(); ++gene) {
      const bool is_in =
          set.has ? std::ranges::any_of(all_names, [&](const auto& names) { return set.has(names[gene]); })
                  : !flags.empty() && as_flag(to_text(flags[gene].value_or(false))) == true;
      if (is_in) bits[gene] |= bit;
    }
    bit <<= 1U;
  }
  return bits;
}

// One input for each list of genes.
void GeneSets::survey(const Communicator& ranks) {
  of_joined_.resize(inputs_.genes().names().size() + 1);
  agree(ranks, [&] {
    for (Index input = 0, list = 0; input < inputs_.size(); ++input) {
      if (inputs_[input].gene_list != list) continue;
      if (list++ % ranks.size() != ranks.rank()) continue;
      const std::vector<std::uint32_t> bits = of_input(input);
      for (std::size_t gene = 0; const std::int32_t place : inputs_.gene_places(input)) {
        if (place >= 0) of_joined_[place] |= bits[gene];
        of_joined_.back() |= bits[gene++];
      }
    }
  });
  ranks.combine_each(writable_bytes_of(std::span(of_joined_)), Combine::bit_or);
  present_ = of_joined_.back();
  of_joined_.pop_back();
}

}  // namespace syncyte
