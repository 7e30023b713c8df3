#include "dataset/gene_choice.hpp"

#include <numeric>
#include <unordered_map>

#include "atlas/labels/gene_list.hpp"
#include "core/text.hpp"
#include "dataset/cell_columns.hpp"
#include "parallel/agreement.hpp"
#include "statistics/cell_metrics.hpp"
#include "store/data_identity.hpp"

namespace syncyte {
namespace {

using NameIndex = std::unordered_multimap<std::string_view, std::int32_t>;

NameIndex index_names(std::span<const std::string> names) {
  NameIndex index;
  for (std::int32_t place = 0; const std::string& name : names) index.emplace(name, place++);
  return index;
}

std::vector<bool> read_flags(const StoredGenes& genes, const std::string& column,
                             const ColumnValues& values) {
  const std::string subject =
      fmt::format("{}: column {} of {}", genes.table().file_name(), in_quotes(column), genes.table().name());
  if (const Index missing = std::ranges::count(values, std::optional<Category>()); missing > 0)
    refuse("{} is missing for {}. Fill in True or False.", subject, counted(missing, "gene"));
  std::vector<bool> flags;
  for (const auto& value : values) {
    const std::string text = to_text(value.value_or(false));
    if (!as_flag(text))
      refuse("{} holds {}. Give --gene-mask a column of True and False.", subject, in_quotes(text));
    flags.push_back(as_flag(text) == true);
  }
  return flags;
}

// Nothing if the input has no such column. Scanpy marks variable genes in var, after raw was put aside.
std::optional<std::vector<bool>> mask_of_input(const Inputs& inputs, Index i, const std::string& column) {
  const StoredGenes genes = inputs.stored_genes(i);
  if (genes.table().has(column)) return read_flags(genes, column, genes.read(column, "--gene-mask"));
  const StoredGenes other(inputs.file(i).var(false), {});
  if (!other.table().has(column)) return std::nullopt;
  read_flags(other, column, other.read(column, "--gene-mask"));
  const auto marks = marks_by_name(other, column, genes);
  if (!marks) {
    refuse(
        "{}: column {} is in var and not in raw.var, and its genes do not each have one match by name there. "
        "Add the "
        "column to raw.var.",
        inputs[i].name, in_quotes(column));
  }
  return read_flags(genes, column, *marks);
}

std::vector<std::int32_t> number_marked(const Bytes& marks) {
  std::vector<std::int32_t> places;
  for (std::int32_t next = 0; const std::uint8_t mark : marks) places.push_back(mark != 0 ? next++ : -1);
  return places;
}

// Why names may not have matched, and the cure.
std::string explain_absence(const Inputs& inputs, std::span<const std::string> absent, Index n_found) {
  const std::string dates = describe_dates(absent, true);
  std::string text = dates.empty() ? "" : ' ' + dates;
  if (std::ssize(absent) <= n_found) return text;
  text += fmt::format(" The data has names like {}.", in_quotes(inputs.genes().names().at(0)));
  if (const GeneKeyAdvice advice = advise_on_names(inputs, absent, n_found); !advice.key.empty())
    return text + advice.cure();
  std::set<std::string> lowered;
  for (const std::string& name : inputs.genes().names()) lowered.insert(lower_case(name));
  const Index n = std::ranges::count_if(
      absent, [&](const std::string& name) { return lowered.contains(lower_case(name)); });
  if (n > 0)
    text += fmt::format(" {} only in upper and lower case, as between species.",
                        counted(n, "name differs", "names differ"));
  return text + " Name the genes as the data does.";
}

}  // namespace

std::optional<ColumnValues> marks_by_name(const StoredGenes& from, const std::string& column,
                                          const StoredGenes& to) {
  ColumnValues values = from.read(column, "");
  const std::vector<std::string> from_names = from.names("");
  const std::vector<std::string> to_names = to.names("");
  if (from_names == to_names) return values;
  const NameIndex index = index_names(to_names);
  ColumnValues marks(to_names.size(), false);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (as_flag(to_text(values[i].value_or(false))) != true) continue;
    if (index.count(from_names[i]) != 1) return std::nullopt;
    marks[index.find(from_names[i])->second] = true;
  }
  return marks;
}

GeneChooser::GeneChooser(const Inputs& inputs, const DataOptions& options, const DataContext& context)
    : inputs_(inputs),
      options_(options),
      context_(context),
      is_candidate_(inputs.genes().names().size(), 1),
      is_included_(is_candidate_.size()) {
  if (!options.model_genes.empty()) {
    agree(context.cluster.world, [&] { match_model(); });
    return;
  }
  const auto keep = [&](const Bytes& marks, std::uint8_t wanted) {
    for (std::size_t gene = 0; gene < marks.size(); ++gene)
      is_candidate_[gene] &= marks[gene] == wanted ? 1U : 0U;
  };
  if (!options.gene_mask.empty()) keep(read_mask(), 1);
  if (!options.gene_list.empty()) keep(read_list(options.gene_list, "--gene-list", true), 1);
  if (!options.exclude_genes.empty()) keep(read_list(options.exclude_genes, "--exclude-genes", false), 0);
  if (!options.include_genes.empty())
    is_included_ = read_list(options.include_genes, "--include-genes", true);
  std::ranges::transform(is_candidate_, is_included_, is_candidate_.begin(), std::bit_or());
  agree(context.cluster.world, [&] {
    if (!is_candidate_.empty() && std::ranges::max(is_candidate_) == 0)
      refuse(
          "No gene is left by --gene-mask, --gene-list and --exclude-genes together. Check them against one "
          "another.");
  });
}

void GeneChooser::match_model() {
  const std::vector<std::string>& names = inputs_.genes().names();
  const std::vector<std::string>& wanted = options_.model_genes;
  of_model_ = {.names = wanted, .places = std::vector<std::int32_t>(names.size(), -1)};
  const NameIndex in_data = index_names(names);
  const NameIndex in_model = index_names(wanted);
  const bool is_same_list = names == wanted;
  std::vector<std::string> absent;
  Index n_repeated = 0;
  for (std::int32_t place = 0; place < std::ssize(wanted); ++place) {
    const std::string& name = wanted[place];
    if (is_same_list || (in_data.count(name) == 1 && in_model.count(name) == 1)) {
      of_model_.places[is_same_list ? place : in_data.find(name)->second] = place;
      continue;
    }
    absent.push_back(name);
    n_repeated += in_data.contains(name) ? 1 : 0;
  }
  const Index n_found = of_model_.n_found = std::ssize(wanted) - std::ssize(absent);
  if (!context_.cluster.world.is_first()) return;
  if (absent.empty())
    return context_.reporter.say(
        fmt::format("The data has all of the model's {}.", counted(n_found, "gene")));
  const std::string why = explain_absence(inputs_, absent, n_found) +
                          (n_repeated == 0 ? ""
                                           : fmt::format(" {} repeated, and cannot be matched.",
                                                         counted(n_repeated, "name is", "names are")));
  if (n_found == 0)
    refuse("{}: no gene is in common with the model, whose genes are {}.{}", inputs_.name(),
           list_some(absent), why);
  const std::string summary = fmt::format(
      "The data has {} of the model's {} ({:.1f}%). The others count as zero: {}.{}", with_commas(n_found),
      counted(std::ssize(wanted), "gene"),
      100.0 * static_cast<double>(n_found) / static_cast<double>(wanted.size()), list_some(absent), why);
  // scvi-tools warns at the same share.
  10 * n_found < 8 * std::ssize(wanted) ? context_.reporter.warn(summary) : context_.reporter.say(summary);
}

// A gene that any input marks.
Bytes GeneChooser::read_mask() const {
  const Communicator& ranks = context_.cluster.world;
  const std::string& column = options_.gene_mask;
  Bytes marks(is_candidate_.size());
  bool has_column = false;
  agree(ranks, [&] {
    for (Index i = ranks.rank(); i < inputs_.size(); i += ranks.size()) {
      const auto mask = mask_of_input(inputs_, i, column);
      if (!mask) continue;
      has_column = true;
      for (std::size_t gene = 0; const std::int32_t place : inputs_.gene_places(i)) {
        if ((*mask)[gene++] && place >= 0) marks[place] = 1;
      }
    }
  });
  ranks.combine_each(std::span(marks), Combine::bit_or);
  has_column = !ranks.all(!has_column);
  on_first_rank(ranks, [&] {
    if (!has_column) {
      const Table var = inputs_.stored_genes(0).table();
      (var.columns().empty() ? inputs_.file(0).var(false) : var)
          .column(column, "--gene-mask");  // which refuses
    }
    if (std::ranges::count(marks, 1) == 0)
      refuse("{}: column {} is False for every gene. Give another --gene-mask.", inputs_.name(),
             in_quotes(column));
  });
  return marks;
}

Bytes GeneChooser::read_list(const std::string& path, std::string_view option, bool needs_a_match) const {
  Bytes marks(is_candidate_.size());
  on_first_rank(context_.cluster.world, [&] {
    if (marks.empty()) return;
    if (is_gene_pattern(path)) return match_pattern(path, option, needs_a_match, marks);
    const std::string subject = fmt::format("{} {}", option, printable(path));
    const NameIndex index = index_names(inputs_.genes().names());
    const std::vector<TextRow> rows = read_text_rows(path, options_.encoding, context_.reporter);
    context_.watch->protect(path);
    GeneList list;
    try {
      list = read_gene_list(rows, [&](const std::string& name) { return index.contains(name); });
    } catch (const InputError& error) {
      refuse("{}: {}", subject, error.what());
    }
    for (const std::string& name : list.found) {
      for (auto [entry, end] = index.equal_range(name); entry != end; ++entry) marks[entry->second] = 1;
    }
    if (list.found.empty() && list.absent.empty())
      refuse("{} names no gene. Give it one name a line.", subject);
    if (list.absent.empty()) return;
    const Index n_found = std::ssize(list.found);
    const std::string message = fmt::format(
        "{}: {} of its {} not among the data's genes: {}.{}", subject, with_commas(std::ssize(list.absent)),
        counted(n_found + std::ssize(list.absent), "name is", "names are"), list_some(list.absent),
        explain_absence(inputs_, list.absent, n_found));
    if (n_found == 0 && needs_a_match) throw InputError(message);
    context_.reporter.warn(message);
  });
  context_.cluster.world.broadcast(marks);
  return marks;
}

void GeneChooser::match_pattern(const std::string& pattern, std::string_view option, bool needs_a_match,
                                Bytes& marks) const {
  const NameTest matches = gene_pattern(pattern, option);
  const std::vector<std::string>& names = inputs_.genes().names();
  std::vector<std::string> found;
  for (std::size_t gene = 0; gene < names.size(); ++gene) {
    marks[gene] = matches(names[gene]) ? 1 : 0;
    if (marks[gene] != 0) found.push_back(names[gene]);
  }
  const std::string subject = fmt::format("{} {}", option, in_quotes(pattern));
  if (!found.empty())
    return context_.reporter.say(
        fmt::format("{} matches {}: {}.", subject, counted(std::ssize(found), "gene"), list_some(found)));
  const std::string message = fmt::format(
      "{} is no file, and as a pattern matches no gene. The data has names like {}. Write a pattern as "
      "'MT-*' or as '^MT-'.",
      subject, in_quotes(names[0]));
  if (needs_a_match) throw InputError(message);
  context_.reporter.warn(message);
}

Bytes GeneChooser::detected_candidates(const Obs& obs) const {
  Bytes marks = is_candidate_;
  if (!options_.min_cells || marks.empty()) return marks;
  const Index least = options_.min_cells.value();
  const std::vector<std::int32_t> places = number_marked(marks);
  const std::vector<Index> n_cells =
      count_detections({inputs_, obs.selection(), places, options_.only_describes}, context_);
  for (std::size_t gene = 0; gene < marks.size(); ++gene) {
    if (marks[gene] != 0 && n_cells[places[gene]] < least) marks[gene] = is_included_[gene];
  }
  const Index n_kept = std::ranges::count(marks, 1);
  agree(context_.cluster.world, [&] {
    if (n_kept == 0)
      refuse("--min-cells {} keeps no gene: none is detected in more than {}. Give a lower limit.", least,
             counted(std::ranges::max(n_cells), "cell"));
  });
  context_.reporter.say(fmt::format("--min-cells {} keeps {} of the {}.", least, with_commas(n_kept),
                                    counted(std::ssize(n_cells), "gene")));
  return marks;
}

GeneChoice GeneChooser::choose(const Obs& obs, std::span<const std::uint8_t> marks) const {
  if (!options_.model_genes.empty()) return of_model_;
  GeneChoice choice;
  Bytes is_chosen = detected_candidates(obs);
  if (options_.n_top_genes && !is_chosen.empty()) {
    const std::string& key = options_.hvg_batch_key;
    const CellGroups batches =
        key.empty() ? CellGroups()
                    : load_groups(obs, key, "--hvg-batch-key", Missing::refused, context_.cluster);
    const std::vector<std::int32_t> places = number_marked(is_chosen);
    choice.figures = rank_genes(
        {inputs_, obs.selection(), places, options_.only_describes},
        {*options_.n_top_genes, options_.span, batches.column.categories, batches.codes.values(), marks,
         options_.digests_ranked_counts ? &choice.ranked_digest : nullptr, options_.hvg_flavor},
        context_);
    choice.ranked_digest = sum_digests(choice.ranked_digest, context_.cluster.world);
    for (std::int32_t gene = 0; gene < std::ssize(places); ++gene) {
      if (places[gene] < 0) continue;
      choice.ranked.push_back(gene);
      is_chosen[gene] = choice.figures[places[gene]].is_highly_variable ? 1 : is_included_[gene];
    }
  }
  choice.places = number_marked(is_chosen);
  for (std::size_t gene = 0; gene < is_chosen.size(); ++gene) {
    if (is_chosen[gene] != 0) choice.names.push_back(inputs_.genes().names()[gene]);
  }
  choice.n_found = std::ssize(choice.names);
  return choice;
}

}  // namespace syncyte
